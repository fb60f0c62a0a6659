from zoo.data import Array
from zoo.metrics import Convention, Scores, by_class


class WeightedF1(Convention):
    """MELD and MERBench rank by the classes' F1, weighted by true support."""

    task = "classification"
    ranks_by = "f1"
    headline = ("accuracy", "f1_macro")
    table = ("accuracy", "f1", "f1_macro")

    def score(self, y: Array, p: Array) -> Scores:
        return by_class(y, p)
