"""Standardising features by the statistics of the training split."""

import numpy as np
import torch
from torch import Tensor, nn

from zoo.data.modality import Modality
from zoo.stream import Stream
from zoo.target import Array


def moments(modality: Modality, rows: Array) -> tuple[Array, Array]:
    """Each column's mean and standard deviation over the real, finite steps, in float64.
    The deviation of a constant column is exactly 0."""
    count, mean, squares = np.zeros((3, modality.width))
    for block in modality.blocks(rows):
        finite = np.isfinite(block)
        values, added = np.where(finite, block, 0).astype(np.float64), finite.sum(axis=0)
        block_mean = values.sum(axis=0) / np.maximum(added, 1)
        shift, share = block_mean - mean, added / np.maximum(count + added, 1)
        values -= block_mean
        values *= finite
        squares += np.einsum("td,td->d", values, values) + shift**2 * count * share
        mean, count = mean + shift * share, count + added
    return mean, np.sqrt(squares / np.maximum(count, 1))


class Normaliser(nn.Module):
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))

    def fit(self, modality: Modality, rows: Array) -> None:
        mean, deviation = moments(modality, rows)
        self.mean.copy_(torch.from_numpy(mean))
        self.scale.copy_(torch.from_numpy(np.where(deviation > 1e-37, deviation, 1)))

    def forward(self, stream: Stream) -> Stream:
        """[B, T, D] → [B, T, D]. Padding and non-finite values become 0, the training mean."""
        standard = (stream.values - self.mean) * (stream.mask() / self.scale)
        return Stream(standard.nan_to_num(0.0, 0.0, 0.0), stream.lengths)

    def looks_foreign(self, modality: Modality) -> bool:
        """Whether most columns lie far from training, as another extractor's features do."""
        rows = np.flatnonzero(modality.lengths)
        rows = rows[:: max(1, len(rows) // 200)]
        mean, deviation = moments(modality, rows)
        scale = self.scale.cpu().numpy()
        distance = np.hypot(mean - self.mean.cpu().numpy(), deviation) / scale
        shrunk = len(rows) >= 30 and ((deviation > 0) & (deviation < 0.05 * scale)).mean() > 0.5
        return bool(len(rows) and ((distance > 4).mean() > 0.3 or shrunk))
