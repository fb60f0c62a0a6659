import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.data import Array, Dataset, Reader, Source, split_name, unpad
from zoo.errors import ZooError, listing
from zoo_plugins.datasets import benchmarks, hdf5
from zoo_plugins.datasets.accounting import LABEL, Use, account, account_files
from zoo_plugins.datasets.splits import Modalities, Parts, Settled

_ROLES = {"video": "vision", "x": "joined"}
_MOSI_COLUMNS = {"text": slice(0, 300), "audio": slice(300, 305), "vision": slice(305, 325)}
_MOSEI_WIDTHS = [300, 74, 35]
_EMOTIONS = ("anger", "disgust", "fear", "happy", "sad", "surprise")
_PAIRS = (*benchmarks.IEMOCAP, "excited", "frustrated", "surprised", "fear", "disgust", "other")
_LABELS = ("y", "ey", *_PAIRS)


class _File(NamedTuple):
    path: Path
    split: str
    role: str


def _files(source: Source) -> list[_File]:
    """Those with embeddings come first, since text_S beside text_S_emb holds only word ids."""
    found = []
    for path in sorted(source.files, key=lambda path: "_emb." not in path.name.lower()):
        name = re.fullmatch(r"(.+)_([a-z]+)\.(h5|hdf5)", path.name.lower().replace("_emb.", "."))
        if name and (split := split_name(name[2])):
            found.append(_File(path, split, _ROLES.get(name[1], name[1])))
    return found


def _key(path: Path, file: Any) -> str:
    keys = [key for key in ("d1", "data") if key in file] or list(file)
    if len(keys) != 1:
        raise ZooError(f"{path.name} must hold one array, but it holds {listing(file)}.")
    return keys[0]


def _array(path: Path) -> Array:
    with hdf5.opened(path) as file:
        return hdf5.read_array(file[_key(path, file)])


def _holds_sequences(path: Path) -> bool:
    with hdf5.opened(path) as file:
        return any(getattr(node, "ndim", 0) == 3 for node in file.values())


def _choose(files: list[_File]) -> tuple[dict[str, dict[str, Path]], dict[Path, str]]:
    """The files to read by split and role, and the reason for leaving out each of the others."""
    chosen: dict[str, dict[str, Path]] = {}
    reasons = {}
    for path, split, role in files:
        if role in chosen.get(split, ()):
            reasons[path] = f"another file holds the same split's {role}"
        elif role in ("audio", "vision", "joined", *_LABELS) or _holds_sequences(path):
            chosen.setdefault(split, {})[role] = path
        else:
            reasons[path] = "it holds no sequences, as [samples, steps, width]"
    roles = {role for found in chosen.values() for role in found}
    complete = {role for role in roles if all(role in found for found in chosen.values())}
    for role in sorted(roles):
        is_label = role in _LABELS
        if role not in complete:
            lacking = next(split for split, found in chosen.items() if role not in found)
            reason = f"the {lacking} split has no file for {role}"
            if not any((other in _LABELS) == is_label for other in complete):
                has = listing(path.name for path in chosen[lacking].values())
                raise ZooError(f"T{reason[1:]}, which another split has. It has {has}.")
        elif "joined" in complete and role != "joined" and not is_label:
            reason = "the X files hold all modalities"
        else:
            continue
        reasons |= {found[role]: reason for found in chosen.values() if role in found}
    return {
        split: {role: path for role, path in found.items() if path not in reasons}
        for split, found in chosen.items()
    }, reasons


def _account(source: Source, chosen: dict[str, dict[str, Path]], reasons: dict[Path, str]) -> None:
    uses: dict[Path, Use] = {path: ("unused", reason) for path, reason in reasons.items()}
    for role, path in (item for found in chosen.values() for item in found.items()):
        modality = listing(_MOSI_COLUMNS) if role == "joined" else role
        uses[path] = LABEL if role in _LABELS else ("input", modality)
        with hdf5.opened(path) as file:
            account(source, file, {_key(path, file): uses[path]}, path.name)
    account_files(source, uses)


def _modalities(part: dict[str, Any], settled: Settled) -> Modalities:
    order = [*_MOSI_COLUMNS, *sorted(part)]
    arrays = {
        name: _array(part[name])
        for name in dict.fromkeys(order)
        if isinstance(part.get(name), Path)
    }
    if "joined" not in arrays:
        return unpad(arrays, side="both", aligned=settled.aligned is not False, saved=settled.sides)
    joined = arrays["joined"]
    if joined.ndim != 3 or joined.shape[2] != 325:
        raise ZooError(f"X must be [N, T, 325] (300 text, 5 audio, 20 vision), not {joined.shape}.")
    arrays = {name: joined[:, :, at] for name, at in _MOSI_COLUMNS.items()}
    return unpad(arrays, usual="front", aligned=True, saved=settled.sides)


def _labels(parts: Parts) -> benchmarks.Labels:
    labels, reading = benchmarks.Labels(), parts.reading
    looks_so = "joined" in parts.keys or list(parts.widths.values()) == _MOSEI_WIDTHS
    is_sentiment = reading.setdefault("sentiment", looks_so)
    for role in ("y", "ey"):
        if role in parts.keys:
            values = benchmarks.as_matrix(parts.column(role))
            if is_sentiment or values.shape[1] > 1:
                labels += benchmarks.by_width(values, reading, _EMOTIONS)
            else:
                labels += benchmarks.unnamed(values)
    if names := [name for name in _PAIRS if name in parts.keys]:
        pairs = np.stack([benchmarks.as_matrix(parts.column(name)) for name in names], axis=1)
        labels += benchmarks.iemocap(pairs, names, parts.training, reading)
    return labels


class MFN(Reader):
    """A folder of the MFN authors' .h5 files, such as CMU-MOSI, POM and the old CMU-MOSEI.

    For each split S it holds `y_S.h5`, and either `X_S.h5` with MOSI's three modalities side by
    side, or any of `text_S_emb.h5`, `audio_S.h5` and `video_S.h5`. Video is named `vision`.
    IEMOCAP has a file of labels for each emotion, such as `angry_S.h5`. A modality that lacks the
    file of some split is left out.
    """

    slow = True

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return any(hdf5.is_hdf5(file.path) for file in _files(source))

    def read(self, source: Source) -> Dataset:
        chosen, reasons = _choose(_files(source))
        with_labels = {
            split: {role: _array(path) if role in _LABELS else path for role, path in found.items()}
            for split, found in chosen.items()
        }
        parts = Parts(source, with_labels, _modalities, usual="front")
        _account(source, chosen, reasons)
        return parts.dataset("MFN .h5 folder", _labels(parts))

    @classmethod
    def example(cls, folder: Path) -> Path:
        import h5py

        for name, shape in {"audio": (4, 3, 2), "y": (4,)}.items():
            with h5py.File(folder / f"{name}_train.h5", "w") as file:
                file["d1"] = np.random.default_rng(0).random(shape)
        return folder
