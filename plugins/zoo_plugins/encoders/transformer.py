from typing import Annotated

from torch import nn

from zoo.interfaces import Encoder, Stream
from zoo.nn import Dropout, TransformerLayer, sinusoids
from zoo.options import Layers, Rate, Width


class Transformer(Encoder):
    """A linear embedding, sinusoidal positions, and pre-norm self-attention layers."""

    mixed_precision = True

    def __init__(
        self,
        width: int,
        *,
        hidden: Annotated[Width, "model width, a multiple of `heads`"] = 32,
        heads: Annotated[Width, "attention heads"] = 4,
        layers: Annotated[Layers, "number of layers"] = 2,
        dropout: Annotated[Rate, "dropout on the embedding and in every layer"] = 0.1,
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.embed = nn.Linear(width, hidden)
        self.dropout = Dropout(dropout)
        self.layers = nn.Sequential(
            *(TransformerLayer(hidden, heads, dropout) for _ in range(layers))
        )
        self.norm = nn.LayerNorm(hidden)

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, T, hidden]"""
        embedded = self.embed(stream.values)
        stream = self.layers(Stream(self.dropout(embedded + sinusoids(embedded)), stream.lengths))
        return Stream(self.norm(stream.values), stream.lengths)
