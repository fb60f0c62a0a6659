from collections.abc import Mapping
from functools import reduce
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from zoo.interfaces import Fusion, Streams
from zoo.nn import vectors, with_one
from zoo.options import Rate, Width


class LMF(Fusion):
    """Low-rank Multimodal Fusion: an affine map of TFN's tensor, with a weight of rank R.

        y = b + Σ_r w_r (A_1r [1; z_1]) ⊙ ... ⊙ (A_Nr [1; z_N])

    The authors' initialisation shrinks the product with each further modality. `init: unit`
    starts every factor near 1 instead, so that any number of modalities trains.
    """

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        rank: Annotated[Width, "R, the number of products summed"] = 4,
        hidden: Annotated[Width, "width of y"] = 64,
        dropout: Annotated[Rate, "dropout on the embeddings"] = 0.1,
        init: Annotated[Literal["unit", "authors"], "how the factors start"] = "unit",
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.dropout = nn.Dropout(dropout)
        self.factors = nn.ParameterList()
        for width in widths.values():
            factor = torch.randn(width + 1, rank, hidden)
            if init == "authors":
                factor *= (2 / (hidden * (width + 1 + rank))) ** 0.5
            else:
                factor *= (width * len(widths)) ** -0.5
                factor[0] = 1
            self.factors.append(factor)
        self.rank_weights = nn.Parameter(torch.randn(rank) * (2 / (rank + 1)) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(hidden))
        if init == "unit":
            nn.init.constant_(self.rank_weights, rank**-0.5)
            nn.init.constant_(self.bias, -(rank**0.5))  # y starts at 0 for zero embeddings

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, hidden]"""
        projections = [
            with_one(self.dropout(z)) @ factor.flatten(1)
            for z, factor in zip(vectors(streams), self.factors, strict=True)
        ]
        products: Tensor = reduce(torch.mul, projections).unflatten(1, (-1, self.out_width))
        return (products * self.rank_weights[:, None]).sum(dim=1) + self.bias
