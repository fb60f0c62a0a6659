from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.interfaces import Fusion, Stream, Streams
from zoo.nn import Dropout, Recurrent, last_step, readout
from zoo.options import InputRate, Rate, Width, per_modality


class LateFusionLSTM(Fusion):
    """One LSTM for each modality. Despite the name it joins features, not decisions.

    y = dropout(ReLU(Lin[last h_1; ...; last h_N]))
    """

    takes = "sequences"
    mixed_precision = True
    min_modalities = 1

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        cells: Annotated[Width | dict[str, Width], "size of each LSTM; or by modality"] = 48,
        hidden: Annotated[Width, "width of y"] = 128,
        dropout: Annotated[Rate, "dropout on y"] = 0.2,
        input_dropout: Annotated[InputRate, "dropout on the inputs"] = "auto",
    ) -> None:
        super().__init__()
        self.out_width, sizes = hidden, per_modality(cells, widths, "cells")
        self.dropout = Dropout(input_dropout)
        self.lstms = nn.ModuleList(
            Recurrent(nn.LSTM, width, size)
            for width, size in zip(widths.values(), sizes, strict=True)
        )
        self.output = readout(sum(sizes), hidden, dropout)

    def forward(self, streams: Streams) -> Tensor:
        """[B, T_m, D_m] each → [B, hidden]"""
        final = [
            last_step(Stream(lstm(Stream(self.dropout(values), lengths)), lengths))
            for lstm, (values, lengths) in zip(self.lstms, streams.values(), strict=True)
        ]
        fused: Tensor = self.output(torch.cat(final, dim=1))
        return fused
