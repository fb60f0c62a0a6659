"""Operations on vectors that the tensor fusions share."""

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from zoo.nn.dropout import Dropout, cheap_mask

_CACHED_VALUES = 2**19


def with_one(vector: Tensor) -> Tensor:
    """[..., D] → [..., 1 + D]. The leading 1 keeps the lower-order terms of a product."""
    return F.pad(vector, (1, 0), value=1.0)


def outer_product(factors: Sequence[Tensor]) -> Tensor:
    """[B, D_1], ..., [B, D_N] → [B, D_1 ⋯ D_N], with the last factor's index running fastest."""
    product = factors[0]
    for factor in factors[1:]:
        product = torch.bmm(product.unsqueeze(2), factor.unsqueeze(1)).flatten(1)
    return product


def unit(vector: Tensor, eps: float = 1e-12) -> Tensor:
    """Scale the last axis to length 1. Zero stays zero, with a finite gradient."""
    return vector * torch.rsqrt(vector.square().sum(dim=-1, keepdim=True).clamp(min=eps))


class FactorProduct(nn.Module):
    """R elementwise products of one affine map for each input.

    Each factor starts near ±1, so that the product of any number of them keeps its size.
    """

    def __init__(self, widths: Sequence[int], rank: int, out_width: int) -> None:
        super().__init__()
        self.rank = rank
        self.factors = nn.ModuleList()
        for width in widths:
            factor = nn.Linear(width, rank * out_width)
            nn.init.normal_(factor.weight, std=(width * len(widths)) ** -0.5)
            factor.bias.data.bernoulli_().mul_(2).sub_(1)
            self.factors.append(factor)

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        """[B, widths[m]] each → [B, rank, out_width]"""
        mapped = [factor(z) for factor, z in zip(self.factors, inputs, strict=True)]
        product: Tensor = reduce(torch.mul, mapped)
        return torch.unflatten(product, 1, (self.rank, -1))


class _DroppedSlices(torch.autograd.Function):
    """values [K, B], weight [S, K, H] → [S, B, H], with a dropout of its own for each slice.
    For a CPU: it drops a few slices at a time, and keeps only the masks' bytes."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, weight: Tensor, rate: float) -> Tensor:
        masks, ctx.factor = cheap_mask((len(weight), *values.shape), rate)
        ctx.save_for_backward(values, weight, masks)
        ctx.size = max(torch.get_num_threads(), _CACHED_VALUES // values.numel())
        pieces = zip(masks.split(ctx.size), weight.split(ctx.size), strict=True)
        slices = [mask.to(values.dtype).mul_(values).mT @ own for mask, own in pieces]
        return torch.cat(slices).mul_(ctx.factor)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_slices: Tensor) -> tuple[Tensor, Tensor, None]:
        values, weight, masks = ctx.saved_tensors
        to_values, to_weight = torch.zeros_like(values), torch.empty_like(weight)
        arrays = masks, weight, to_slices * ctx.factor, to_weight
        for mask, own, to_slice, to_own in zip(*(a.split(ctx.size) for a in arrays), strict=True):
            kept = mask.to(values.dtype)
            to_values += (own @ to_slice.mT).mul_(kept).sum(dim=0)
            torch.bmm(kept.mul_(values), to_slice, out=to_own)
        return to_values, to_weight, None


class TensorReadout(nn.Module):
    """ReLU(Lin(ReLU(Lin(dropout(z_1 ⊗ ... ⊗ z_N))))), the network on top of a fusion tensor.

    The first layer is contracted with z_1 last. That needs the tensor only for its dropout, and
    turns one lopsided matrix product into many that fit a cache.
    """

    def __init__(self, sizes: Sequence[int], hidden: int, dropout: float) -> None:
        super().__init__()
        weight = torch.empty(sizes[0], prod(sizes[1:]), hidden)
        self.weight = nn.Parameter(weight.uniform_(-(prod(sizes) ** -0.5), prod(sizes) ** -0.5))
        self.bias = nn.Parameter(torch.zeros(hidden))
        self.dropout, self.second = Dropout(dropout), nn.Linear(hidden, hidden)

    def forward(self, factors: Sequence[Tensor]) -> Tensor:
        """[B, sizes[m]] each → [B, hidden]"""
        first, rest = factors[0], outer_product(factors[1:])
        copies, rate = rest.expand(len(self.weight), -1, -1), self.dropout.rate
        on_cpu = rest.is_cpu and not torch.is_autocast_enabled("cpu")
        if self.training and rate and on_cpu and copies.numel() > _CACHED_VALUES:
            slices = _DroppedSlices.apply(rest.T.contiguous(), self.weight, rate)  # type: ignore[no-untyped-call]
        else:
            slices = torch.bmm(self.dropout(copies), self.weight)
        hidden: Tensor = self.second(
            ((slices * first.T.unsqueeze(2)).sum(dim=0) + self.bias).relu()
        )
        return hidden.relu()
