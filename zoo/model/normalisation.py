"""Standardising features by the statistics of the training split."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.data.categories import indicator_columns
from zoo.data.modality import Modality
from zoo.data.ranges import LARGEST, Ranges, moments
from zoo.interfaces import Stream
from zoo.io.arrays import Array

_BOUNDS = {"low": -LARGEST, "high": LARGEST, "floor": -LARGEST, "ceiling": LARGEST}


class Normaliser(nn.Module):
    """Its bounds are those of `Ranges`."""

    mean: Tensor
    scale: Tensor
    low: Tensor
    high: Tensor
    floor: Tensor
    ceiling: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        for name, value in {"mean": 0.0, "scale": 1.0, **_BOUNDS}.items():
            self.register_buffer(name, torch.full((width,), value))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *more: Any) -> None:
        for name, value in _BOUNDS.items():  # format 1 has no bounds
            state_dict.setdefault(prefix + name, torch.full_like(self.mean, value))
        super()._load_from_state_dict(state_dict, prefix, *more)

    @property
    def ranges(self) -> Ranges:
        return Ranges(*(self.get_buffer(name).numpy(force=True) for name in _BOUNDS))

    def fit(self, modality: Modality, rows: Array, bounded: bool = True) -> None:
        ranges = Ranges.of(modality, rows) if bounded else Ranges.unbounded(modality.width)
        mean, deviation = moments(modality, rows, ranges)
        found = {"mean": mean, "scale": np.where(deviation > 1e-37, deviation, 1), **vars(ranges)}
        # Scaling would make a rare category loud.
        plain = indicator_columns(modality)
        for name, value in {"mean": 0.0, "scale": 1.0, **_BOUNDS}.items():
            found[name] = np.where(plain, value, found[name])
        for name, values in found.items():
            self.get_buffer(name).copy_(torch.from_numpy(values))

    def forward(self, stream: Stream) -> Stream:
        """[B, T, D] → [B, T, D]. Padding and missing values become 0, the training mean."""
        limited = stream.values.clamp(self.floor, self.ceiling)
        standard = limited.clamp(self.low, self.high).sub_(self.mean).div_(self.scale)
        # In place and as floats, since a CPU is several times slower with a boolean mask.
        measured = limited.detach().clone() if limited.requires_grad else limited
        measured.eq_(stream.values).mul_(stream.mask())
        return Stream(standard.mul_(measured).nan_to_num_(0.0, 0.0, 0.0), stream.lengths)

    def looks_foreign(self, modality: Modality) -> bool:
        """Whether most columns lie far from training, as another extractor's features do."""
        rows = np.flatnonzero(modality.lengths)
        rows = rows[:: max(1, len(rows) // 200)]
        mean, deviation = moments(modality, rows)
        scale = self.scale.cpu().numpy()
        distance = np.hypot(mean - self.mean.cpu().numpy(), deviation) / scale
        shrunk = len(rows) >= 30 and ((deviation > 0) & (deviation < 0.05 * scale)).mean() > 0.5
        return bool(len(rows) and ((distance > 4).mean() > 0.3 or shrunk))
