import zipfile
import zlib
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import IO, Annotated, Any

import numpy as np
from numpy.lib import format as npy

from zoo.data import (
    TURN_ROLES,
    Array,
    Dataset,
    LabelSet,
    Modality,
    Reader,
    Side,
    Source,
    as_strings,
    misspelling,
    name_key,
    split_name,
    unpad,
)
from zoo.errors import ZooError, listing, unknown
from zoo.memory import require_memory
from zoo_plugins.datasets.conversations import with_videos
from zoo_plugins.datasets.unpickling import unpickle

_RESERVED = ("label", "label_names", "split", "id", "group", "transcript", "metrics")
_PLURALS = {f"{key}s": key for key in ("label", "split", "id", "group", "transcript")}


def read_npy(file: IO[bytes], size: int) -> Array:
    """Read one array of `size` bytes. Objects go through the restricted unpickler."""
    read_header = (
        npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        return np.asarray(unpickle(file, size))
    if prod(shape) * dtype.itemsize > size:
        raise ValueError(f"an array of shape {shape} is cut short")
    file.seek(0)
    return np.asarray(npy.read_array(file))


def read_archive(path: Path) -> dict[str, Array]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if others := [m.filename for m in members if not m.filename.endswith(".npy")]:
                raise ZooError(f"{path} is a zip archive of {listing(others, 3)}; unpack it first.")
            require_memory(sum(member.file_size for member in members), str(path))
            return {m.filename[:-4]: read_npy(archive.open(m), m.file_size) for m in members}
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError) as error:
        raise ZooError(f"{path} is a damaged or incomplete .npz file ({error}).") from error


def _as_array(values: Any) -> Array:
    """A list of arrays, which may differ in length, stays a list of them."""
    if hasattr(values, "detach"):  # a torch tensor, on any device
        values = values.detach().cpu()
        return np.asarray(values.float() if str(values.dtype).endswith("bfloat16") else values)
    if not isinstance(values, list | tuple):
        return np.asarray(values)
    items = [_as_array(item) if hasattr(item, "detach") else item for item in values]
    if any(item is None or np.ndim(item) == 2 for item in items):
        return np.fromiter(items, dtype=object, count=len(items))
    return np.asarray(items)


def _take_reserved(arrays: dict[str, Array], source: Source) -> dict[str, Array]:
    """Remove the keys that have a role from `arrays`, and return them by role."""
    reserved: dict[str, Array] = {}
    singular = [key for key in arrays if name_key(key) in _RESERVED]
    for key in [*singular, *(key for key in arrays if name_key(key) in _PLURALS)]:
        role = _PLURALS.get(name_key(key), name_key(key))
        if role in reserved and key in singular:
            raise ZooError(f"It has the key `{role}` twice, in different letter case.")
        if role not in reserved and (key in singular or role == "label" or arrays[key].ndim == 1):
            reserved[role] = arrays.pop(key)
            source.account("column", [key], "role", role)
    columns = [key for key, a in arrays.items() if a.ndim == 1 and not any(map(np.ndim, a[:9]))]
    for role in ("label", "split", "group"):
        if role not in reserved and not source.every_row and (near := misspelling([role], columns)):
            raise ZooError(
                f"The key `{near}` looks like a misspelt `{role}`. Rename it, or leave it out with "
                f"--set data.ignore={near}."
            )
    return reserved


def _labels(label: Array | None, names: Array | None) -> dict[str, Array]:
    if label is None:
        return {}
    if label.ndim == 0 or sum(size > 1 for size in label.shape[1:]) > 1 or not label.size:
        raise ZooError(f"`label` must be [N] or [N, K], but its shape is {label.shape}.")
    label = label.reshape(len(label), -1)
    count = label.shape[1]
    keys = as_strings(
        names.ravel() if names is not None else range(count) if count > 1 else ["label"]
    )
    if len(set(keys)) != count or len(keys) != count:
        raise ZooError(f"`label_names` must hold {count} distinct names, not {listing(keys)}.")
    return dict(zip(keys, label.T, strict=True))


def _unpadded(name: str, array: Array, lengths: Array | None) -> Modality | None:
    """The modality in an array of at most two axes, or None for metadata."""
    if array.ndim == 1 and array.dtype == object and any(np.ndim(item) for item in array):
        return Modality.from_sequences(list(array))
    if array.ndim == 1 and lengths is None:
        is_text = name.lower() == "text" and array.dtype.kind in "OUS"
        return Modality.from_texts(as_strings(array)) if is_text else None
    if lengths is None:
        return Modality.from_vectors(array)
    if lengths.ndim != 1 or lengths.dtype.kind not in "biuf" or (lengths % 1 != 0).any():
        raise ZooError(f"{name}_lengths must hold one whole number for each sample.")
    if len(array) == len(lengths) and array.ndim == 2 and np.isin(lengths, (0, 1)).all():
        return Modality.from_vectors(array, lengths == 1)
    return Modality.from_steps(array[:, None] if array.ndim == 1 else array, lengths)


class Npz(Reader):
    """Your own arrays, in an .npz file or a dict.

    Reserved keys: `label` ([N] or [N, K]), `label_names`, `split`, `id`, `group`, `transcript`
    and `metrics`. Each other key is a modality:

        [N, T, D]            padded on the right; `<name>_lengths` is optional
        [sum of lengths, D]  all steps end to end, with `<name>_lengths`
        [N, D]               one vector for each sample
        [N] strings          raw text, under the key `text`

    Any other [N] array is metadata, and is input only if `data.modalities` names it. Of
    those, `conversation`, `order` and `speaker` place each sample in a conversation.
    """

    def __init__(
        self,
        *,
        padding: Annotated[Side | None, "the padded side; by default detected"] = None,
        ignore: Annotated[str | list[str] | None, "keys to leave out"] = None,
    ) -> None:
        self.padding = padding
        self.ignore = ignore.split(",") if isinstance(ignore, str) else ignore or []

    @classmethod
    def recognises(cls, source: Source) -> bool:
        if isinstance(source.content, Mapping):
            by_split = all(split_name(str(key)) for key in source.content)
            return not (by_split or any(isinstance(v, Mapping) for v in source.content.values()))
        return source.head.startswith(b"PK") and source.parse(read_archive) is not None

    def entries(self, source: Source) -> Mapping[Any, Any]:
        return source.parse(read_archive) if source.content is None else source.content

    def read(self, source: Source) -> Dataset:
        content = self.entries(source)
        arrays = {str(key): _as_array(values) for key, values in content.items()}
        for key in self.ignore:
            if key not in arrays and not source.padding:
                raise unknown("key in data.ignore:", key, arrays)
        ignored = [key for key in arrays if key.removesuffix("_lengths") in self.ignore]
        source.account("column", ignored, "unused", "data.ignore names it")
        arrays = {key: array for key, array in arrays.items() if key not in ignored}
        reserved = _take_reserved(arrays, source)
        lengths = {key[:-8]: arrays.pop(key) for key in list(arrays) if key.endswith("_lengths")}
        for name in lengths.keys() - arrays.keys():
            raise ZooError(
                f"There is no array `{name}` for {name}_lengths, only {listing(arrays)}."
            )
        source.account("column", (f"{name}_lengths" for name in lengths), "role", "lengths")
        single = (key for key, array in arrays.items() if not array.ndim)
        source.account("column", single, "unused", "it is a single value")
        arrays = {key: array for key, array in arrays.items() if array.ndim}
        padded = {name: array for name, array in arrays.items() if array.ndim > 2}
        found: dict[str, Modality | None] = {
            **unpad(
                padded, lengths, side=self.padding, aligned=source.aligned, saved=source.padding
            )
        }
        for name in arrays.keys() - padded.keys():
            try:
                found[name] = _unpadded(name, arrays[name], lengths.get(name))
            except ZooError as error:
                raise ZooError(f"In `{name}`: {error}") from error
        modalities = {name: modality for name in arrays if (modality := found[name]) is not None}
        if not modalities:
            raise ZooError(f"It has no features as [N, D] or [N, T, D], only {listing(content)}.")
        for name in modalities:
            source.account("column", [name], "input", name)
        metadata = {name: array for name, array in arrays.items() if found[name] is None}
        for name in metadata:
            if name_key(name) in TURN_ROLES:
                source.account("column", [name], "role", name_key(name))
            else:
                reason = "it is metadata; data.modalities can name it"
                source.account("column", [name], "unused", reason)
        labels = _labels(reserved.get("label"), reserved.get("label_names"))
        metrics = (
            as_strings(reserved["metrics"].ravel())[0].lower() if "metrics" in reserved else None
        )
        texts = {key: array.ravel() for key, array in reserved.items()}
        dataset = Dataset(
            modalities=modalities,
            columns=metadata | labels,
            label_sets=[LabelSet(tuple(labels), metrics=metrics)] if labels else [],
            ids=texts.get("id", np.empty(0)),
            split=texts.get("split"),
            groups=texts.get("group"),
            transcripts=texts.get("transcript"),
        )
        return with_videos(dataset, source.reading)

    @classmethod
    def example(cls, folder: Path) -> Path:
        rng, path = np.random.default_rng(0), folder / "synthetic.npz"
        np.savez(path, audio=rng.random((8, 5, 3)), pose=rng.random((8, 2)), label=rng.random(8))
        return path
