"""What a model predicts, and how columns of labels become numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from zoo.errors import ZooError, listing

Array = NDArray[Any]
Task = Literal["regression", "classification", "multilabel"]

MAX_CLASSES = 100_000
_MAX_FRACTIONAL_CLASSES = 20


@dataclass(frozen=True)
class Target:
    """The label columns `names`, read as a `task`. `metrics` names a benchmark's conventions."""

    task: Task
    names: tuple[str, ...]
    classes: tuple[str, ...] = ()
    metrics: str | None = None

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.task == "classification" else len(self.names)

    def encode(self, columns: Mapping[str, Array]) -> Array:
        """Class numbers [N], or else float32 [N, K]. Each class that the model lacks gets a
        number of its own, from `outputs` upwards, so that it counts as an error."""
        if self.task == "classification":
            names, inverse = np.unique(class_names(columns), return_inverse=True)
            numbers = {name: number for number, name in enumerate(self.classes)}
            found = [numbers.setdefault(name, len(numbers)) for name in names]
            return np.array(found, dtype=np.int64)[inverse]
        values = _numbers(columns, self.task)
        if self.task == "multilabel" and self.metrics == "emotions":
            values = values > 0
        elif self.task == "multilabel" and not np.isin(values, (0, 1)).all():
            raise ZooError(
                f"A multilabel head needs labels of 0 or 1, but {listing(columns)} holds "
                f"{listing(np.unique(values), 5)}. Choose another --head, or other data.targets."
            )
        return values.astype(np.float32)


def is_text(column: Array) -> bool:
    return column.dtype.kind in "OUS"


def has_label(columns: Mapping[str, Array]) -> Array:
    """[N], true where every column holds a usable label."""
    largest = np.finfo(np.float32).max
    known = [c != "" if is_text(c) else np.abs(c) <= largest for c in columns.values()]
    return np.asarray(np.logical_and.reduce(known))


def _numbers(columns: Mapping[str, Array], task: str) -> Array:
    for name, column in columns.items():
        if is_text(column):
            raise ZooError(
                f"A {task} head needs numbers, but the label {name!r} holds words "
                f"({listing(np.unique(column), 3)}). Use --head classification."
            )
    return np.stack(list(columns.values()), axis=1).astype(np.float64)


def class_names(columns: Mapping[str, Array]) -> Array:
    """[N] strings, from one column of words or numbers, or from one-hot columns."""
    if len(columns) > 1:
        values = _numbers(columns, "classification")
        if not (np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all()):
            raise ZooError(
                f"A classification head needs one label, but there are {len(columns)} "
                f"({listing(columns, 5)}). Pick one with data.targets, or choose another --head."
            )
        return np.asarray(np.array(list(columns), dtype=object)[values.argmax(axis=1)])
    (column,) = columns.values()
    if is_text(column):
        return column
    values, inverse = np.unique(column, return_inverse=True)
    return np.array([str(int(v)) if v % 1 == 0 else f"{v:.7g}" for v in values], object)[inverse]


def infer_task(columns: Mapping[str, Array]) -> Task:
    if any(is_text(column) for column in columns.values()):
        return "classification"
    values = np.unique(_numbers(columns, "regression"))
    if np.isin(values, (0, 1)).all():
        return "classification" if len(columns) == 1 else "multilabel"
    if (values % 1 != 0).any():
        return "regression"
    if len(columns) == 1 and np.array_equal(values, np.arange(len(values))):
        return "classification"
    raise ZooError(
        f"The labels are whole numbers ({listing((int(v) for v in values), 8)}), which could be "
        "classes or scores. Say which with --head classification or --head regression."
    )


def find_classes(columns: Mapping[str, Array]) -> tuple[str, ...]:
    names = class_names(columns)
    if len(columns) > 1:
        return tuple(columns)
    (column,) = columns.values()
    values, first = np.unique(column, return_index=True)
    fractional = not is_text(column) and (values.astype(np.float64) % 1 != 0).any()
    if not 2 <= len(values) <= (_MAX_FRACTIONAL_CLASSES if fractional else MAX_CLASSES):
        raise ZooError(
            f"The training labels take {len(values):,} distinct value(s) ({listing(values, 4)}), "
            "which cannot serve as classes. Check data.targets, or use --head regression."
        )
    return tuple(dict.fromkeys(names[first]))
