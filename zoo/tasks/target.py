"""What a model predicts, and how columns of labels become numbers."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from zoo.errors import ZooError, listing

Array = NDArray[Any]
Task = Literal["regression", "classification", "multilabel"]

MAX_CLASSES = 100_000
_MAX_FRACTIONAL_CLASSES = 20
_MISSING_MARKS = {"nan", "n/a", "#n/a", "<na>", "null", "?"}
# A class is rare if another is this many times as common. Counts below the floor say little.
_RARE_RATIO, _COUNT_FLOOR = 4, 5


@dataclass(frozen=True)
class Target:
    """The label columns `names`, read as a `task`. `metrics` names a benchmark's conventions.

    If a class is rare, `shares` holds each class's or label's share of the training rows, and an
    answer goes to the highest probability divided by its share to the power of `correction`.
    `offsets` are taken off numbers that float32 could not tell apart otherwise.
    """

    task: Task
    names: tuple[str, ...]
    classes: tuple[str, ...] = ()
    metrics: str | None = None
    shares: tuple[float, ...] = ()
    correction: float = 0.0
    offsets: tuple[float, ...] = ()

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.task == "classification" else len(self.names)

    def encode(self, columns: Mapping[str, Array]) -> Array:
        """Class numbers [N], or else float32 [N, K]. Each class that the model lacks gets a
        number of its own, from `outputs` upwards, so that it counts as an error."""
        if self.task == "classification":
            names, inverse = np.unique(class_names(columns), return_inverse=True)
            numbers = {name: number for number, name in enumerate(self.classes)}
            for key in (str.casefold, _as_number):
                numbers = _respelt(self.classes, names, key) | numbers
            foreign = [name for name in names if name not in numbers]
            numbers |= {name: self.outputs + k for k, name in enumerate(foreign)}
            found = [numbers[name] for name in names]
            return np.array(found, dtype=np.int64)[inverse]
        values = _numbers(columns, self.task)
        if self.task == "multilabel" and self.metrics == "emotions":
            values = values > 0
        elif self.task == "multilabel" and not np.isin(values, (0, 1)).all():
            raise ZooError(
                f"A multilabel head needs labels of 0 or 1, but {listing(columns)} holds "
                f"{listing(np.unique(values), 5)}. Choose another --head, or other data.targets."
            )
        return (values - self.offsets if self.offsets else values).astype(np.float32)

    def decode(self, values: Array) -> Array:
        """Encoded labels or a head's predictions [N, K], in the labels' own terms."""
        return values + np.array(self.offsets) if self.offsets else values

    def decide(self, probabilities: Array) -> Array:
        """[N, K] → class numbers [N], or whether each label is present [N, K]"""
        shares = np.array(self.shares or [0.5]) ** self.correction
        if self.task == "classification":
            return np.asarray((probabilities / shares).argmax(axis=1))
        others = (1 - np.array(self.shares or [0.5])) ** self.correction
        return np.asarray(probabilities > shares / (shares + others))


def _as_number(name: str) -> Hashable:
    with suppress(ValueError):
        return float({"true": "1", "false": "0"}.get(name.lower(), name))
    return name


def _respelt(
    classes: tuple[str, ...], names: Array, key: Callable[[str], Hashable]
) -> dict[str, int]:
    """The class that each name spells in another way, such as `Glad` or `7.0`, if just one."""
    numbers: dict[Hashable, int] = {}
    for number, name in enumerate(classes):
        numbers[key(name)] = -1 if key(name) in numbers else number
    return {name: k for name in names if (k := numbers.get(key(name), -1)) >= 0}


def rare_shares(target: Target, labels: Array) -> tuple[float, ...]:
    """The `shares` of encoded training labels, or none if no class is rare."""
    if target.task == "regression":
        return ()
    if target.task == "classification":
        counts = np.bincount(labels, minlength=target.outputs)[None]
    else:
        counts = np.stack([labels.sum(axis=0), (1 - labels).sum(axis=0)], axis=1)
    counts = counts.clip(min=_COUNT_FLOOR).astype(np.float64)
    if (counts.max(axis=1) <= _RARE_RATIO * counts.min(axis=1)).all():
        return ()
    shares = counts / counts.sum(axis=1, keepdims=True)
    return tuple((shares[0] if target.task == "classification" else shares[:, 0]).tolist())


def find_offsets(columns: Mapping[str, Array]) -> tuple[float, ...]:
    """The medians of numeric labels, if float32 would blur their differences."""
    values = _numbers(columns, "regression")
    centres = np.median(values, axis=0)
    spreads = np.abs(values - centres).mean(axis=0)
    if ((spreads > 0) & (spreads < 1e-30)).any():
        raise ZooError(
            f"The labels differ by only {spreads.min():.1g}. Give them in smaller units."
        )
    blurred = (spreads > 0) & (np.abs(centres) * np.finfo(np.float32).eps > 1e-4 * spreads)
    return tuple(centres.tolist()) if blurred.any() else ()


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
    names = [str(int(v)) if v % 1 == 0 else f"{v:.7g}" for v in values]
    return np.array(names if len(set(names)) == len(names) else list(map(str, values)), object)[
        inverse
    ]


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
    numbers = np.array(list(map(_as_number, values)) if is_text(column) else values)
    fractional = not is_text(numbers) and (numbers.astype(np.float64) % 1 != 0).any()
    if not is_text(numbers):
        first = first[np.argsort(numbers, kind="stable")]
    if not 2 <= len(values) <= (_MAX_FRACTIONAL_CLASSES if fractional else MAX_CLASSES):
        raise ZooError(
            f"The training labels take {len(values):,} distinct value(s) ({listing(values, 4)}), "
            "which cannot serve as classes. Check data.targets, or use --head regression."
        )
    return tuple(dict.fromkeys(names[first]))
