from typing import Annotated

import torch
from torch import nn

from zoo.interfaces import Encoder, Stream
from zoo.nn import Dropout, Recurrent, pool
from zoo.options import InputRate, Width


class MisaLSTM(Encoder):
    """Two bidirectional LSTMs with a layer norm between them. It gives their four final states."""

    pools = True
    mixed_precision = True

    def __init__(
        self,
        width: int,
        *,
        hidden: Annotated[Width | None, "size of each direction; null for the input's width"] = 32,
        dropout: Annotated[InputRate, "dropout on the input"] = "auto",
    ) -> None:
        super().__init__()
        hidden = hidden or width
        self.out_width = 4 * hidden
        self.dropout = Dropout(dropout)
        self.first = Recurrent(nn.LSTM, width, hidden, bidirectional=True)
        self.norm = nn.LayerNorm(2 * hidden)
        self.second = Recurrent(nn.LSTM, 2 * hidden, hidden, bidirectional=True)

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, 1, 4·hidden]"""
        values, lengths = stream
        lower = self.first(Stream(self.dropout(values), lengths))
        upper = self.second(Stream(self.norm(lower), lengths))
        final = torch.cat([pool(Stream(s, lengths), "ends") for s in (lower, upper)], dim=1)
        return Stream(final[:, None], lengths.clamp(max=1))
