from collections.abc import Iterable, Mapping
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.interfaces import Fusion, Streams
from zoo.nn import TensorReadout, vectors, with_one
from zoo.options import Rate, Width, per_modality
from zoo_plugins.fusions.hooi import hooi, rotate_onto


class HOIDP(Fusion):
    """TFN's tensor, projected onto factor matrices from higher-order orthogonal iteration.

        Z = (U_1ᵀ [1; z_1]) ⊗ ... ⊗ (U_Nᵀ [1; z_N])
        y = ReLU(Lin(ReLU(Lin(dropout flatten Z))))

    This is our reading of an incomplete paper, which has no public code. The paper decomposes
    one sample's tensor, but that has rank one, so its core would be a single number. Here the
    U_m are shared: they are fitted before each epoch to the stacked training samples, then
    rotated onto the previous U_m so that the dense layers stay valid.
    """

    if_too_large = "Its core grows with the product of the ranks. Lower `ranks`, or use lmf."

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        ranks: Annotated[
            Width | dict[str, Width], "J_m, at most the width + 1; or by modality"
        ] = 8,
        hidden: Annotated[Width, "width of the two dense layers"] = 64,
        dropout: Annotated[Rate, "dropout on the projected tensor"] = 0.15,
        sweeps: Annotated[int, Field(ge=0, le=1000), "most HOOI sweeps in a fit"] = 10,
        tolerance: Annotated[Rate, "relative change of the core's norm that ends a fit"] = 1e-6,
    ) -> None:
        super().__init__()
        self.out_width, self.sweeps, self.tolerance = hidden, sweeps, tolerance
        sizes = [width + 1 for width in widths.values()]
        self.ranks = list(map(min, per_modality(ranks, widths, "ranks"), sizes))
        for mode, shape in enumerate(zip(sizes, self.ranks, strict=True)):
            self.register_buffer(f"factor_{mode}", nn.init.orthogonal_(torch.empty(shape)))
        self.dense = TensorReadout(self.ranks, hidden, dropout)

    @property
    def factors(self) -> list[Tensor]:
        return [self.get_buffer(f"factor_{mode}") for mode in range(len(self.ranks))]

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, hidden]"""
        projected = [with_one(z) @ u for z, u in zip(vectors(streams), self.factors, strict=True)]
        fused: Tensor = self.dense(projected)
        return fused

    def refit(self, batches: Iterable[Streams]) -> None:
        by_modality = zip(*(vectors(batch) for batch in batches), strict=True)
        samples = [with_one(torch.cat(embeddings)).cpu() for embeddings in by_modality]
        fitted = hooi(samples, self.ranks, self.sweeps, self.tolerance)
        for factor, new in zip(self.factors, fitted, strict=True):
            factor.copy_(rotate_onto(new, factor))
