from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor

from zoo.interfaces import Fusion, Stream, Streams
from zoo.nn import LSTMBank, common_lengths, last_step, mlp, readout
from zoo.options import InputRate, Rate, Width, per_modality
from zoo_plugins.fusions.memory import GatedMemory, with_previous


class MFN(Fusion):
    """Memory Fusion Network: attention over the changes of per-modality LSTMs feeds a memory.

    s_t = [c_{t−1}; c_t],   q_t = softmax(MLP_a s_t) ⊙ s_t
    u_t = σ(MLP_1[q_t; u_{t−1}]) ⊙ u_{t−1} + σ(MLP_2[q_t; u_{t−1}]) ⊙ tanh(MLP_u q_t)
    y   = dropout(ReLU(Lin[last h_1; ...; last h_N; last u]))
    """

    takes = "aligned"
    mixed_precision = True

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        cells: Annotated[Width | dict[str, Width], "size of each LSTM; or by modality"] = 48,
        memory: Annotated[Width, "size of the memory u"] = 64,
        inner: Annotated[
            Width | tuple[Width, Width, Width, Width],
            "hidden width of MLP_a, MLP_u, MLP_1 and MLP_2; or of each",
        ] = 32,
        hidden: Annotated[Width, "width of y"] = 128,
        dropout: Annotated[Rate, "dropout inside those networks and on y"] = 0.2,
        input_dropout: Annotated[InputRate, "dropout on the inputs"] = "auto",
    ) -> None:
        super().__init__()
        self.out_width = hidden
        sizes = per_modality(cells, widths, "cells")
        self.lstms = LSTMBank(list(widths.values()), sizes, input_dropout)
        total, inners = self.lstms.out_width, (inner,) * 4 if isinstance(inner, int) else inner
        self.attention = mlp(2 * total, inners[0], 2 * total, dropout)
        self.memory = GatedMemory(2 * total, memory, inners[1:], dropout)
        self.output = readout(total + memory, hidden, dropout)

    def forward(self, streams: Streams) -> Tensor:
        """[B, T, D_m] each → [B, hidden]"""
        # Nothing feeds back into the LSTMs, so they and the attention run before the memory.
        hidden, cells = self.lstms(streams)
        change = with_previous(cells)
        memory = self.memory(self.attention(change).softmax(dim=2) * change)
        lengths = common_lengths(streams)
        final = [last_step(Stream(states, lengths)) for states in (hidden, memory)]
        fused: Tensor = self.output(torch.cat(final, dim=1))
        return fused
