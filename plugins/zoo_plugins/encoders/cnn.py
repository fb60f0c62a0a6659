from typing import Annotated

from torch import nn

from zoo.interfaces import Encoder, Stream
from zoo.nn import Dropout, TemporalConv
from zoo.options import InputRate, Layers, Width


class CNN(Encoder):
    """Layers of dropout, a convolution over time and ReLU. It is pooled by the maximum."""

    pooling = "max"
    mixed_precision = True

    def __init__(
        self,
        width: int,
        *,
        hidden: Annotated[Width, "filters in every layer"] = 64,
        kernel: Annotated[Width, "steps that a filter spans"] = 3,
        layers: Annotated[Layers, "number of layers"] = 1,
        dropout: Annotated[InputRate, "dropout on the input of each layer"] = "auto",
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.dropout = Dropout(dropout)
        self.layers = nn.ModuleList(
            TemporalConv(hidden if layer else width, hidden, kernel) for layer in range(layers)
        )

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, T, hidden]"""
        values, lengths = stream
        for layer in self.layers:
            values = layer(Stream(self.dropout(values), lengths)).relu()
        return Stream(values, lengths)
