from collections.abc import Mapping
from typing import Annotated

from torch import Tensor

from zoo.interfaces import Fusion, Streams
from zoo.nn import TensorReadout, vectors, with_one
from zoo.options import Rate, Width


class TFN(Fusion):
    """Tensor Fusion Network: the outer product of all embeddings, read by two dense layers.

    F = flatten([1; z_1] ⊗ ... ⊗ [1; z_N])
    y = ReLU(Lin(ReLU(Lin(dropout F))))
    """

    mixed_precision = True
    if_too_large = (
        "Its tensor grows with the product of the encoders' widths. Use lmf or hoidp, which avoid "
        "the full tensor, or use fewer or narrower encoders."
    )

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        hidden: Annotated[Width, "width of the two dense layers"] = 64,
        dropout: Annotated[Rate, "dropout on the tensor"] = 0.15,
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.dense = TensorReadout([width + 1 for width in widths.values()], hidden, dropout)

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, hidden]"""
        fused: Tensor = self.dense([with_one(z) for z in vectors(streams)])
        return fused
