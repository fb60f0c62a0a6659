"""Operations on vectors that the tensor fusions share."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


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
    return vector * torch.rsqrt(vector.square().sum(dim=-1, keepdim=True) + eps)
