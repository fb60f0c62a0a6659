"""Finding the text encoder within any network of transformers, by trying its parts."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from zoo.errors import ZooError, listing, warn

_POSITION_KEYS = ("max_encoder_position_embeddings", "max_position_embeddings", "max_seq_len")


def gist(error: Exception) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


def part_of(network: Any, name: str) -> Any:
    return network.get_encoder() if name == "encoder" else network.get_submodule(name)


def positions(config: Any) -> int:
    """The most tokens that a network takes. Those without a limit state none, or -1."""
    stated = (getattr(config, key, None) or 0 for key in _POSITION_KEYS)
    return next((count for count in stated if count > 0), 10**6)


def states(network: Any, ids: Tensor, real: Tensor) -> Tensor:
    """ids [B, T], and where they are real [B, T] → [B, T, D]"""
    found: Tensor = network(input_ids=ids, attention_mask=real.long())[0]
    return found


def by_length(run: Callable[[Tensor | slice, int], Tensor], real: Tensor) -> Tensor:
    """[B, T, D], for a network whose mask lets padding through: `run(rows, length)` gives the
    states of the rows of each length."""
    lengths, pieces, order = real.sum(dim=1), [], []
    for length in sorted(set(lengths.tolist())):
        rows = (lengths == length).nonzero()[:, 0]
        pieces.append(torch.nn.functional.pad(run(rows, length), (0, 0, 0, real.shape[1] - length)))
        order.append(rows)
    return torch.cat(pieces)[torch.cat(order).argsort()]


@contextmanager
def trial(network: Any) -> Iterator[None]:
    """Run it in evaluation mode, and leave no trace on the seed."""
    training = network.training
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        network.eval()
        yield
    network.train(training)


def _try(part: Any, padding: int) -> dict[str, Any]:
    """Run a few tokens with and without padding."""
    ids, real = torch.arange(5, 17)[None], torch.arange(12)[None] < 7
    part.get_input_embeddings()
    with trial(part):
        alone = states(part, ids[:, :7], real[:, :7])
        padded = states(part, ids.masked_fill(~real, padding), real)
    if alone.shape[:-1] != (1, 7) or padded.shape[:-1] != (1, 12):
        raise ValueError("it gives no state for each token.")
    leak = (padded[:, :7] - alone).abs().max() / alone.abs().max()
    return {"width": alone.shape[2], "sees_padding": bool(leak > 1e-4)}


def _check_weights(model: str, network: Any, part: Any, missing: Collection[str]) -> None:
    own = {id(weight) for weight in part.parameters()}
    names = [n for n, w in network.named_parameters() if id(w) in own and "pooler" not in n]
    random = [name for name in names if name in missing]
    if 2 * len(random) > len(names):
        raise ZooError(
            f"The files of {model!r} lack the weights of its {type(part).__name__}, such as "
            f"{random[0]}. Save the bare text encoder with save_pretrained, and give that folder."
        )
    if random:
        warn(f"{model!r} lacks these weights, which start at random: {listing(random, 4)}.")


def examine(model: str, network: Any, missing: Collection[str], padding: int) -> dict[str, Any]:
    """Which `part` turns token ids into states, their `width`, and whether it `sees_padding`.

    `missing` names the weights that were not in the model's files.
    """
    towers = [name for name, _ in network.named_children() if "text" in name or "language" in name]
    has_decoder = network.config.is_encoder_decoder or hasattr(network, "decoder")
    names = ["encoder"] if has_decoder and hasattr(network, "encoder") else []
    failures = []
    for name in [*towers, *names, "", "encoder"]:
        try:
            facts = _try(part := part_of(network, name), padding)
        except Exception as error:  # each architecture fails in its own way
            failures.append(error)
            continue
        _check_weights(model, network, part, missing)
        return facts | {"part": name}
    raise ZooError(
        f"{model!r} is a {type(network).__name__}, and no part of it encodes text alone "
        f"({gist(failures[-2])}). Choose a text encoder, or the encoder `embedding`."
    ) from failures[-2]
