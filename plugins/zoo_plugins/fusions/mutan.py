from collections.abc import Mapping
from typing import Annotated

from torch import Tensor, nn

from zoo.interfaces import Fusion, Streams
from zoo.nn import Dropout, FactorProduct, vectors
from zoo.options import Rate, Width


class MUTAN(Fusion):
    """Tucker fusion whose core has slices of rank R.

    p_m = tanh(Lin(dropout z_m)),   y = Σ_r Lin_1r(p_1) ⊙ ... ⊙ Lin_Nr(p_N)
    """

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        width: Annotated[Width, "width of the projections p_m"] = 64,
        rank: Annotated[Width, "R, the number of products summed"] = 4,
        hidden: Annotated[Width, "width of y"] = 64,
        dropout: Annotated[Rate, "dropout on the embeddings"] = 0.2,
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.project = nn.ModuleList(
            nn.Sequential(Dropout(dropout), nn.Linear(size, width), nn.Tanh())
            for size in widths.values()
        )
        self.product = FactorProduct([width] * len(widths), rank, hidden)

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, hidden]"""
        projected = [layer(z) for layer, z in zip(self.project, vectors(streams), strict=True)]
        products: Tensor = self.product(projected)
        return products.sum(dim=1)
