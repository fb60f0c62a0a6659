"""Building and running frozen networks. Imported only when there is something to extract."""

import json
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from zoo.errors import ZooError, listing
from zoo.nn import quick_products
from zoo_plugins.encoders.hf import safe_configuration
from zoo_plugins.extractors.model_files import ModelFiles

# Weights that are often not in the files, and that no feature depends on.
_UNUSED = ("pooler", "masked_spec_embed", "mask_token", "num_batches_tracked")


@contextmanager
def blaming(files: ModelFiles) -> Iterator[None]:
    """Around the building and the first trial of a model, which each fails in its own way."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            yield
    except ZooError:
        raise
    except Exception as error:
        raise files.refusal(error) from error


def network(files: ModelFiles, builder: str = "AutoModel") -> tuple[Any, Collection[str]]:
    """In evaluation mode, with the names of the weights that its files lack."""
    config = safe_configuration(json.dumps(files.settings("config.json")), repr(files.model))
    built, loading = getattr(transformers, builder).from_pretrained(
        files.folder,
        config=config,
        dtype=torch.float32,
        output_loading_info=True,
        trust_remote_code=False,
    )
    return built.eval().requires_grad_(False), loading["missing_keys"]


def preprocessor(files: ModelFiles, builder: str, **options: Any) -> Any:
    return getattr(transformers, builder).from_pretrained(
        files.folder, trust_remote_code=False, **options
    )


def tower(whole: Any, *names: str) -> Any:
    """The part of a network with one of these names, or else its encoder, or else all of it."""
    named = next((getattr(whole, name) for name in names if hasattr(whole, name)), None)
    if named is not None:
        return named
    return whole.get_encoder() if whole.config.is_encoder_decoder else whole


def require_weights(files: ModelFiles, whole: Any, part: Any, missing: Collection[str]) -> None:
    """Weights drawn at random would give other features in every process."""
    own = {id(weight) for weight in part.parameters()}
    names = [name for name, weight in whole.named_parameters() if id(weight) in own]
    if random := [n for n in names if n in missing and not any(word in n for word in _UNUSED)]:
        raise files.refusal(f"its files lack the weights {listing(random, 3)}")


@contextmanager
def running(part: Any, device: str) -> Iterator[torch.device]:
    place = torch.device(
        device if device != "auto" else "cuda" if torch.cuda.is_available() else "cpu"
    )
    if next(part.parameters()).device != place:
        part.to(place)
    # With TF32, a GPU's features would differ from the CPU's in the third digit.
    exactly = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    with torch.no_grad(), exactly, quick_products():
        yield place
