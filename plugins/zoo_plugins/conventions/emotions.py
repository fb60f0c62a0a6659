from types import MappingProxyType

from zoo.data import Array
from zoo.metrics import Column, Convention, Scores, presence


class Emotions(Convention):
    """CMU-MOSEI's emotions: a label above 0 is present."""

    task = "multilabel"
    table = ("accuracy", "balanced_accuracy", "f1")
    columns = MappingProxyType(
        {"balanced_accuracy": Column("WA", share=True), "f1": Column("F1", share=True)}
    )

    def labels(self, values: Array) -> Array:
        return values > 0

    def score(self, y: Array, p: Array) -> Scores:
        return presence(y, p)
