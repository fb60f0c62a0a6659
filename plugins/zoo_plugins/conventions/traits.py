from zoo.data import Array
from zoo.metrics import Convention, Scores, accuracy, errors


class Traits(Convention):
    """POM: accuracy compares the rounded values, unclipped."""

    table = ("mae", "corr", "accuracy")

    def score(self, y: Array, p: Array) -> Scores:
        return errors(y, p) | {"accuracy": accuracy(y.round(), p.round())}
