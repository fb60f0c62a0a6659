from typing import Annotated, ClassVar, Literal

from torch import nn

from zoo.errors import ZooError
from zoo.interfaces import Encoder, Stream
from zoo.nn import Dropout, Recurrent
from zoo.options import InputRate, Layers, Width


class RecurrentEncoder(Encoder):
    cell: ClassVar[type[nn.LSTM] | type[nn.GRU]]

    def __init__(
        self,
        width: int,
        *,
        hidden: Annotated[Width, "state size of each direction"] = 64,
        layers: Annotated[Layers, "number of layers"] = 1,
        bidirectional: Annotated[bool, "also read backwards, doubling the width"] = False,
        dropout: Annotated[InputRate, "dropout on the input of each layer"] = "auto",
        project: Annotated[Width | None, "map the states linearly to this width"] = None,
        summary: Annotated[Literal["final", "mean", "max"], "which states it is pooled by"] = "max",
    ) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.recurrent = Recurrent(self.cell, width, hidden, layers, bidirectional, dropout)
        self.project = nn.Linear(self.recurrent.out_width, project) if project else nn.Identity()
        self.out_width = project or self.recurrent.out_width
        if summary != "final":
            self.pooling = summary
        elif bidirectional and project:
            raise ZooError("`project` mixes the two directions, so use `summary: mean` or `max`.")
        else:
            self.pooling = "ends" if bidirectional else "last"

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, T, out_width]"""
        states = self.recurrent(Stream(self.dropout(stream.values), stream.lengths))
        return Stream(self.project(states), stream.lengths)


class LSTM(RecurrentEncoder):
    """A long short-term memory network."""

    cell = nn.LSTM
    mixed_precision = True


class GRU(RecurrentEncoder):
    """A network of gated recurrent units."""

    cell = nn.GRU
