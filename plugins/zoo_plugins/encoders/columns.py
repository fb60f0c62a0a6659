from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.interfaces import Encoder, Step, Stream
from zoo.nn import Dropout, dense_stack
from zoo.options import InputRate, Layers, Width

_MOST_RAMPS = 512
_PACE = 6.0
"""A column's log weight moves this much faster than the other weights."""


class Columns(Encoder):
    """For measurements that each mean something of their own, as a table's columns do.

        z = ReLU(Σ_j a_j W_j [x_j; r_1(x_j); ...; r_K(x_j)] + b),   loss = sparsity · Σ_j a_j ‖W_j‖

    Each ramp r_k rises by 1 between two quantiles of a normal distribution, so a column can have
    thresholds and bends. Its weight a_j > 0 is learned quickly, and the loss turns down columns of
    no use. Trees owe their lead on tables to these two things. Over 64 columns get fewer ramps,
    and over 256 none.
    """

    starts: Tensor
    slopes: Tensor

    def __init__(
        self,
        width: int,
        *,
        hidden: Annotated[Width, "width of every layer"] = 64,
        layers: Annotated[Layers, "number of layers"] = 2,
        ramps: Annotated[int, Field(ge=0, le=64), "most ramps for a column"] = 8,
        sparsity: Annotated[float, Field(ge=0), "weight of the loss on the columns"] = 1e-3,
        dropout: Annotated[InputRate, "dropout on the columns"] = "auto",
    ) -> None:
        super().__init__()
        ramps = min(ramps, _MOST_RAMPS // width)
        self.ramps = ramps if ramps > 1 else 0  # one ramp is nearly the column itself
        self.out_width, self.sparsity, self.dropout = hidden, sparsity, Dropout(dropout)
        self.log_weights = nn.Parameter(torch.zeros(width))
        self.straight = nn.Linear(width, hidden)
        self.bent = nn.Linear(width * self.ramps, hidden, bias=False) if self.ramps else None
        self.rest = dense_stack(hidden, hidden, layers - 1)
        knots = torch.special.ndtri((torch.arange(self.ramps + 1) + 0.5) / (self.ramps + 1))
        self.register_buffer("starts", knots[:-1], persistent=False)
        self.register_buffer("slopes", 1 / knots.diff(), persistent=False)

    @property
    def weights(self) -> Tensor:
        return (_PACE * self.log_weights).exp()

    def _risen(self, values: Tensor) -> Tensor:
        """[...] → [..., ramps]"""
        return ((values[..., None] - self.starts) * self.slopes).clamp(0, 1)

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, T, hidden], each step by itself"""
        values = stream.values
        weights = self.dropout(self.weights.expand_as(values))
        sums = self.straight(values * weights)
        if self.bent:
            # From 0, which a missing value is, so that a dropped column looks missing.
            ramps = self._risen(values) - self._risen(values.new_zeros(()))
            sums = sums + self.bent((ramps * weights[..., None]).flatten(2))
        return Stream(self.rest(sums.relu()), stream.lengths)

    def losses(self, step: Step) -> dict[str, Tensor]:
        squares = self.straight.weight.square().sum(dim=0)
        if self.bent:
            squares = squares + self.bent.weight.square().sum(dim=0).view(len(squares), -1).sum(1)
        sizes = (squares + 1e-12).sqrt() * self.weights
        return {"sparsity": self.sparsity * sizes.sum()} if self.sparsity else {}
