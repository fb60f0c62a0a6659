from collections.abc import Mapping
from itertools import permutations
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.interfaces import Fusion, Stream, Streams
from zoo.nn import Dropout, Recurrent, last_step, readout, visible_steps
from zoo.options import InputRate, Rate, Width


class ContextualGRU(Fusion):
    """c-GRU in its word-level form: pairwise attention over the steps of one utterance.

        D_m  = dropout(ReLU(Lin(BiGRU_m(x_m))))
        A_mn = (rowsoftmax(D_m D_nᵀ) D_n) ⊙ D_m        for each ordered pair m ≠ n
        y    = dropout(ReLU(Lin(last row of [all A_mn; all D_m])))

    This form has no dialogue context. The original, `cgru-utterances`, runs over a video.
    """

    takes = "aligned"

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        cells: Annotated[Width, "size of each direction of a GRU"] = 48,
        width: Annotated[Width, "the common width of the D_m"] = 48,
        hidden: Annotated[Width, "width of y"] = 128,
        dropout: Annotated[Rate, "dropout on the D_m and on y"] = 0.2,
        input_dropout: Annotated[InputRate, "dropout on the inputs"] = "auto",
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.dropout = Dropout(input_dropout)
        self.grus = nn.ModuleList(
            Recurrent(nn.GRU, size, cells, bidirectional=True) for size in widths.values()
        )
        self.dense = nn.ModuleList(readout(2 * cells, width, dropout) for _ in widths)
        self.output = readout(len(widths) ** 2 * width, hidden, dropout)

    def forward(self, streams: Streams) -> Tensor:
        """[B, T, D_m] each → [B, hidden]"""
        rows = [
            Stream(dense(gru(Stream(self.dropout(values), lengths))), lengths)
            for gru, dense, (values, lengths) in zip(
                self.grus, self.dense, streams.values(), strict=True
            )
        ]
        last = [last_step(stream) for stream in rows]  # only this row of each A_mn is read
        attended = []
        for m, n in permutations(range(len(rows)), 2):
            scores = last[m][:, None] @ rows[n].values.transpose(1, 2)
            weights = scores.masked_fill(~visible_steps(rows[n]), -torch.inf).softmax(dim=2)
            attended.append((weights @ rows[n].values)[:, 0] * rows[n].present() * last[m])
        fused: Tensor = self.output(torch.cat(attended + last, dim=1))
        return fused
