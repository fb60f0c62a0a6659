from types import MappingProxyType

import numpy as np

from zoo.data import Array
from zoo.metrics import Column, Convention, Scores, accuracy, errors, weighted_f1


class Sims(Convention):
    """CH-SIMS, on the scale -1 to 1. A bin includes its right edge, so 0 is negative."""

    bound = 1
    headline = ("corr", "acc2", "acc5", "f1")
    table = ("acc2", "acc3", "acc5", "f1", "mae", "corr")
    columns = MappingProxyType(
        {f"acc{bins}": Column(f"Acc-{bins}", share=True) for bins in (2, 3, 5)}
        | {"f1": Column("F1", share=True)}
    )
    definitions = MappingProxyType(
        {
            "acc2": "y > 0 against p > 0, on all rows",
            "acc3": "three bins, cut at ±0.1",
            "acc5": "five bins",
        }
    )

    def score(self, y: Array, p: Array) -> Scores:
        y, p = y.astype(np.float32).clip(-1, 1), p.astype(np.float32).clip(-1, 1)

        def binned(*edges: float) -> float | None:
            bins = np.array(edges, dtype=np.float32)
            return accuracy(np.digitize(y, bins, right=True), np.digitize(p, bins, right=True))

        return errors(y, p) | {
            "acc2": binned(0),
            "acc3": binned(-0.1, 0.1),
            "acc5": binned(-0.7, -0.1, 0.1, 0.7),
            "f1": weighted_f1(y > 0, p > 0),
        }
