"""Dropout that draws its random numbers cheaply on a CPU."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Below this many values, torch's single call is quicker than our several.
_SMALL = 2048


class Dropout(nn.Module):
    """As `nn.Dropout`. On a CPU, where drawing dominates, one 64-bit draw decides four values,
    so the rate is rounded to a multiple of 1/65,536."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def extra_repr(self) -> str:
        return str(self.rate)

    def forward(self, values: Tensor) -> Tensor:
        """[...] → [...]"""
        if not (self.training and self.rate):
            return values
        count = values.numel()
        if not values.is_cpu or count < _SMALL:
            return F.dropout(values, self.rate)
        dropped = min(round(self.rate * 2**16), 2**16 - 1)
        bits = torch.empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        mask = bits.view(torch.int16)[:count].view(values.shape).ge_(dropped - 2**15)
        return values * mask.to(values.dtype).mul_(2**16 / (2**16 - dropped))
