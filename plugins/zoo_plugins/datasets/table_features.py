"""The places that a table's modalities come from: its columns, .npy files and other tables."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array, Modality, Source, as_float32
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.npz import read_npy
from zoo_plugins.datasets.table_cells import Cells

# A name with one of these words may hold a label in disguise, so it is input only on request.
_NOT_INPUT = re.compile(
    r"(^|[_.])(labels?|targets?|y|class(es)?|gold|truth|scores?|ratings?|raters?|annotators?|"
    r"annotations?|judges?|votes?|preds?|predictions?|sentiment|id|folds?)([_.\d]|$)"
)
_NUMBERED = re.compile(r"(.*?[^\d_.])[_.]?(\d+)")
_PREFIXED = re.compile(r"(audio|acoustic|vision|visual|video|image|text)[_.].+")


def may_be_input(name: str) -> bool:
    return not _NOT_INPUT.search(name.lower())


def in_natural_order(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name))


def column_groups(names: Iterable[str]) -> dict[str, list[str]]:
    """`mfcc_0, mfcc_1` and `audio_pitch, audio_energy` are the groups mfcc and audio."""
    groups = defaultdict(list)
    for name in filter(may_be_input, names):
        if found := _PREFIXED.fullmatch(name) or _NUMBERED.fullmatch(name):
            groups[found[1]].append(name)
    return {
        group: in_natural_order(members)
        for group, members in groups.items()
        if len(members) > 1 or re.fullmatch(r".*[_.][01]", members[0])
    }


def from_columns(cells: Cells, names: Sequence[str]) -> Modality:
    """One vector for each row. A row whose cells are all empty lacks the modality."""
    values = np.stack([as_float32(cells.numbers(name)) for name in names], axis=1)
    return Modality.from_vectors(values, ~np.isnan(values).all(axis=1))


def from_arrays(arrays: Sequence[Any], ids: Array, origin: str) -> Modality:
    """From a vector [D], a sequence [T, D] or None for each row."""
    rows = [row for row, array in enumerate(arrays) if array is not None and array.size]
    if not rows:
        raise ZooError(f"{origin} has no values for any of the ids ({listing(ids, 3)}).")
    first = arrays[rows[0]]
    for row in rows:
        if arrays[row].ndim not in (1, 2) or arrays[row].shape[-1] != first.shape[-1]:
            raise ZooError(
                f"In {origin}, the id {ids[row]} has the shape {arrays[row].shape}. "
                f"Expected [width] or [steps, width], as for the id {ids[rows[0]]}: {first.shape}."
            )
    if all(arrays[row].ndim == 1 for row in rows):
        present = np.isin(np.arange(len(ids)), rows).astype(np.int64)
        return Modality("vector", as_float32([arrays[row] for row in rows]), present)
    return Modality.from_sequences(
        [None if array is None else np.atleast_2d(array) for array in arrays]
    )


def _load(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            return as_float32(read_npy(file, path.stat().st_size))
    except (ValueError, EOFError, ZooError) as error:
        raise ZooError(f"{path} is damaged, or holds no array of numbers ({error}).") from error


def npy_files(folder: Path, ids: Array) -> list[Path | None]:
    """Each id's file in a folder, found by listing it, so that an id is never used as a path."""
    files = {path.stem: path for path in folder.iterdir() if path.suffix.lower() == ".npy"}
    return [files.get(sample) for sample in ids]


def from_files(paths: Sequence[Path | None], ids: Array, origin: str, source: Source) -> Modality:
    arrays = [_load(path) if path and source.watch(path).is_file() else None for path in paths]
    return from_arrays(arrays, ids, origin)


def from_side_table(cells: Cells, names: Sequence[str], ids: Array) -> Modality:
    """Join by id. Several rows with one id are that sample's steps, in their order."""
    if not names:
        raise ZooError(f"{cells.table.path.name} has no columns of features.")
    values, rows = (
        np.stack([as_float32(cells.numbers(name)) for name in names], axis=1),
        defaultdict(list),
    )
    for row, sample in enumerate(cells.ids):
        rows[sample].append(row)
    is_vector = len(rows) == len(cells.ids)
    arrays = [values[rows[s][0] if is_vector else rows[s]] if s in rows else None for s in ids]
    return from_arrays(arrays, ids, cells.table.path.name)
