"""A model's answers for some rows, and their CSV form."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.io.files import PathLike, claim, write_text
from zoo.tasks.target import Array, Target, is_text

# What a spreadsheet would run. Ids such as `-a_b[3]` can call nothing, and stay as they are.
_FORMULA = re.compile(r"\s*[=+@]|[\t\r]|\s*-(?!([\w\[\]$.\-]|(?<=\de)\+)*\Z)")


def to_csv(columns: Mapping[str, Array]) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def inert(text: str) -> str:
        return f"'{text}" if _FORMULA.match(text) else text

    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(inert, columns))
    cells = [map(inert, c) if is_text(c) else c.astype(str) for c in columns.values()]
    writer.writerows(zip(*cells, strict=True))
    return buffer.getvalue()


def named(prefix: str, target: Target, values: Array) -> dict[str, Array]:
    """[N, K] → one column `prefix`, or for several targets `prefix_<target>` each."""
    if len(target.names) == 1:
        return {prefix: values[:, 0]}
    return {f"{prefix}_{name}": values[:, k] for k, name in enumerate(target.names)}


@dataclass(frozen=True, eq=False)
class Predictions:
    """`scores` [N, K] holds the predicted numbers, or the probability of each class or label."""

    ids: Array
    scores: Array
    target: Target
    sources: Sequence[Path] = ()

    def __len__(self) -> int:
        return len(self.ids)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype)

    @property
    def values(self) -> Array:
        """Class names [N]; else numbers or 0/1 answers, [N] for one target and [N, K] for more."""
        if self.target.task == "classification":
            return np.asarray(
                np.array(self.target.classes, object)[self.target.decide(self.scores)]
            )
        regression = self.target.task == "regression"
        values = self.scores if regression else self.target.decide(self.scores).astype(int)
        return values[:, 0] if values.shape[1] == 1 else values

    def columns(self) -> dict[str, Array]:
        """`id`, then the predictions, then any probabilities."""
        target, columns = self.target, {"id": self.ids}
        if target.task == "classification":
            classes = {f"probability_{c}": self.scores[:, k] for k, c in enumerate(target.classes)}
            return columns | {"prediction": self.values} | classes
        columns |= named("prediction", target, self.values.reshape(len(self), -1))
        return columns | (
            named("probability", target, self.scores) if target.task == "multilabel" else {}
        )

    def records(self) -> list[dict[str, Any]]:
        columns = {name: column.tolist() for name, column in self.columns().items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def csv(self) -> str:
        return to_csv(self.columns())

    def save(self, path: PathLike, *, force: bool = False) -> None:
        write_text(claim(path, force, self.sources), self.csv())


def read_scores(path: Path, target: Target) -> Array:
    """The head's predictions, from a CSV file that zoo wrote."""
    first = {"regression": 1, "classification": 2, "multilabel": 1 + target.outputs}[target.task]
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))[1:]
    dtype = np.float64 if target.offsets else np.float32
    scores = np.array([row[first : first + target.outputs] for row in rows], dtype=dtype)
    return scores - np.array(target.offsets) if target.offsets else scores
