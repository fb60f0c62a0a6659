"""What a comparison ranks by and shows, checked before anything is trained."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.errors import ZooError, listing, unknown
from zoo.interfaces import Head
from zoo.io.arrays import Array
from zoo.metrics import Column
from zoo.model.composition import build
from zoo.model.experiment import Experiment
from zoo.tasks import Target

PARAMETERS = "parameters"
_ABOUT_THE_DATA = ("samples", "majority")


def constant(experiment: Experiment, split: str) -> Array:
    """The training median, or the training frequencies, for each row of a split."""
    answer = experiment.target.constant(experiment.labels("train"))
    return np.tile(answer, (len(experiment.rows[split]), 1))


def _letters(name: str) -> str:
    return re.sub(r"[-_\s]", "", name.lower())


def _scores_called(name: str, known: Collection[str], target: Target, flag: str) -> list[str]:
    """One score, as in `acc7` or `Acc-7`, or else those that stand beneath one heading."""
    for found in (
        [key for key in known if key == name],
        [key for key in known if _letters(key) == _letters(name)],
        [k for k in known if "." not in k and _letters(target.column(k).heading) == _letters(name)],
    ):
        if found:
            return found
    note = " A loss differs from head to head, so it compares nothing." * (name == "loss")
    raise unknown(f"score for {flag}:", name, known, note)


@dataclass(frozen=True, eq=False)
class Scoring:
    """`metric` is tested and ranked by, and `columns` are the scores of the paper's table.
    `head` is there if the first row's has scores of its own."""

    metric: str
    columns: tuple[str, ...]
    target: Target
    head: Head | None = None

    @classmethod
    def of(
        cls, first: Experiment, metric: str | None = None, columns: Sequence[str] | str = ()
    ) -> "Scoring":
        target, labels, guesses = first.target, first.labels("valid"), constant(first, "valid")
        heads = [first.catalog.load("head", c["name"]) for c in first.config.model.head_choices]
        own_scores = (metric or columns) and any(h.metrics is not Head.metrics for h in heads)
        head = build(first).head if own_scores else None
        scores = head.metrics(guesses, labels) if head else target.score(labels, guesses)
        known = [key for key in scores if not key.startswith(_ABOUT_THE_DATA)]
        chosen, *others = _scores_called(metric, known, target, "--metric") if metric else [None]
        if others:
            raise ZooError(f"--metric {metric} could be {listing([chosen, *others])}. Name one.")
        chosen = chosen or target.ranks_by
        names = columns.split(",") if isinstance(columns, str) else columns
        shown = [
            key
            for name in filter(None, map(str.strip, names))
            for key in _scores_called(name, [*known, PARAMETERS], target, "--columns")
        ] or [key for key in (*target.table, chosen) if key in known]
        return cls(chosen, tuple(dict.fromkeys(shown)), target, head)

    def sign(self, metric: str) -> int:
        return min(self.target.sign(metric), self.head.sign(metric) if self.head else 1)

    def described(self, metric: str) -> dict[str, Any]:
        """A column of the table, as plain values."""
        if metric == PARAMETERS:
            return {"score": metric, "sign": 0, **Column("Parameters")._asdict()}
        return {"score": metric, "sign": self.sign(metric), **self.target.column(metric)._asdict()}

    def scorer(
        self, target: Target, labels: Array, predictions: Array
    ) -> Callable[[Array], float | None]:
        """What gives `metric` for any part [N] of one run's rows."""
        if not (head := self.head):
            return target.scorer(labels, predictions, self.metric)

        def score(kept: Array) -> float | None:
            head.target = target
            return head.metrics(predictions[kept], labels[kept]).get(self.metric)

        return score
