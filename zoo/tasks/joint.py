"""Several tasks at once, one for each label column. A row may lack any of its labels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from zoo import metrics
from zoo.io.arrays import Array
from zoo.tasks.labels import Columns, has_label
from zoo.tasks.target import Target


def _renamed(columns: Columns, name: str) -> dict[str, Array]:
    """`probability_calm` → `probability_<name>_calm`"""
    parts = ((key.partition("_"), values) for key, values in columns.items())
    return {f"{first}_{name}{gap}{rest}": values for (first, gap, rest), values in parts}


@dataclass(frozen=True)
class Joint(Target, task="joint"):
    """Labels are floats [N, tasks], NaN where missing. Predictions are the tasks' side by side."""

    parts: tuple[Target, ...] = ()

    def facts(self) -> dict[str, Any]:
        return super().facts() | {"parts": [part.facts() for part in self.parts]}

    @property
    def outputs(self) -> int:
        return sum(part.outputs for part in self.parts)

    @property
    def typed(self) -> tuple[str, ...]:
        return tuple(name for part in self.parts for name in part.typed)

    @property
    def definitions(self) -> dict[str, str]:
        return {key: text for part in self.parts for key, text in part.definitions.items()}

    def renamed(self, names: tuple[str, ...]) -> Self:
        parts = (part.renamed((name,)) for part, name in zip(self.parts, names, strict=True))
        return replace(self, names=names, parts=tuple(parts))

    def _own_columns(self, columns: Columns) -> Iterator[tuple[Target, Array, Columns]]:
        """Each task, its labelled rows [N], and their labels."""
        for part, (name, column) in zip(self.parts, columns.items(), strict=True):
            known = has_label({name: column})
            yield part, known, {name: column[known]}

    def own_labels(self, labels: Array) -> Iterator[tuple[Target, Array, Array]]:
        """The same, from encoded labels."""
        for part, column in zip(self.parts, labels.T, strict=True):
            known = ~np.isnan(column)
            yield (
                part,
                known,
                column[known].astype(np.int64) if part.classes else column[known, None],
            )

    def own_scores(self, scores: Array) -> list[Array]:
        return np.split(scores, np.cumsum([part.outputs for part in self.parts])[:-1], axis=1)

    def each_task(
        self, labels: Array, predictions: Array
    ) -> Iterator[tuple[Target, Array, Array, Array]]:
        for (part, known, own), p in zip(
            self.own_labels(labels), self.own_scores(predictions), strict=True
        ):
            yield part, known, own, p[known]

    def fitted(self, columns: Columns) -> Self:
        return replace(self, parts=tuple(p.fitted(own) for p, _, own in self._own_columns(columns)))

    def with_shares(self, labels: Array) -> Self:
        return replace(
            self, parts=tuple(p.with_shares(own) for p, _, own in self.own_labels(labels))
        )

    def with_best_correction(self, labels: Array, predictions: Array, metric: str | None) -> Self:
        metric = (metric or "").partition(".")[0]
        scored = self.each_task(labels, predictions)
        return replace(
            self, parts=tuple(t.with_best_correction(y, p, metric) for t, _, y, p in scored)
        )

    @property
    def decision(self) -> Any:
        decisions = [part.decision for part in self.parts]
        return decisions if any(decision is not None for decision in decisions) else None

    def deciding(self, decision: Any) -> Self:
        pairs = zip(self.parts, decision or [None] * len(self.parts), strict=True)
        return replace(self, parts=tuple(part.deciding(own) for part, own in pairs))

    def warnings(self, split: str, columns: Columns, trained: Array) -> list[str]:
        found = []
        for (part, known, own), (*_, seen) in zip(
            self._own_columns(columns), self.own_labels(trained), strict=True
        ):
            found += [f"{part.names[0]}: {text}" for text in part.warnings(split, own, seen)]
            if split == "train" and not known.all():
                found.append(
                    f"{(~known).sum():,} training row(s) lack {part.names[0]}, but not all labels."
                )
        return found

    def labelled(self, columns: Columns) -> Array:
        return np.asarray(
            np.logical_or.reduce([known for _, known, _ in self._own_columns(columns)])
        )

    def encode(self, columns: Columns) -> Array:
        labels = np.full((len(next(iter(columns.values()))), len(self.parts)), np.nan, np.float32)
        for column, (part, known, own) in zip(labels.T, self._own_columns(columns), strict=True):
            column[known] = part.encode(own).ravel()
        return labels

    def decode(self, predictions: Array) -> Array:
        return np.hstack(
            [p.decode(own) for p, own in zip(self.parts, self.own_scores(predictions), strict=True)]
        )

    def answers(self, scores: Array) -> Array:
        answers = [
            p.answers(own) for p, own in zip(self.parts, self.own_scores(scores), strict=True)
        ]
        return np.stack(answers, axis=1)

    def columns(self, scores: Array) -> dict[str, Array]:
        columns: dict[str, Array] = {}
        for part, own in zip(self.parts, self.own_scores(scores), strict=True):
            columns |= _renamed(part.columns(own), part.names[0])
        return dict(sorted(columns.items(), key=lambda item: not item[0].startswith("prediction")))

    def read_columns(self, columns: Columns) -> Array:
        found = []
        for part in self.parts:
            keys = part.columns(np.zeros((1, part.outputs)))
            own = zip(keys, _renamed(keys, part.names[0]), strict=True)
            found.append(part.read_columns({key: columns[name] for key, name in own}))
        return np.hstack(found)

    def label_columns(self, columns: Columns) -> dict[str, Array]:
        found = {}
        for part, known, own in self._own_columns(columns):
            found[key := f"label_{part.names[0]}"] = np.full(len(known), "", dtype=object)
            found[key][known] = part.label_columns(own)["label"].astype(str)
        return found

    def shown(self, labels: Array) -> list[list[Any]]:
        values = np.full(labels.shape, None, dtype=object)
        for column, (part, known, own) in zip(values.T, self.own_labels(labels), strict=True):
            column[known] = [label for (label,) in part.shown(own)]
        return list(values.tolist())

    def score(self, labels: Array, predictions: Array) -> metrics.Scores:
        """Each task's scores as `metric.name`. A plain `metric` is the mean where it is defined."""
        scored = self.each_task(labels, predictions)
        return metrics.averaged(
            {
                t.names[0]: (t.score(y, p) if len(y) else {}) | {"samples": len(y)}
                for t, _, y, p in scored
            }
        )

    @property
    def main_metric(self) -> str:
        """The mean of the tasks' if they have one kind, and else the first task's."""
        first = self.parts[0]
        alike = all((p.task, p.main_metric) == (first.task, first.main_metric) for p in self.parts)
        return first.main_metric if alike else f"{first.main_metric}.{first.names[0]}"

    @property
    def ranks_by(self) -> str:
        own = self.parts[0].ranks_by
        return ".".join([own, *self.main_metric.split(".", 1)[1:]])

    @property
    def table(self) -> tuple[str, ...]:
        """The score that each task is ranked by, and the first other of its own table."""
        return tuple(
            f"{metric}.{part.names[0]}"
            for part in self.parts
            for metric in list(dict.fromkeys((part.ranks_by, *part.table)))[:2]
        )

    def column(self, metric: str) -> metrics.Column:
        """A task's scores stand side by side beneath its name."""
        for part in self.parts:
            if metric.endswith(ending := f".{part.names[0]}"):
                heading, share, variant = part.column(metric.removesuffix(ending))
                return metrics.Column(part.names[0], share, f"{heading} {variant}".strip())
        return super().column(metric)

    def by_sample(self, labels: Array, predictions: Array, metric: str) -> Array:
        metric, _, only = metric.partition(".")
        found = []
        for part, known, y, p in self.each_task(labels, predictions):
            if only in ("", part.names[0]) and len(y):
                found.append(np.zeros(len(known)))
                found[-1][known] = part.by_sample(y, p, metric) / known.mean()
        return np.asarray(np.mean(found or [np.zeros(len(labels))], axis=0))

    def constant(self, labels: Array) -> Array:
        return np.hstack([part.constant(own) for part, _, own in self.own_labels(labels)])

    def strength(self, predictions: Array, full: Array) -> Array:
        return self.parts[0].strength(self.own_scores(predictions)[0], self.own_scores(full)[0])

    @classmethod
    def example(cls, count: int, rng: np.random.Generator) -> dict[str, Array]:
        valence = np.where(np.arange(count) % 5 == 4, np.nan, rng.random(count))
        return {"emotion": np.resize(np.array(["a", "b", "c"], object), count), "valence": valence}
