"""Several labels that are each present or not."""

from typing import Any

import numpy as np

from zoo import metrics
from zoo.errors import ZooError, listing
from zoo.io.arrays import Array
from zoo.tasks.imbalance import Discrete
from zoo.tasks.labels import Columns, numbers


class Multilabel(Discrete, task="multilabel"):
    usual_table = ("balanced_accuracy", "f1_micro", "f1_macro", "auc")

    def encode(self, columns: Columns) -> Array:
        values = numbers(columns, self.task)
        values = self.convention.labels(values) if self.convention else values
        if not np.isin(values, (0, 1)).all():
            raise ZooError(
                f"A multilabel head needs labels of 0 or 1, but {listing(columns)} holds "
                f"{listing(np.unique(values), 5)}. Choose another --head, or other data.targets."
            )
        return values.astype(np.float32)

    def counts(self, labels: Array) -> Array:
        return np.stack([labels.sum(axis=0), (1 - labels).sum(axis=0)], axis=1)

    def activate(self, outputs: Any) -> Any:
        return outputs.sigmoid()

    def decide(self, probabilities: Array) -> Array:
        shares = np.array(self.shares or [0.5])
        present, absent = shares**self.correction, (1 - shares) ** self.correction
        return np.asarray(probabilities > present / (present + absent))

    def answers(self, scores: Array) -> Array:
        answers = self.decide(scores).astype(int)
        return answers if self.names[1:] else answers[:, 0]

    def columns(self, scores: Array) -> dict[str, Array]:
        answers = self.named("prediction", self.decide(scores).astype(int))
        return answers | self.named("probability", scores)

    def read_columns(self, columns: Columns) -> Array:
        chances = [columns[name] for name in self.column_names("probability")]
        return np.stack(chances, axis=1).astype(np.float32)

    def label_columns(self, columns: Columns) -> dict[str, Array]:
        return self.named("label", self.encode(columns).astype(int))

    def score(self, labels: Array, predictions: Array) -> metrics.Scores:
        truth, guess = labels > 0.5, self.decide(predictions)
        doubled, claimed = 2 * (truth & guess).sum(axis=0), truth.sum(axis=0) + guess.sum(axis=0)
        pooled: metrics.Scores = {
            "f1_micro": float(doubled.sum() / max(1, claimed.sum())),
            "f1_macro": float((doubled / claimed.clip(min=1)).mean()),
        }
        scores_of = self.convention.score if self.convention else metrics.presence
        ranked = metrics.per_target(
            lambda y, p: {"auc": metrics.auc(y, p)}, self.names, truth, predictions
        )
        return pooled | metrics.per_target(scores_of, self.names, labels, guess) | ranked

    @property
    def main_metric(self) -> str:
        return "balanced_accuracy"

    def by_sample(self, labels: Array, predictions: Array, metric: str) -> Array:
        truth, share = labels > 0.5, (labels > 0.5).mean(axis=0)
        weights = 1 / np.where(truth, share, 1 - share) / (1 + (share * (1 - share) > 0))
        return np.asarray(((self.decide(predictions) == truth) * weights).mean(axis=1))

    def constant(self, labels: Array) -> Array:
        return np.asarray(labels.mean(axis=0))

    @classmethod
    def example(cls, count: int, rng: np.random.Generator) -> dict[str, Array]:
        return {name: rng.random(count).round() for name in "abc"}
