from typing import Annotated, Literal

from zoo import nn as blocks
from zoo.interfaces import Encoder, Stream
from zoo.options import InputRate, Layers, Width


class MLP(Encoder):
    """Dropout, then layers of a linear map and ReLU, applied to each step.

    With `pool: mean`, `batch_norm: true` and `layers: 3` it is the audio and video encoder of
    the TFN and LMF papers.
    """

    mixed_precision = True

    def __init__(
        self,
        width: int,
        *,
        hidden: Annotated[Width, "width of every layer"] = 64,
        layers: Annotated[Layers, "number of layers"] = 2,
        dropout: Annotated[InputRate, "dropout on the input"] = "auto",
        pool: Annotated[Literal["mean", "max", "last"] | None, "pool over time first"] = None,
        batch_norm: Annotated[bool, "normalise the input by batch statistics"] = False,
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.pool, self.pools = pool, pool is not None
        self.norm = blocks.MaskedBatchNorm(width) if batch_norm else None
        self.layers = blocks.dense_stack(width, hidden, layers, dropout)

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, T, hidden], or [B, 1, hidden] if it pools"""
        if self.pool:
            stream = Stream(blocks.pool(stream, self.pool)[:, None], stream.lengths.clamp(max=1))
        values = self.norm(stream) if self.norm else stream.values
        return Stream(self.layers(values), stream.lengths)
