"""The scale on which numbers are learned."""

import numpy as np
import torch
from torch import Tensor

from zoo.data import Array
from zoo_plugins.fusions.classical.stored import Stored

_SKEWED, _WILD = 0.5, 30


def _skew(values: Array) -> Array:
    centred = values - values.mean(axis=0)
    return np.asarray(((centred / centred.std(axis=0).clip(min=1e-30)) ** 3).mean(axis=0))


def _shifts(labels: Array) -> Array:
    """What keeps the logarithm of each column finite, and a zero near the small values."""
    return np.array(
        [0 if y.min() > 0 or y.max() <= 0 else np.quantile(y[y > 0], 0.1) for y in labels.T]
    )


def skewed(labels: Array) -> Array:
    """[N, K] → [K], true for the columns that are never negative, and more even as logarithms."""
    labels = labels.astype(np.float64)
    usable = (labels.min(axis=0) >= 0) & (labels.max(axis=0) > 0)
    logarithms = np.log(np.where(usable, labels + _shifts(labels), 1))
    return np.asarray(usable & (_skew(labels) > np.abs(_skew(logarithms)).clip(min=_SKEWED)))


class Units(Stored):
    """Each column is learned less its median and over its spread, perhaps as a logarithm."""

    logged: Tensor
    shift: Tensor
    centre: Tensor
    spread: Tensor
    ceiling: Tensor

    def __init__(self, columns: int) -> None:
        super().__init__()
        for name in ("logged", "shift", "centre", "ceiling"):
            self.register_buffer(name, torch.zeros(columns))
        self.register_buffer("spread", torch.ones(columns))

    def fit(self, labels: Array, log: bool) -> Array:
        """Labels [N, K] → what is to be learned, with absurd values drawn in."""
        values, logged, shift = labels.astype(np.float64), skewed(labels) & log, _shifts(labels)
        values[:, logged] = np.log(values[:, logged] + shift[logged])
        centre = np.median(values, axis=0)
        typical = np.quantile(np.abs(values - centre), 0.9, axis=0, method="lower")
        reach = np.where(typical > 0, _WILD * typical, np.inf)
        offsets = (values - centre).clip(-reach, reach)
        spread = np.abs(offsets).mean(axis=0)
        ceiling = np.where(logged, values.max(axis=0) + 1, 0)
        self.store(logged=logged, shift=shift, centre=centre, spread=spread, ceiling=ceiling)
        return np.asarray(offsets / np.where(spread > 0, spread, 1), np.float32)

    def forward(self, learned: Tensor) -> Tensor:
        """[B, K] → [B, K] in the labels' units"""
        values = self.centre + learned * self.spread
        return torch.where(self.logged > 0, values.minimum(self.ceiling).exp() - self.shift, values)

    def restored(self, learned: Array) -> Array:
        values: Tensor = self(torch.as_tensor(learned).to(self.centre))
        return values.cpu().numpy()
