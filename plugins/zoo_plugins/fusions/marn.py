from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.interfaces import Fusion, Stream, Streams
from zoo.nn import LSTMBank, common_lengths, last_step, mlp, readout, scan
from zoo.options import InputRate, Rate, Width, per_modality


class MultiAttention(nn.Module):
    """K softmax attentions over the hidden states, reduced per modality and mixed into a code."""

    def __init__(self, sizes: list[int], heads: int, inner: int, dropout: float) -> None:
        super().__init__()
        self.sizes, total = sizes, sum(sizes)
        self.attention = mlp(total, inner, heads * total, dropout)
        self.reducers = nn.ModuleList(mlp(heads * size, inner, inner, dropout) for size in sizes)
        self.mixer = mlp(len(sizes) * inner, inner, total, dropout)

    def forward(self, hidden: Tensor) -> Tensor:
        """h [B, H] → k [B, H]"""
        weights = self.attention(hidden).unflatten(1, (-1, hidden.shape[1])).softmax(dim=2)
        attended = (weights * hidden[:, None]).split(self.sizes, dim=2)
        reduced = [net(part.flatten(1)) for net, part in zip(self.reducers, attended, strict=True)]
        code: Tensor = self.mixer(torch.cat(reduced, dim=1))
        return code


class MARN(Fusion):
    """Multi-attention Recurrent Network: per-modality LSTMs whose gates read a shared code.

    gates_mt = W_m x_mt + U_m h_m,t−1 + V_m k_{t−1} + b_m
    a_t = K softmaxes of MLP_A h_t,   s_mt = MLP_m((a_t ⊙ h_t) at modality m)
    k_t = MLP_G[s_1t; ...; s_Nt]
    y   = dropout(ReLU(Lin[last k; last h]))
    """

    takes = "aligned"
    mixed_precision = True

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        cells: Annotated[Width | dict[str, Width], "size of each LSTM; or by modality"] = 32,
        heads: Annotated[Width, "K, the number of attentions"] = 2,
        inner: Annotated[Width, "width of s_m, and hidden width of the MLPs"] = 32,
        hidden: Annotated[Width, "width of y"] = 128,
        dropout: Annotated[Rate, "dropout on y"] = 0.2,
        inner_dropout: Annotated[Rate, "dropout inside the MLPs"] = 0.0,
        input_dropout: Annotated[InputRate, "dropout on the inputs"] = "auto",
    ) -> None:
        super().__init__()
        self.out_width = hidden
        sizes = per_modality(cells, widths, "cells")
        self.lstms = LSTMBank(list(widths.values()), sizes, input_dropout)
        total = self.lstms.out_width
        self.from_code = nn.Linear(total, 4 * total, bias=False)
        self.attention = MultiAttention(sizes, heads, inner, inner_dropout)
        self.output = readout(2 * total, hidden, dropout)

    def forward(self, streams: Streams) -> Tensor:
        """[B, T, D_m] each → [B, hidden]"""
        weight = torch.cat([self.from_code.weight.T, self.lstms.recurrent_weight()])
        presence = self.lstms.presence(streams).to(weight.dtype)

        def step(state: tuple[Tensor, ...], now: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            code_and_hidden, cells = state
            gates = torch.addmm(now[0], code_and_hidden, weight)
            hidden, cells = self.lstms.cell(gates, cells)
            hidden = hidden * presence
            return torch.cat([self.attention(hidden), hidden], dim=1), cells

        zeros = torch.zeros_like(presence)
        start, inputs = (zeros.repeat(1, 2), zeros), (self.lstms.input_gates(streams),)
        states, _ = scan(step, start, inputs, [weight, *self.attention.parameters()])
        fused: Tensor = self.output(last_step(Stream(states, common_lengths(streams))))
        return fused
