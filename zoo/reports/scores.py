"""Scores as a paper sets them: in columns under their usual headings, with the best in bold."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import floor, log10

import numpy as np

from zoo.metrics import Column
from zoo.reports.tables import Cell, Table


@dataclass(frozen=True)
class ScoreColumn:
    """For each row its values [seeds], of which it may have none. `sign` is 1 if higher is better,
    -1 if lower is, and 0 for a count. Only the rows that are `rivals` can be best."""

    look: Column
    sign: int
    values: Sequence[Sequence[float]]
    marks: Sequence[str] = ()
    rivals: Sequence[bool] = ()
    decimals: int | None = None

    def _decimals(self, means: list[float]) -> int:
        """An error has the labels' units, so it keeps three or four digits on any scale."""
        if self.look.share or not self.sign:
            return int(self.look.share)
        sizes = [abs(mean) for mean in means if mean]
        power = floor(log10(min(sizes))) if sizes and self.sign < 0 else 0
        return max(0, 3 - power) if power >= 0 else 2 - power

    def cells(self) -> list[Cell | None]:
        scaled = [np.array(own) * (100 if self.look.share else 1) for own in self.values]
        decimals = self.decimals or self._decimals([own.mean() for own in scaled if len(own)])
        # Adding zero turns -0.0 into 0.0. Rows that look equal are equally bold.
        means = [round(float(own.mean()), decimals) + 0 if len(own) else None for own in scaled]
        rivals, marks = self.rivals or [True] * len(means), self.marks or [""] * len(means)
        contest = [self.sign * m for m, r in zip(means, rivals, strict=True) if r and m is not None]
        best = max(contest) if self.sign and len(set(contest)) > 1 else None
        return [
            None
            if mean is None
            else Cell(
                f"{mean:.{decimals}f}",
                f"{own.std(ddof=1):.{decimals}f}" if len(own) > 1 else "",
                mark,
                rival and self.sign * mean == best,
            )
            for mean, own, mark, rival in zip(means, scaled, marks, rivals, strict=True)
        ]


def score_table(
    corner: str, names: Sequence[str], columns: Sequence[ScoreColumn], rules: Sequence[int] = ()
) -> Table:
    """A row for each of the `names`. A score for which lower is better gets an arrow."""
    headers = [(c.look.variant or c.look.heading) + " ↓" * (c.sign < 0) for c in columns]
    groups = [c.look.heading if c.look.variant else "" for c in columns]
    rows = list(zip(names, *(column.cells() for column in columns), strict=True))
    return Table([corner, *headers], rows, ["", *groups], rules)
