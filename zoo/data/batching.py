"""Batches by index from resident tensors, with no Python for each sample."""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.data.modality import Modality
from zoo.stream import Stream
from zoo.target import Array


class Batch(NamedTuple):
    """The arguments of `Model.forward`."""

    streams: dict[str, Stream]
    aligned_steps: int


def _share(array: Array) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array if len(array) else np.zeros((1, array.shape[1]), array.dtype))


class Batcher:
    """Holds the steps on the device if they fit in half of its free memory, else where they are."""

    def __init__(
        self, modalities: Mapping[str, Modality], anchor: str, device: torch.device
    ) -> None:
        self.modalities, self.device = modalities, device
        size = sum(modality.values.nbytes for modality in modalities.values())
        fits = device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] / 2
        self.home = device if fits else torch.device("cpu")
        self.values = {name: _share(m.values).to(self.home) for name, m in modalities.items()}
        lengths = np.stack([modality.lengths for modality in modalities.values()])
        anchored = modalities[anchor].lengths
        self.aligned_lengths = np.where(anchored > 0, anchored, lengths.max(axis=0))
        self.costs = lengths.sum(axis=0)

    def take(self, rows: Array) -> Batch:
        """The given rows, each modality padded to its longest sample among them."""
        streams = {}
        for name, modality in self.modalities.items():
            lengths, values = modality.lengths[rows], self.values[name]
            steps = np.arange(max(1, lengths.max()))
            # Padding reads the first stored step, and is then set to zero.
            real = steps < lengths[:, None]
            index = torch.from_numpy((modality.starts[rows, None] + steps) * real).to(self.home)
            padded = values.index_select(0, index.flatten())
            padded.index_fill_(0, torch.from_numpy(np.flatnonzero(~real)).to(self.home), 0)
            streams[name] = Stream(
                padded.unflatten(0, real.shape).to(self.device),
                torch.from_numpy(lengths).to(self.device),
            )
        return Batch(streams, max(1, int(self.aligned_lengths[rows].max())))

    def by_length(self, rows: Array, size: int) -> list[Array]:
        """Cut rows into batches of similar length."""
        rows = rows[np.argsort(self.costs[rows], kind="stable")]
        return np.split(rows, range(size, len(rows), size))

    def shuffled(self, rows: Array, size: int, group: int, rng: np.random.Generator) -> list[Array]:
        """One epoch's batches, in random order. Each `group` of them is sorted by length."""
        pools = np.split(rng.permutation(rows), range(size * group, len(rows), size * group))
        batches = [batch for pool in pools for batch in self.by_length(pool, size)]
        return [batches[number] for number in rng.permutation(len(batches))]
