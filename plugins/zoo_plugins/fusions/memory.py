"""The gated memory that MFN and Graph-MFN share."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.nn import Dropout, mlp, scan


def with_previous(states: Tensor) -> Tensor:
    """[B, T, H] → [B, T, 2·H]: the step before, which starts at zero, and then the step itself."""
    return torch.cat([F.pad(states, (0, 0, 1, -1)), states], dim=2)


class GatedMemory(nn.Module):
    """u_t = σ(MLP_1[q_t; u]) ⊙ u + σ(MLP_2[q_t; u]) ⊙ tanh(MLP_u q_t), with u = u_{t−1}.

    `inner` holds the hidden widths of MLP_u, MLP_1 and MLP_2.
    """

    def __init__(self, width: int, memory: int, inner: Sequence[int], dropout: float) -> None:
        super().__init__()
        self.proposal = mlp(width, inner[0], memory, dropout)
        # The first layers of both gates, split so that only the memory's share is in the loop.
        self.from_input = nn.Linear(width, inner[1] + inner[2])
        self.from_memory = nn.Linear(memory, inner[1] + inner[2], bias=False)
        self.retain, self.update = nn.Linear(inner[1], memory), nn.Linear(inner[2], memory)
        self.dropout = Dropout(dropout)

    def forward(self, inputs: Tensor) -> Tensor:
        """q [B, T, width] → u [B, T, memory]"""
        proposals, shares = self.proposal(inputs).tanh(), self.from_input(inputs)
        memory_weight = self.from_memory.weight.T
        sizes = [self.retain.in_features, self.update.in_features]

        def step(state: tuple[Tensor, ...], now: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
            (memory,), (proposal, share, kept) = state, now
            first, second = (torch.addmm(share, memory, memory_weight).relu() * kept).split(
                sizes, dim=1
            )
            retained = self.retain(first).sigmoid() * memory
            return (torch.addcmul(retained, self.update(second).sigmoid(), proposal),)

        kept = self.dropout(torch.ones_like(shares))
        empty = torch.zeros_like(proposals[:, 0], dtype=memory_weight.dtype)
        return scan(step, (empty,), (proposals, shares, kept))[0]
