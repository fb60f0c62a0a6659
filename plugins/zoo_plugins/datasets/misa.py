from pathlib import Path
from typing import Annotated, Any, Literal

from zoo.data import Array, Dataset, Modality, Reader, Source, as_strings, split_name
from zoo.errors import ZooError
from zoo_plugins.datasets import benchmarks, pickled
from zoo_plugins.datasets.accounting import ID, LABEL, TRANSCRIPT, Use, account, account_files
from zoo_plugins.datasets.pickled import as_array
from zoo_plugins.datasets.splits import Modalities, Parts


def _is_sample(sample: Any) -> bool:
    def sized(value: Any, *sizes: int) -> bool:
        return isinstance(value, tuple | list) and len(value) in sizes

    return sized(sample, 2, 3) and sized(sample[0], 3, 4)


def _split_files(source: Source) -> dict[str, Path]:
    pickles = [path for path in source.files if path.suffix.lower() in (".pkl", ".pickle")]
    return {name: path for path in pickles if (name := split_name(path.stem))}


def _lists(source: Source) -> dict[str, Any]:
    if files := _split_files(source):
        return {name: source.parse(pickled.load_pickle, path) for name, path in files.items()}
    content = pickled.content_of(source)
    return {"": content} if isinstance(content, list) else pickled.by_split(content)


def _steps(stored: Any) -> Array:
    return as_array(() if stored is None else stored)


def _by_field(name: str, samples: list[Any], reading: benchmarks.Reading) -> dict[str, Any]:
    for row, sample in enumerate(samples):
        if not (_is_sample(sample) and len(sample) == len(samples[0])):
            form = "(inputs, label, id)" if len(samples[0]) == 3 else "(inputs, label)"
            raise ZooError(f"Entry {row} of {name or 'the list'} is not {form}.")
    inputs, labels, *ids = zip(*samples, strict=True)
    part: dict[str, Any] = {
        "words": [as_array(sample[0]) for sample in inputs],
        "visual": [_steps(sample[1]) for sample in inputs],
        "acoustic": [_steps(sample[2]) for sample in inputs],
        "label": [as_array(label).ravel() for label in labels],
    }
    words = [as_array(sample[3 if len(sample) > 3 else 0]).ravel() for sample in inputs]
    if any(sample.dtype.kind in "OSU" for sample in words):
        part["word strings"] = [benchmarks.sentence(as_strings(own), reading) for own in words]
    return part | ({"id": as_strings(ids[0])} if ids else {})


def _account(source: Source, parts: Parts, has_strings_apart: bool) -> None:
    """The places in a sample's tuples count as its columns."""
    if files := _split_files(source):
        account_files(source, dict.fromkeys(files.values(), ("role", "split")))
    pickled.account_splits(source, pickled.content_of(source))
    uses: dict[str, Use] = {"label": LABEL, "id": ID, "word strings": TRANSCRIPT}
    uses |= {"words": ("input", "text"), "visual": ("input", "vision")}
    uses |= {"acoustic": ("input", "audio")}
    if has_strings_apart and parts.modalities["text"].kind == "raw_text":
        uses["word strings"] = uses["words"]
        uses["words"] = ("unused", "the word strings are the text; data.text=ids changes that")
    absent = set() if has_strings_apart else {"word strings"}
    account(source, [key for key in parts.keys if key not in absent], uses)


class MISA(Reader):
    """Lists of `((words, visual, acoustic[, word strings]), label[, id])`, as MISA and MAG use.

    The source is one list, a dict of a list for each split, or a folder with `train.pkl`,
    `dev.pkl` and `test.pkl`. The text is the word strings if there are any, and else the ids.
    Labels of 0 and 1, as in UR-FUNNY, are two classes.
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

    def _modalities(self, part: dict[str, Any], reading: benchmarks.Reading) -> Modalities:
        filled = [tokens for tokens in part["words"] if tokens.size]
        has_ids = all(tokens.dtype.kind in "iu" for tokens in filled)
        prefers_ids = self.text == "ids" or reading.get("text") == "tokens"
        if any(tokens.dtype.kind == "f" and tokens.ndim == 2 for tokens in filled):
            text = Modality.from_sequences(part["words"])
        elif "word strings" in part and not (prefers_ids and has_ids):
            text = Modality.from_texts(part["word strings"])
        else:
            text = Modality.from_tokens(part["words"])
        audio, vision = (Modality.from_sequences(part[key]) for key in ("acoustic", "visual"))
        return {"text": text, "audio": audio, "vision": vision}

    def read(self, source: Source) -> Dataset:
        lists, reading = _lists(source), source.reading
        fields = {name: _by_field(name, samples, reading) for name, samples in lists.items()}
        parts = Parts(source, fields, lambda part, _: self._modalities(part, reading))
        reading.setdefault("text", parts.modalities["text"].kind)
        if benchmarks.is_first_format(reading):
            labels = benchmarks.by_width(benchmarks.as_matrix(parts.column("label")), reading)
        else:
            labels = parts.labels("label")
        _account(source, parts, any(len(s[0]) > 3 for samples in lists.values() for s in samples))
        return parts.dataset("MISA or MAG list", labels, "word strings")

    @classmethod
    def example(cls, folder: Path) -> Path:
        inputs = (["a", "word"], pickled.noise(2, 3), pickled.noise(2, 4))
        return pickled.write_example(folder, [(inputs, 0.5, f"clip[{k}]") for k in range(4)])
