from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.interfaces import Fusion, Stream, Streams
from zoo.nn import Dropout, Recurrent, common_lengths, last_step, readout
from zoo.options import InputRate, Layers, Rate, Width


class EarlyFusionLSTM(Fusion):
    """Early fusion: one LSTM reads the concatenated steps.

    h_t = LSTM([x_1t; ...; x_Nt]),   y = dropout(ReLU(Lin(last h)))
    """

    takes = "aligned"
    mixed_precision = True
    min_modalities = 1

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        cells: Annotated[Width, "size of the LSTM"] = 128,
        layers: Annotated[Layers, "its number of layers"] = 1,
        hidden: Annotated[Width, "width of y"] = 128,
        dropout: Annotated[Rate, "dropout between layers and on y"] = 0.2,
        input_dropout: Annotated[InputRate, "dropout on the inputs"] = "auto",
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.dropout = Dropout(input_dropout)
        self.lstm = Recurrent(nn.LSTM, sum(widths.values()), cells, layers, dropout=dropout)
        self.output = readout(cells, hidden, dropout)

    def forward(self, streams: Streams) -> Tensor:
        """[B, T, D_m] each → [B, hidden]"""
        steps = torch.cat([stream.zero_padded() for stream in streams.values()], dim=2)
        lengths = common_lengths(streams)
        states = self.lstm(Stream(self.dropout(steps), lengths))
        fused: Tensor = self.output(last_step(Stream(states, lengths)))
        return fused
