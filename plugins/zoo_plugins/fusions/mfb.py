from collections.abc import Mapping
from typing import Annotated

from torch import Tensor

from zoo.interfaces import Fusion, Streams
from zoo.nn import Dropout, FactorProduct, unit, vectors
from zoo.options import Rate, Width

# Keeps the root's gradient finite at zero.
EPSILON = 1e-3


class MFB(Fusion):
    """Multimodal factorised bilinear pooling, with power and length normalisation.

        v = Σ_{r=1..k} dropout(Lin_1r(z_1) ⊙ ... ⊙ Lin_Nr(z_N))
        y = √O · unit(sign(v) (√(|v| + ε) − √ε))

    The constant √O gives entries of size 1; a linear head absorbs it.
    """

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        rank: Annotated[Width, "k, the number of products summed"] = 4,
        hidden: Annotated[Width, "O, the width of y"] = 128,
        dropout: Annotated[Rate, "dropout on the products"] = 0.1,
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.product = FactorProduct(list(widths.values()), rank, hidden)
        self.dropout = Dropout(dropout)

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, hidden]"""
        pooled = self.dropout(self.product(vectors(streams))).sum(dim=1)
        # The signed root, in a form that is smooth at zero.
        rooted = pooled / ((pooled.abs() + EPSILON).sqrt() + EPSILON**0.5)
        scaled: Tensor = unit(rooted) * self.out_width**0.5
        return scaled
