from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from zoo.data import Dataset, Modality, Reader, Source, as_strings, split_name
from zoo.errors import ZooError
from zoo_plugins.datasets import benchmarks, pickled
from zoo_plugins.datasets.splits import Modalities, Parts


def _is_sample(sample: Any) -> bool:
    def sized(value: Any, *sizes: int) -> bool:
        return isinstance(value, tuple | list) and len(value) in sizes

    return sized(sample, 3) and sized(sample[0], 3, 4)


def _split_files(source: Source) -> dict[str, Path]:
    pickles = [path for path in source.files if path.suffix.lower() in (".pkl", ".pickle")]
    return {name: path for path in pickles if (name := split_name(path.stem))}


def _lists(source: Source) -> dict[str, Any]:
    if files := _split_files(source):
        return {name: source.parse(pickled.load_pickle, path) for name, path in files.items()}
    content = pickled.content_of(source)
    return {"": content} if isinstance(content, list) else pickled.by_split(content)


def _by_field(name: str, samples: list[Any]) -> dict[str, Any]:
    for row, sample in enumerate(samples):
        if not _is_sample(sample):
            raise ZooError(f"Entry {row} of {name or 'the list'} is not (inputs, label, id).")
    inputs, labels, ids = zip(*samples, strict=True)
    tokens = [np.asarray(sample[0]) for sample in inputs]
    part: dict[str, Any] = {
        "tokens": tokens,
        "vision": [sample[1] for sample in inputs],
        "audio": [sample[2] for sample in inputs],
        "label": [np.ravel(label) for label in labels],
        "id": as_strings(ids),
    }
    words = [
        sample[3] if len(sample) > 3 else own for sample, own in zip(inputs, tokens, strict=True)
    ]
    if any(np.asarray(sample).dtype.kind in "OSU" for sample in words):
        part["transcript"] = [" ".join(as_strings(np.ravel(sample))) for sample in words]
    return part


class MISA(Reader):
    """Lists of `((words, visual, acoustic[, word strings]), label, id)`, as MISA and MAG use.

    The source is one list, a dict of a list for each split, or a folder with `train.pkl`,
    `dev.pkl` and `test.pkl`. The text is the word strings if there are any, and else the ids.
    """

    slow = True

    def __init__(
        self, *, text: Annotated[Literal["words", "ids"], "what to prefer as the text"] = "words"
    ) -> None:
        self.text = text

    @classmethod
    def recognises(cls, source: Source) -> bool:
        lists = _lists(source).values()
        return bool(lists) and all(isinstance(s, list) and s and _is_sample(s[0]) for s in lists)

    def _modalities(self, part: dict[str, Any], _: bool | None) -> Modalities:
        filled = [tokens for tokens in part["tokens"] if tokens.size]
        has_ids = all(tokens.dtype.kind in "iu" for tokens in filled)
        if any(tokens.dtype.kind == "f" and tokens.ndim == 2 for tokens in filled):
            text = Modality.from_sequences(part["tokens"])
        elif "transcript" in part and not (self.text == "ids" and has_ids):
            text = Modality.from_texts(part["transcript"])
        else:
            text = Modality.from_tokens(part["tokens"])
        return {"text": text} | {
            name: Modality.from_sequences(part[name]) for name in ("audio", "vision")
        }

    def read(self, source: Source) -> Dataset:
        fields = {name: _by_field(name, samples) for name, samples in _lists(source).items()}
        parts = Parts(fields, self._modalities, None)
        labels = benchmarks.by_width(benchmarks.as_matrix(parts.column("label")))
        return parts.dataset(
            "MISA or MAG list", labels, parts.column("id"), transcripts=parts.column("transcript")
        )

    @classmethod
    def example(cls, folder: Path) -> Path:
        inputs = (["a", "word"], pickled.noise(2, 3), pickled.noise(2, 4))
        return pickled.write_example(folder, [(inputs, 0.5, f"clip[{k}]") for k in range(4)])
