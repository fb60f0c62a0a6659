from collections.abc import Mapping
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.interfaces import Fusion, Stream, Streams
from zoo.nn import LSTMBank, common_lengths, last_step, mlp, scan
from zoo.options import Rate, Width, per_modality


class GatedMemory(nn.Module):
    """u_t = σ(MLP_1[q_t; u]) ⊙ u + σ(MLP_2[q_t; u]) ⊙ tanh(MLP_u q_t), with u = u_{t−1}."""

    def __init__(self, width: int, memory: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.proposal = mlp(width, inner, memory, dropout)
        # The first layers of both gates, split so that only the memory's share is in the loop.
        self.from_input = nn.Linear(width, 2 * inner)
        self.from_memory = nn.Linear(memory, 2 * inner, bias=False)
        self.retain, self.update = nn.Linear(inner, memory), nn.Linear(inner, memory)
        self.dropout = nn.Dropout(dropout)

    def forward(self, inputs: Tensor) -> Tensor:
        """q [B, T, width] → u [B, T, memory]"""
        proposals, shares = self.proposal(inputs).tanh(), self.from_input(inputs)
        memory_weight = self.from_memory.weight.T
        gate_weight = torch.block_diag(self.retain.weight.T, self.update.weight.T)
        gate_bias = torch.cat([self.retain.bias, self.update.bias])

        def step(state: tuple[Tensor, ...], now: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            (memory,), (proposal, share, kept) = state, now
            inner = torch.addmm(share, memory, memory_weight).relu() * kept
            retain, update = torch.addmm(gate_bias, inner, gate_weight).sigmoid().chunk(2, dim=1)
            return (torch.addcmul(retain * memory, update, proposal),)

        kept = self.dropout(torch.ones_like(shares))
        return scan(step, (torch.zeros_like(proposals[:, 0]),), (proposals, shares, kept))[0]


class MFN(Fusion):
    """Memory Fusion Network: attention over the changes of per-modality LSTMs feeds a memory.

    s_t = [c_{t−1}; c_t],   q_t = softmax(MLP_a s_t) ⊙ s_t
    u_t = σ(MLP_1[q_t; u_{t−1}]) ⊙ u_{t−1} + σ(MLP_2[q_t; u_{t−1}]) ⊙ tanh(MLP_u q_t)
    y   = dropout(ReLU(Lin[last h_1; ...; last h_N; last u]))
    """

    takes = "aligned"

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        cells: Annotated[Width | dict[str, Width], "size of each LSTM; or by modality"] = 48,
        memory: Annotated[Width, "size of the memory u"] = 64,
        inner: Annotated[Width, "hidden width of the attention, gate and proposal networks"] = 32,
        hidden: Annotated[Width, "width of y"] = 128,
        dropout: Annotated[Rate, "dropout inside those networks and on y"] = 0.2,
        input_dropout: Annotated[Rate, "dropout on the inputs"] = 0.1,
    ) -> None:
        super().__init__()
        self.out_width = hidden
        sizes = per_modality(cells, widths, "cells")
        self.lstms = LSTMBank(list(widths.values()), sizes, input_dropout)
        total = self.lstms.out_width
        self.attention = mlp(2 * total, inner, 2 * total, dropout)
        self.memory = GatedMemory(2 * total, memory, inner, dropout)
        self.output = nn.Sequential(
            nn.Linear(total + memory, hidden), nn.ReLU(), nn.Dropout(dropout)
        )

    def forward(self, streams: Streams) -> Tensor:
        """[B, T, D_m] each → [B, hidden]"""
        # Nothing feeds back into the LSTMs, so they and the attention run before the memory.
        hidden, cells = self.lstms(streams)
        change = torch.cat([F.pad(cells, (0, 0, 1, -1)), cells], dim=2)
        memory = self.memory(self.attention(change).softmax(dim=2) * change)
        lengths = common_lengths(streams)
        final = [last_step(Stream(states, lengths)) for states in (hidden, memory)]
        fused: Tensor = self.output(torch.cat(final, dim=1))
        return fused
