from types import MappingProxyType

from zoo.data import Array
from zoo.metrics import Column, Convention, Scores, accuracy, errors, weighted_f1


class Sentiment(Convention):
    """CMU-MOSI and CMU-MOSEI, on the scale -3 to 3."""

    headline = ("corr", "acc2_non0", "f1_non0", "acc7")
    table = ("acc7", "acc2_has0", "acc2_non0", "f1_has0", "f1_non0", "mae", "corr")
    columns = MappingProxyType(
        {
            "acc7": Column("Acc-7", share=True),
            "acc5": Column("Acc-5", share=True),
            "acc2_has0": Column("Acc-2", share=True, variant="has-0"),
            "acc2_non0": Column("Acc-2", share=True, variant="non-0"),
            "f1_has0": Column("F1", share=True, variant="has-0"),
            "f1_non0": Column("F1", share=True, variant="non-0"),
        }
    )
    definitions = MappingProxyType(
        {
            "acc2_has0": "y ≥ 0 against p ≥ 0, on all rows",
            "f1_has0": "F1 of the same, weighted by true support",
            "samples_non0": "rows whose label is not 0",
            "acc2_non0": "y > 0 against p > 0, without the rows labelled 0",
            "f1_non0": "F1 of the same, weighted by true support",
            "acc5": "five bins",
            "acc7": "seven bins: clipped to ±3, rounded half to even",
        }
    )

    def score(self, y: Array, p: Array) -> Scores:
        polar = y != 0
        return errors(y, p) | {
            "acc2_has0": accuracy(y >= 0, p >= 0),
            "f1_has0": weighted_f1(y >= 0, p >= 0),
            "acc2_non0": accuracy(y[polar] > 0, p[polar] > 0),
            "f1_non0": weighted_f1(y[polar] > 0, p[polar] > 0),
            "acc5": accuracy(y.clip(-2, 2).round(), p.clip(-2, 2).round()),
            "acc7": accuracy(y.clip(-3, 3).round(), p.clip(-3, 3).round()),
            "samples_non0": int(polar.sum()),
        }
