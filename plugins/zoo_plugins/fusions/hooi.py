"""Higher-order orthogonal iteration on a stack of rank-one tensors, none of which is built.

Sample s is z_1s ⊗ ... ⊗ z_Ns. `samples[m]` [S, I_m] holds the z_ms, and `factors[m]` [I_m, J_m]
has orthonormal columns. The sample mode is left uncompressed.
"""

from collections.abc import Sequence
from math import prod

import torch
from torch import Tensor


def _energy(vectors: Tensor) -> Tensor:
    return vectors.square().sum(dim=1)


def _total(energies: Sequence[Tensor]) -> Tensor:
    return torch.stack(list(energies)).prod(dim=0).sum()


def _leading(samples: Tensor, other_energies: Sequence[Tensor], rank: int) -> Tensor:
    """The top left singular vectors of one mode's unfolding, from its Gram matrix."""
    weights = torch.stack(list(other_energies)).prod(dim=0)
    eigenvectors: Tensor = torch.linalg.eigh((samples * weights[:, None]).T @ samples)[1]
    return eigenvectors[:, -rank:].flip(1)


def hooi(
    samples: Sequence[Tensor], ranks: Sequence[int], sweeps: int = 10, tolerance: float = 1e-8
) -> list[Tensor]:
    """Start from the HOSVD, then sweep until the core's norm changes by less than a share
    `tolerance` of itself. Returns float64 factors."""
    samples = [z.double() for z in samples]
    energies = [_energy(z) for z in samples]
    factors = [
        _leading(z, energies[:m] + energies[m + 1 :], ranks[m]) for m, z in enumerate(samples)
    ]
    energies = [_energy(z @ factor) for z, factor in zip(samples, factors, strict=True)]
    for _ in range(sweeps):
        before = _total(energies).sqrt()
        for m, z in enumerate(samples):
            factors[m] = _leading(z, energies[:m] + energies[m + 1 :], ranks[m])
            energies[m] = _energy(z @ factors[m])
        if (_total(energies).sqrt() - before).abs() < tolerance * before:
            break
    return factors


def error_rate(samples: Sequence[Tensor], factors: Sequence[Tensor]) -> float:
    """δ: the relative Frobenius error of the tensor after projecting it and mapping it back."""
    kept = _total([_energy(z.double() @ u.double()) for z, u in zip(samples, factors, strict=True)])
    return float((1 - kept / _total([_energy(z.double()) for z in samples])).clamp(min=0).sqrt())


def reduction_ratio(count: int, factors: Sequence[Tensor]) -> float:
    """ξ: the size of the core and the factors over that of the dense tensor of `count` samples."""
    core = count * prod(factor.shape[1] for factor in factors)
    dense = count * prod(factor.shape[0] for factor in factors)
    return (core + sum(factor.numel() for factor in factors)) / dense


def rotate_onto(factor: Tensor, previous: Tensor) -> Tensor:
    """The basis of `factor`'s subspace that is closest to `previous` (orthogonal Procrustes)."""
    left, _, right = torch.linalg.svd(factor.T @ previous.to(factor))
    rotation: Tensor = left @ right
    return factor @ rotation


def ranks_for_error(samples: Sequence[Tensor], error: float) -> tuple[list[int], list[Tensor]]:
    """From full rank, keep lowering the rank whose weakest direction holds the least energy, and
    refit, for as long as δ stays within `error`. Returns the ranks and their factors."""
    samples = [z.double() for z in samples]
    ranks = [z.shape[1] for z in samples]
    factors = hooi(samples, ranks, sweeps=0)
    while error > 0 and max(ranks) > 1:
        projected = [z @ factor for z, factor in zip(samples, factors, strict=True)]
        energies = [_energy(z) for z in projected]
        losses = {
            m: float(_total([z[:, -1].square(), *energies[:m], *energies[m + 1 :]]))
            for m, z in enumerate(projected)
            if ranks[m] > 1
        }
        lower = [rank - (m == min(losses, key=losses.__getitem__)) for m, rank in enumerate(ranks)]
        refitted = hooi(samples, lower, tolerance=1e-6)
        if error_rate(samples, refitted) > error:
            break
        ranks, factors = lower, refitted
    return ranks, factors
