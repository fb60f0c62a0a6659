"""Dropout that draws its random numbers cheaply on a CPU."""

from collections.abc import Sequence
from math import prod

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.options import InputRate

# Below this many values, torch's single call is quicker than our several.
_SMALL = 2048


def cheap_mask(shape: Sequence[int], rate: float) -> tuple[Tensor, float]:
    """Bytes of one and zero, and the factor that restores the mean. One 64-bit draw decides
    eight values, so the rate is rounded to a multiple of 1/256."""
    count, dropped = prod(shape), min(max(1, round(rate * 256)), 255)
    bits = torch.empty((count + 7) // 8, dtype=torch.int64).random_(-(2**63), None)
    mask = bits.view(torch.int8)[:count].view(shape).ge_(dropped - 128)
    return mask, 256 / (256 - dropped)


def dropout(values: Tensor, rate: float) -> Tensor:
    """As in training. On a CPU, drawing takes most of the time."""
    if not values.is_cpu or values.numel() < _SMALL:
        return F.dropout(values, rate)
    mask, factor = cheap_mask(values.shape, rate)
    return values * mask.to(values.dtype).mul_(factor)


class Dropout(nn.Module):
    """As `nn.Dropout`. The rate `auto` is for input features: 1/160 for each, and at most 0.45.
    Wide inputs are redundant and easily overfitted, while a narrow one has none to spare.
    A feature is then dropped at all of a sample's steps, or their mean would restore it."""

    def __init__(self, rate: InputRate) -> None:
        super().__init__()
        self.rate = rate

    def extra_repr(self) -> str:
        return str(self.rate)

    def forward(self, values: Tensor) -> Tensor:
        """[..., D] → [..., D]"""
        if not (self.training and self.rate):
            return values
        if self.rate != "auto":
            return dropout(values, self.rate)
        one_step = values[:, :1] if values.dim() == 3 else values
        return values * dropout(torch.ones_like(one_step), min(0.45, values.shape[-1] / 160))
