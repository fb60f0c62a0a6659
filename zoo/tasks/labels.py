"""Columns of labels, before a task is chosen."""

from collections.abc import Mapping

import numpy as np

from zoo.errors import ZooError, listing
from zoo.io.arrays import Array, is_text
from zoo.metrics import Task

Columns = Mapping[str, Array]

_FEW_VALUES = 30
_MISSING_MARKS = {"nan", "n/a", "#n/a", "<na>", "null", "?"}


def is_one_hot(values: Array) -> bool:
    """Along the last axis, in the rows that have labels."""
    known = values[~np.isnan(values).all(axis=-1)]
    return bool(len(known) and np.isin(known, (0, 1)).all() and (known.sum(axis=-1) == 1).all())


def has_label(columns: Columns) -> Array:
    """[N], true where every column holds a usable label."""
    largest = np.finfo(np.float32).max
    known = [c != "" if is_text(c) else np.abs(c) <= largest for c in columns.values()]
    return np.asarray(np.logical_and.reduce(known))


def without_missing_marks(column: Array) -> Array:
    """Empty where a label is a mark such as `?`. `NA` among `EU` and `AS` is a class, and so is
    `-` beside `+`."""
    if not is_text(column):
        return column
    words = set(column) - {""}
    marks = {word for word in words if word.strip().lower() in (*_MISSING_MARKS, "")}
    doubtful = {word for word in words if word.lower() in ("na", "-", "--", "–", "—", ".")}
    others = words - marks - doubtful
    if any(word.isalnum() or len(word) > 2 for word in others):
        codes = all(len(word) == 2 and word.isupper() for word in others)
        marks |= doubtful - ({"NA"} if codes else set())
    return np.array(["" if w in marks else w for w in column], dtype=object) if marks else column


def numbers(columns: Columns, task: str) -> Array:
    for name, column in columns.items():
        if is_text(column):
            raise ZooError(
                f"A {task} head needs numbers, but the label {name!r} holds words "
                f"({listing(np.unique(column), 3)}). Use --head classification."
            )
    return np.stack(list(columns.values()), axis=1).astype(np.float64)


def class_names(columns: Columns) -> Array:
    """[N] strings, from one column of words or numbers, or from one-hot columns."""
    if len(columns) > 1:
        values = numbers(columns, "classification")
        if len(values) and not is_one_hot(values):
            raise ZooError(
                f"A classification head needs one label, but there are {len(columns)} "
                f"({listing(columns, 5)}). Pick one with data.targets, or choose another --head."
            )
        return np.asarray(np.array(list(columns), dtype=object)[values.argmax(axis=1)])
    (column,) = columns.values()
    if is_text(column):
        return column
    values, inverse = np.unique(column, return_inverse=True)
    names = [str(int(v)) if v % 1 == 0 else f"{v:.7g}" for v in values]
    return np.array(names if len(set(names)) == len(names) else list(map(str, values)), object)[
        inverse
    ]


def infer_task(columns: Columns) -> Task:
    if any(is_text(column) for column in columns.values()):
        return "classification"
    values = np.unique(numbers(columns, "regression"))
    if np.isin(values, (0, 1)).all():
        return "classification" if len(columns) == 1 else "multilabel"
    if (values % 1 != 0).any():
        return "regression"
    # Prices and counts have many values, which are far apart or seldom recur.
    rows = len(next(iter(columns.values())))
    if len(values) > _FEW_VALUES and (np.ptp(values) > 2 * len(values) or rows < 2 * len(values)):
        return "regression"
    if len(columns) == 1 and np.array_equal(values, np.arange(len(values))):
        return "classification"
    raise ZooError(
        f"The labels are whole numbers ({listing((int(v) for v in values), 8)}), which could be "
        "classes or scores. Say which with --head classification or --head regression."
    )
