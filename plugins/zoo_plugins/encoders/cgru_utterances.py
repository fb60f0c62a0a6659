from collections.abc import Sequence
from itertools import permutations
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.interfaces import ConversationEncoder, Stream
from zoo.nn import Dropout, Recurrent, visible_steps
from zoo.options import InputRate, Rate, Width


class UtteranceGRU(ConversationEncoder):
    """c-GRU as Ghosal et al. (2018) published it: pairwise attention over a video's utterances.

        D_m  = dropout(tanh(Lin(dropout(GRU_m(X_m)))))
        A_mn = (rowsoftmax(D_m D_nᵀ) D_n) ⊙ D_m        for each ordered pair m ≠ n
        y    = [all A_mn; all D_m]

    The X_m are the modalities if the fusion is `concat`. Any other fusion gives a single one.
    """

    def __init__(
        self,
        width: int,
        *,
        cells: Annotated[Width, "size of each direction of a GRU"] = 64,
        hidden: Annotated[Width, "the common width of the D_m"] = 64,
        bidirectional: Annotated[bool, "also read from the later turns"] = False,
        dropout: Annotated[Rate, "dropout on the states and on the D_m"] = 0.3,
        input_dropout: Annotated[InputRate, "dropout on the X_m"] = "auto",
    ) -> None:
        super().__init__()
        self.cells, self.hidden, self.bidirectional = cells, hidden, bidirectional
        self.dropout, self.input_dropout = Dropout(dropout), Dropout(input_dropout)
        self.divide([width])

    def divide(self, widths: Sequence[int]) -> None:
        self.widths, self.out_width = list(widths), len(widths) ** 2 * self.hidden
        grus = [Recurrent(nn.GRU, w, self.cells, bidirectional=self.bidirectional) for w in widths]
        self.grus = nn.ModuleList(grus)
        self.dense = nn.ModuleList(nn.Linear(gru.out_width, self.hidden) for gru in grus)

    def converse(self, turns: Stream, speakers: Tensor) -> Stream:
        """[B, T, Σ widths] → [B, T, N² · hidden]"""
        parts, rows = turns.values.split(self.widths, dim=2), []
        for gru, dense, values in zip(self.grus, self.dense, parts, strict=True):
            states = gru(Stream(self.input_dropout(values), turns.lengths))
            rows.append(self.dropout(dense(self.dropout(states)).tanh()))
        attended = [
            (own @ other.mT).masked_fill(~visible_steps(turns), -torch.inf).softmax(2) @ other * own
            for own, other in permutations(rows, 2)
        ]
        return Stream(torch.cat(attended + rows, dim=2), turns.lengths)
