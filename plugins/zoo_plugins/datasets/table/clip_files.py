"""Reading the features in one clip's file."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array, as_float32
from zoo.errors import ZooError, listing, require_extra
from zoo_plugins.datasets.arrays import read_mat, read_torch
from zoo_plugins.datasets.npz import read_archive, read_npy
from zoo_plugins.datasets.table.files import content_of, read_table
from zoo_plugins.datasets.table.formats import delimited
from zoo_plugins.datasets.table.layout import NUMBER_LIKE
from zoo_plugins.datasets.table.sheet import Dialect, Sheet, named

_USUAL_KEYS = ("features", "feature", "feats", "feat", "embedding", "last_hidden_state", "data")


def _read_npy(path: Path) -> Array:
    with path.open("rb") as file:
        return read_npy(file, path.stat().st_size)


_ARRAYS: dict[str, Callable[[Path], Any]] = {
    ".npy": _read_npy,
    ".npz": read_archive,
    ".mat": read_mat,
    ".pt": read_torch,
    ".pth": read_torch,
}
SUFFIXES = (".npy", ".csv", ".tsv", ".mat", ".npz", ".pt", ".pth", ".arff", ".txt")


def is_prose(path: Path) -> bool:
    """Whether it is a .txt file of words, such as a transcript."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return False
    with path.open(errors="replace") as file:
        lines = file.read(2**20).strip().split("\n", 3)[:3]
    words = re.findall(r"[^\s,;|]+", lines[-1])
    return 2 * sum(bool(NUMBER_LIKE.fullmatch(word)) for word in words) < len(words)


def _among(variables: Mapping[str, Any], path: Path) -> Array | Sheet:
    """The one array of features, beside such things as a sample rate. COVAREP adds their names."""
    arrays = {
        str(key).lower(): value
        for key, value in variables.items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    }
    keys = [k for k in _USUAL_KEYS if k in arrays][:1] or [k for k in arrays if arrays[k].size > 1]
    if len(keys) != 1:
        raise ValueError(f"it needs one array, or one named `features`, but has {listing(keys)}")
    values = as_float32(arrays[keys[0]])
    names = ["".join(map(str, np.ravel(name))) for name in np.ravel(variables.get("names", []))]
    if values.ndim != 2 or not values.size or len(names) not in values.shape or not all(names):
        return values
    pa = require_extra("pyarrow", "tables", "Reading named features")
    return named(
        path, names, list(map(pa.array, values.T if values.shape[1] == len(names) else values))
    )


def _read_text(path: Path, dialect: Dialect) -> Sheet:
    require_extra("pyarrow", "tables", "Reading a table")
    text = delimited.decoded(content_of(path), path, dialect).strip("\n")
    first = text.partition("\n")[0]
    spaced = path.suffix.lower() == ".txt" or all(map(NUMBER_LIKE.fullmatch, first.split()))
    if spaced and not re.search(r"[,;|]", first):
        text = "\n".join(",".join(line.lstrip("#").split()) for line in text.split("\n"))
    return delimited.from_text(text, path, dialect, headless=True)


def read_clip(path: Path, dialect: Dialect) -> Array | Sheet:
    """An array, or a table if its features may have names. Raises `ZooError` for a bad file."""
    if not path.stat().st_size:
        raise ZooError(f"{path} is empty.")
    if (suffix := path.suffix.lower()) in (".csv", ".tsv", ".txt"):
        return _read_text(path, dialect)
    if suffix == ".arff":
        return read_table(path, dialect)
    try:
        content = _ARRAYS.get(suffix, _read_npy)(path)
        return _among(content, path) if isinstance(content, Mapping) else as_float32(content)
    except Exception as error:  # SciPy raises many kinds
        raise ZooError(f"{path} is damaged, or holds no array of numbers ({error}).") from error
