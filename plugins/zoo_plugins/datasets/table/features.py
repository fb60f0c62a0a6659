"""Which columns are features, and how they and arrays become modalities."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zoo.data import Array, Modality, as_float32, names_a_label
from zoo.errors import ZooError
from zoo_plugins.datasets.table.cells import Cells
from zoo_plugins.datasets.table.files import INDEX, Sheet

LABEL_NAME = "its name suggests labels"
ID = "it is an id"

# In the order in which they are trusted to sort the steps.
_TIMES = (
    *("timestamp", "time", "frame_time", "time_s", "time_ms", "seconds", "start", "start_time"),
    *("frame", "frame_index", "frame_idx", "frame_id", "frame_number", "step", "timestep"),
    *("time_step", "end", "end_time"),
)
_STATUS = ("confidence", "success")
_ID = re.compile(r"(^|[_.])id([_.\d]|$)")
_NUMBERED = re.compile(r"(.*?[^\d_.])[_.]?(\d+)")
_PREFIXED = re.compile(r"(audio|acoustic|vision|visual|video|image|text)[_.].+")
_FORMAT_1_TIMES = ("time", "timestamp", "frame", "step", "start", "end")
_FORMAT_1_WORDS = re.compile(r"(^|[_.])(targets?|y|class(es)?|scores?|votes?|folds?)([_.\d]|$)")


def why_not_input(name: str, format_1: bool) -> str | None:
    """The reason that its name alone gives. Format 1 took more names for labels."""
    if name.startswith(INDEX):
        return "it has no name"
    if _ID.search(name.lower()):
        return ID
    suspect = names_a_label(name) or (format_1 and _FORMAT_1_WORDS.search(name.lower()))
    return LABEL_NAME if suspect else None


def time_column(table: Sheet) -> str | None:
    return next((name for name in _TIMES if name in table.columns), None)


def bookkeeping(table: Sheet, format_1: bool) -> set[str]:
    """The columns in which an extractor notes when, and how well, it measured."""
    if format_1:
        return table.columns.keys() & set(_FORMAT_1_TIMES)
    times, status = table.columns.keys() & set(_TIMES), table.columns.keys() & set(_STATUS)
    return times | (status if times or len(status) > 1 else set())


def in_natural_order(names: Iterable[str]) -> list[str]:
    def padded(name: str) -> tuple[str, str]:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name.lower()), name

    return sorted(names, key=padded)


def column_groups(names: Iterable[str]) -> dict[str, list[str]]:
    """`mfcc_0, mfcc_1` and `audio_pitch, audio_energy` are the groups mfcc and audio."""
    groups = defaultdict(list)
    for name in names:
        if found := _PREFIXED.fullmatch(name.lower()) or _NUMBERED.fullmatch(name.lower()):
            groups[found[1]].append(name)
    return {
        group: in_natural_order(members)
        for group, members in groups.items()
        if len(members) > 1 or re.fullmatch(r".*[_.][01]", members[0])
    }


def is_prefixed(name: str) -> bool:
    """Whether it starts with the name of a modality, as `audio_pitch` does."""
    return bool(_PREFIXED.fullmatch(name.lower()))


def with_names(modality: Modality, table: Sheet, names: Sequence[str]) -> Modality:
    named = modality.lengths.any()
    return replace(modality, columns=tuple(table.typed[n] for n in names)) if named else modality


def from_columns(cells: Cells, names: list[str], categories: Collection[str]) -> Modality:
    """One vector for each row. A row whose cells are all empty lacks the modality."""
    return Modality.from_columns(
        {
            cells.table.typed[n]: cells.categories(n) if n in categories else cells.numbers(n)
            for n in names
        }
    )


def from_arrays(arrays: Sequence[Any], ids: Array, origin: str) -> Modality:
    """From a vector [D], a sequence [T, D] or None for each row."""
    rows = [row for row, array in enumerate(arrays) if array is not None and array.size]
    if not rows:
        return Modality.from_sequences([None] * len(ids))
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
