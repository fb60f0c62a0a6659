"""The files of a pretrained model, in a folder or from the hub. Nothing here imports torch."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from zoo.errors import ZooError, require_extra

ModelName = Annotated[str, "a name on the Hugging Face hub, or a folder"]
Revision = Annotated[str | None, "a commit, tag or branch on the hub"]

PROCESSOR = ("preprocessor_config.json", "processor_config.json")
TOKENIZER = ("tokenizer_config.json", "tokenizer.json")

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_OLDER_TOKENIZER = (
    *("vocab.txt", "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model"),
    *("spm.model", "tokenizer.model", "added_tokens.json", "special_tokens_map.json"),
)


class ModelFiles:
    """Its config, its weights and those of `others` that it has. What has been downloaded is used
    without asking the hub."""

    def __init__(self, model: str, revision: str | None, others: Sequence[str]) -> None:
        if not find_spec("transformers"):
            require_extra("transformers", "media", f"The pretrained model {model!r}")
        self.model, self._revision, self._others = model, revision, others

    def refusal(self, cause: object) -> ZooError:
        gist = next(iter(str(cause).strip().splitlines()), type(cause).__name__).rstrip(".")
        return ZooError(
            f"Cannot use the pretrained model {self.model!r}: {gist}. Check its name or folder and "
            "the network, or choose another; `log-mel` and `pixels` download nothing."
        )

    def _find(self, name: str, revision: str | None) -> Path | None:
        if (folder := Path(self.model).expanduser()).is_dir():
            return folder / name if (folder / name).is_file() else None
        import huggingface_hub as hub

        try:
            known = hub.try_to_load_from_cache(self.model, name, revision=revision)
            if known is None:
                known = hub.hf_hub_download(self.model, name, revision=revision)
        except hub.errors.EntryNotFoundError as error:
            # Offline, the files at hand may be all that the model has.
            if name == "config.json":
                raise self.refusal(error) from error
        except Exception as error:  # the hub's client has no common class of errors
            raise self.refusal(error) from error
        return Path(known) if isinstance(known, str) else None

    @cached_property
    def folder(self) -> Path:
        if (config := self._find("config.json", self._revision)) is None:
            raise self.refusal("it has no config.json")
        return config.parent

    def _present(self, *names: str) -> list[str]:
        # A downloaded folder is named after its commit, so all files are of the same one.
        return [name for name in names if self._find(name, self.folder.name)]

    def _weight_files(self) -> list[str]:
        for name in _WEIGHTS:
            if self._present(name):
                return [name]
            if self._present(index := f"{name}.index.json"):
                shards = sorted(set(self._json(index).get("weight_map", {}).values()))
                if self._present(*shards) == shards:
                    return [index, *shards]
        raise self.refusal("its weights are missing")

    @cached_property
    def names(self) -> list[str]:
        """Fetches whichever are not here yet."""
        others = self._present(*self._others)
        if "tokenizer.json" in self._others and "tokenizer.json" not in others:
            others += self._present(*_OLDER_TOKENIZER)
        return ["config.json", *others, *self._weight_files()]

    def _json(self, name: str) -> dict[str, Any]:
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise self.refusal(f"its {name} is damaged") from error

    def settings(self, name: str) -> dict[str, Any]:
        """One of its JSON files, or nothing if it lacks that."""
        return self._json(name) if name in self.names else {}

    def processor_settings(self, kind: str) -> dict[str, Any]:
        """Of its `image_processor` or `feature_extractor`."""
        alone, nested = map(self.settings, PROCESSOR)
        return nested.get(kind) or alone

    @cached_property
    def digest(self) -> str:
        """Of all that decides its features."""
        total = hashlib.sha256()
        for name in self.names:
            with (self.folder / name).open("rb") as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        return f"sha256:{total.hexdigest()}"
