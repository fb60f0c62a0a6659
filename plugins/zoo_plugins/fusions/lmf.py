from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.interfaces import Fusion, Streams
from zoo.nn import Dropout, FactorProduct, vectors
from zoo.options import Rate, Width


class LMF(Fusion):
    """Low-rank Multimodal Fusion: an affine map of TFN's tensor, with a weight of rank R.

        y = b + Σ_r w_r (A_1r [1; z_1]) ⊙ ... ⊙ (A_Nr [1; z_N])

    The authors' initialisation shrinks the product with each further modality. Here every
    factor starts near ±1, so that any number of modalities trains.
    """

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        rank: Annotated[Width, "R, the number of products summed"] = 4,
        hidden: Annotated[Width, "width of y"] = 64,
        dropout: Annotated[Rate, "dropout on the embeddings"] = 0.1,
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.dropout = Dropout(dropout)
        self.product = FactorProduct(list(widths.values()), rank, hidden)
        self.rank_weights = nn.Parameter(torch.full((rank, 1), rank**-0.5))
        self.bias = nn.Parameter(torch.zeros(hidden))

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, hidden]"""
        products: Tensor = self.product([self.dropout(z) for z in vectors(streams)])
        return (products * self.rank_weights).sum(dim=1) + self.bias
