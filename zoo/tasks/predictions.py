"""A model's answers for some rows, and their CSV form."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.io.arrays import Array, to_csv
from zoo.io.files import PathLike, claim, write_text
from zoo.tasks.target import Target


@dataclass(frozen=True, eq=False)
class Predictions:
    """`scores` [N, K] holds the predicted numbers, or the probability of each class or label.
    `sources` are the files that they were made from."""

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
        return self.target.answers(self.scores)

    def columns(self) -> dict[str, Array]:
        """`id`, then the predictions, then any probabilities."""
        return {"id": self.ids} | self.target.columns(self.scores)

    def records(self) -> list[dict[str, Any]]:
        columns = {name: column.tolist() for name, column in self.columns().items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def csv(self) -> str:
        return to_csv(self.columns())

    def save(self, path: PathLike, *, force: bool = False) -> None:
        write_text(claim(path, force, self.sources), self.csv())


def read_scores(path: Path, target: Target) -> Array:
    """The head's predictions, from a CSV file that zoo wrote."""
    with path.open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    return target.read_columns(dict(zip(header, np.array(rows, dtype=object).T, strict=True)))
