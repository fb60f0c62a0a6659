import re
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array, Dataset, Reader, Source, split_name, unpad
from zoo.errors import ZooError, listing
from zoo_plugins.datasets import benchmarks, hdf5
from zoo_plugins.datasets.splits import Modalities, Parts

_ROLES = {"video": "vision", "x": "joined"}
_MOSI_COLUMNS = {"text": slice(0, 300), "audio": slice(300, 305), "vision": slice(305, 325)}
_MOSEI_WIDTHS = [300, 74, 35]
_EMOTIONS = ("anger", "disgust", "fear", "happy", "sad", "surprise")


def _files(source: Source) -> dict[str, dict[str, Path]]:
    """By split and role."""
    found: dict[str, dict[str, Path]] = {}
    for path in source.files:
        name = re.fullmatch(
            r"(.+)_([a-z]+?)(_emb)?\.(h5|hdf5)", path.name.lower().replace("_emb.", ".")
        )
        if name and (split := split_name(name[2])):
            roles, role = found.setdefault(split, {}), _ROLES.get(name[1], name[1])
            if role not in roles or "_emb." in path.name.lower():  # text_S holds only word ids
                roles[role] = path
    return found


def _array(path: Path) -> Array:
    with hdf5.opened(path) as file:
        if len(file) != 1:
            raise ZooError(f"{path.name} must hold one array, but it holds {listing(file)}.")
        return hdf5.read_array(next(iter(file.values())))


def _modalities(part: dict[str, Any], aligned: bool | None) -> Modalities:
    order = [*_MOSI_COLUMNS, *sorted(part)]
    arrays = {
        name: _array(part[name])
        for name in dict.fromkeys(order)
        if isinstance(part.get(name), Path)
    }
    if "joined" not in arrays:
        return unpad(arrays, side="both", aligned=aligned is not False)
    joined = arrays["joined"]
    if joined.ndim != 3 or joined.shape[2] != 325:
        raise ZooError(f"X must be [N, T, 325] (300 text, 5 audio, 20 vision), not {joined.shape}.")
    return unpad(
        {name: joined[:, :, at] for name, at in _MOSI_COLUMNS.items()}, usual="front", aligned=True
    )


class MFN(Reader):
    """A folder of the MFN authors' .h5 files, such as CMU-MOSI, POM and the old CMU-MOSEI.

    For each split S it holds `y_S.h5`, and either `X_S.h5` with MOSI's three modalities side by
    side, or any of `text_S_emb.h5`, `audio_S.h5` and `video_S.h5`. Video is named `vision`.
    """

    slow = True

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return any(
            hdf5.is_hdf5(path) for roles in _files(source).values() for path in roles.values()
        )

    def read(self, source: Source) -> Dataset:
        files = _files(source)
        roles = {role for found in files.values() for role in found}
        for split, found in files.items():
            if missing := sorted(roles - found.keys()):
                raise ZooError(
                    f"The {split} split has no file for {listing(missing)}, which another split "
                    f"has. It has {listing(path.name for path in found.values())}."
                )
        with_labels = {
            split: found | {role: _array(found[role]) for role in ("y", "ey") if role in found}
            for split, found in files.items()
        }
        parts, labels = Parts(with_labels, _modalities, source.aligned), benchmarks.Labels()
        is_sentiment = (
            "joined" in roles or [m.width for m in parts.modalities.values()] == _MOSEI_WIDTHS
        )
        for role in ("y", "ey"):
            if role in roles:
                values = benchmarks.as_matrix(parts.column(role))
                known = is_sentiment or values.shape[1] > 1
                labels += (
                    benchmarks.by_width(values, _EMOTIONS) if known else benchmarks.unnamed(values)
                )
        return parts.dataset("MFN .h5 folder", labels)

    @classmethod
    def example(cls, folder: Path) -> Path:
        import h5py

        for name, shape in {"audio": (4, 3, 2), "y": (4,)}.items():
            with h5py.File(folder / f"{name}_train.h5", "w") as file:
                file["d1"] = np.random.default_rng(0).random(shape)
        return folder
