from zoo.data import Array
from zoo.metrics import Convention, Scores, presence


class Emotions(Convention):
    """CMU-MOSEI's emotions: a label above 0 is present."""

    task = "multilabel"

    def labels(self, values: Array) -> Array:
        return values > 0

    def score(self, y: Array, p: Array) -> Scores:
        return presence(y, p)
