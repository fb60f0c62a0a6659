"""One class out of several."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, Self

import numpy as np

from zoo import metrics
from zoo.errors import ZooError, listing
from zoo.io.arrays import Array, is_text
from zoo.tasks.imbalance import Discrete
from zoo.tasks.labels import Columns, class_names

MAX_CLASSES = 100_000
_MAX_FRACTIONAL_CLASSES, _MOST_CLASSES_LISTED = 20, 1000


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


class Classification(Discrete, task="classification"):
    usual_table = ("accuracy", "balanced_accuracy", "f1", "f1_macro", "auc")

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def typed(self) -> tuple[str, ...]:
        return () if self.names[1:] else self.names

    def fitted(self, columns: Columns) -> Self:
        names = class_names(columns)
        if len(columns) > 1:
            return replace(self, classes=tuple(columns))
        (column,) = columns.values()
        values, first = np.unique(column, return_index=True)
        numbers = np.array(list(map(_as_number, values)) if is_text(column) else values)
        fractional = not is_text(numbers) and (numbers.astype(np.float64) % 1 != 0).any()
        if not is_text(numbers):
            first = first[np.argsort(numbers, kind="stable")]
        if not 2 <= len(values) <= (_MAX_FRACTIONAL_CLASSES if fractional else MAX_CLASSES):
            raise ZooError(
                f"The training labels take {len(values):,} distinct value(s) "
                f"({listing(values, 4)}), which cannot serve as classes. Check data.targets, or "
                "use --head regression."
            )
        return replace(self, classes=tuple(dict.fromkeys(names[first])))

    def warnings(self, split: str, columns: Columns, trained: Array) -> list[str]:
        unseen = class_names(columns)[~np.isin(self.encode(columns), trained)]
        found = (
            f"{len(unseen):,} {split} row(s) have a class that no training row has "
            f"({listing(np.unique(unseen), 5)}), and count as errors."
        )
        return [found] if len(unseen) else []

    def encode(self, columns: Columns) -> Array:
        """Each class that the model lacks gets a number of its own, from `outputs` upwards, so
        that it counts as an error."""
        names, inverse = np.unique(class_names(columns), return_inverse=True)
        numbers = {name: number for number, name in enumerate(self.classes)}
        for key in (str.casefold, _as_number):
            numbers = _respelt(self.classes, names, key) | numbers
        foreign = [name for name in names if name not in numbers]
        numbers |= {name: self.outputs + k for k, name in enumerate(foreign)}
        return np.array([numbers[name] for name in names], dtype=np.int64)[inverse]

    def learnable(self, labels: Array) -> Array:
        return labels < self.outputs

    def merged(self, names: Mapping[str, str | None]) -> tuple[Self, Array]:
        """With some classes under other `names` or dropped, and the matrix [K, K'] that adds up
        their probabilities."""
        renamed = [names.get(name, name) for name in self.classes]
        classes = tuple(name for name in dict.fromkeys(renamed) if name is not None)
        sums = np.array([[old == new for new in classes] for old in renamed], dtype=np.float32)
        shares = tuple((np.array(self.shares) @ sums).tolist()) if self.shares else ()
        return replace(self, classes=classes, shares=shares), sums

    def counts(self, labels: Array) -> Array:
        return np.bincount(labels, minlength=self.outputs)[None, : self.outputs]

    def activate(self, outputs: Any) -> Any:
        return outputs.softmax(dim=1)

    def decide(self, probabilities: Array) -> Array:
        weights = np.array(self.shares or [1.0]) ** self.correction
        return np.asarray((probabilities / weights).argmax(axis=1))

    def answers(self, scores: Array) -> Array:
        return np.asarray(np.array(self.classes, object)[self.decide(scores)])

    def columns(self, scores: Array) -> dict[str, Array]:
        chances = {f"probability_{name}": scores[:, k] for k, name in enumerate(self.classes)}
        return {"prediction": self.answers(scores)} | chances

    def read_columns(self, columns: Columns) -> Array:
        chances = [columns[f"probability_{name}"] for name in self.classes]
        return np.stack(chances, axis=1).astype(np.float32)

    def label_columns(self, columns: Columns) -> dict[str, Array]:
        return {"label": class_names(columns)}

    def shown(self, labels: Array) -> list[list[Any]]:
        return [[(*self.classes, "unknown")[min(label, self.outputs)]] for label in labels]

    def score(self, labels: Array, predictions: Array) -> metrics.Scores:
        answers, listed = self.decide(predictions), self.outputs <= _MOST_CLASSES_LISTED
        scores = self._overall(labels, answers)
        if listed:
            truths = labels[:, None] == np.arange(self.outputs)
            scores["auc"] = metrics.mean_of(map(metrics.auc, truths.T, predictions.T))
        return scores | (self._each_class(labels, answers) if listed else {})

    def _overall(self, labels: Array, answers: Array) -> metrics.Scores:
        own = self.convention.score(labels, answers) if self.convention else {}
        return metrics.by_class(labels, answers) | own

    def _each_class(self, labels: Array, answers: Array) -> metrics.Scores:
        support, chosen, hits = (
            self.counts(a)[0] for a in (labels, answers, labels[labels == answers])
        )
        return {
            f"f1.{name}": float(2 * right / claimed) if claimed else None
            for name, right, claimed in zip(self.classes, hits, support + chosen, strict=True)
        }

    def scorer(
        self, labels: Array, predictions: Array, metric: str
    ) -> Callable[[Array], float | None]:
        """Only the AUC needs the probabilities, and takes a sort for each class."""
        if metric == "auc":
            return super().scorer(labels, predictions, metric)
        answers = self.decide(predictions)
        scores_of = self._each_class if "." in metric else self._overall
        return lambda kept: scores_of(labels[kept], answers[kept]).get(metric)

    def column(self, metric: str) -> metrics.Column:
        column = super().column(metric)
        return column._replace(heading="F1") if metric.startswith("f1.") else column

    @property
    def main_metric(self) -> str:
        return "balanced_accuracy" if self.shares else "accuracy"

    def by_sample(self, labels: Array, predictions: Array, metric: str) -> Array:
        counts = np.bincount(labels)
        weights = len(labels) / np.count_nonzero(counts) / counts[labels]
        return np.asarray(
            (self.decide(predictions) == labels) * (1.0 if metric == "accuracy" else weights)
        )

    def constant(self, labels: Array) -> Array:
        return np.asarray(self.counts(labels)[0] / len(labels))

    def strength(self, predictions: Array, full: Array) -> Array:
        return predictions[np.arange(len(full)), self.decide(full)]

    @classmethod
    def example(cls, count: int, rng: np.random.Generator) -> dict[str, Array]:
        return {"label": np.resize(np.array(["a", "b", "c"], object), count)}
