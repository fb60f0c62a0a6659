"""Complex states, stored as their real half and then their imaginary half."""

from collections.abc import Sequence

import torch
from torch import Tensor


def complex_outer_product(factors: Sequence[Tensor]) -> Tensor:
    """As `outer_product`, for complex vectors stored as their real half, then their imaginary."""
    product = factors[0]
    for factor in factors[1:]:
        # (a + ib)(c + id): the real part is [a, b]·[c, −d], and the imaginary one [a, b]·[d, c].
        real, imaginary = factor.chunk(2, dim=1)
        right = torch.stack([real, -imaginary, imaginary, real], dim=1).unflatten(1, (2, 2))
        product = (product.unflatten(1, (2, -1)).transpose(1, 2).unsqueeze(1) @ right).flatten(1)
    return product


def born_probabilities(states: Tensor, observables: Tensor) -> Tensor:
    """|⟨unit(o_k)|ψ⟩|² for complex ψ [..., 2·D] and o [K, 2·D], real halves first → [..., K]"""
    real, imaginary = states.chunk(2, dim=-1)
    # Re⟨o|ψ⟩ is the dot product of o with ψ, and Im⟨o|ψ⟩ that with −iψ.
    overlaps = torch.stack([states, torch.cat([imaginary, -real], dim=-1)]) @ observables.T
    return overlaps.square().sum(dim=0) / observables.square().sum(dim=1)


def polar(modulus: Tensor, phase: Tensor) -> Tensor:
    """[..., D] twice → [..., 2·D], the real half first."""
    return torch.cat([modulus * phase.cos(), modulus * phase.sin()], dim=-1)


def or_ground_state(state: Tensor, present: Tensor) -> Tensor:
    """[..., D], with (1, 0, ..., 0) where not `present`, so a product keeps its other factors."""
    return torch.where(present, state, torch.arange(state.shape[-1], device=state.device) == 0)
