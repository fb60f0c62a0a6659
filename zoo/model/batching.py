"""Batches by index from resident tensors, with no Python for each sample."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from zoo.data.modality import Modality
from zoo.interfaces import Stream
from zoo.io.arrays import Array

Shape = tuple[int, ...]
"""The padded length of each modality, and then of their alignment."""

# A batch may be padded to this many times its real steps, but within these bounds.
_USUAL_PADDING = 4.0, (2**15, 2**18)
# A CPU pays for each padded step, and its inference is free to choose its batches.
_LITTLE_PADDING = 1.4, (2**13, 2**18)

# Runs that share a GPU share its copy of the data.
_resident: WeakKeyDictionary[Modality, dict[torch.device, Tensor]] = WeakKeyDictionary()


class Batch(NamedTuple):
    """The arguments of `Model.forward`."""

    streams: dict[str, Stream]
    aligned_steps: int


def _share(array: Array) -> Tensor:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array if len(array) else np.zeros((1, array.shape[1]), array.dtype))


def bucket(steps: int) -> int:
    """The next of 8, 12, 16, 24, 32, 48, ..., so that a few shapes serve all batches."""
    power = max(8, 1 << (steps - 1).bit_length())
    return power * 3 // 4 if 8 < steps <= power * 3 // 4 else power


class Batcher:
    """Holds the steps on the device if they fit in half of its free memory, else where they are."""

    def __init__(
        self, modalities: Mapping[str, Modality], anchor: str, device: torch.device
    ) -> None:
        self.device, self.home = device, torch.device("cpu")
        copies = {name: _resident.setdefault(m, {}) for name, m in modalities.items()}
        size = sum(m.values.nbytes for name, m in modalities.items() if device not in copies[name])
        if device.type == "cuda" and size < torch.cuda.mem_get_info(device)[0] / 2:
            self.home = device
        for name, modality in modalities.items():
            if self.home not in copies[name]:
                copies[name][self.home] = _share(modality.values).to(self.home)
        self.values = {name: copies[name][self.home] for name in modalities}
        lengths = np.stack([modality.lengths for modality in modalities.values()])
        starts = np.stack([modality.starts for modality in modalities.values()])
        self.spans = torch.from_numpy(np.stack([starts, lengths])).to(self.home)
        anchored = modalities[anchor].lengths
        self.needs = np.vstack(
            [lengths, np.where(anchored > 0, anchored, lengths.max(axis=0))]
        ).clip(min=1)
        self.costs = lengths.sum(axis=0)

    @cached_property
    def _buckets(self) -> tuple[Array, list[Shape]]:
        """Each row's bucket, by its longest modality, and the shape that holds all rows up to each.
        A bucket for each modality would multiply the shapes."""
        longest, places = np.unique(self.needs.max(axis=0), return_inverse=True)
        numbers = np.unique(list(map(bucket, longest.tolist())), return_inverse=True)[1][places]
        shapes = [self.needs[:, numbers <= n].max(axis=1) for n in range(numbers.max() + 1)]
        return numbers, [tuple(shape.tolist()) for shape in shapes]

    def shape(self, rows: Array, bucketed: bool = False) -> Shape:
        """The least that holds these rows; or one of a few shapes, which serve all batches."""
        if not bucketed:
            return tuple(self.needs[:, rows].max(axis=1).tolist())
        numbers, shapes = self._buckets
        return shapes[int(numbers[rows].max())]

    def gather(self, rows: Tensor, shape: Shape) -> Batch:
        """Rows [B] on the `home` device, padded to `shape` with the first stored step."""
        streams, spans = {}, self.spans.index_select(2, rows).unsqueeze(3)
        for (name, values), starts, lengths, size in zip(
            self.values.items(), *spans, shape, strict=False
        ):
            steps = torch.arange(size, device=self.home)
            padded = values.index_select(0, ((starts + steps) * (steps < lengths)).flatten())
            streams[name] = Stream(
                padded.unflatten(0, (-1, size)).to(self.device), lengths[:, 0].to(self.device)
            )
        return Batch(streams, shape[-1])

    def take(self, rows: Array) -> Batch:
        """The given rows, each modality padded to its longest sample among them."""
        return self.gather(torch.from_numpy(rows).to(self.home), self.shape(rows))

    def upload(self, batches: list[Array]) -> tuple[Tensor, ...]:
        """Move many batches' row numbers in one transfer."""
        joined = torch.from_numpy(np.concatenate(batches))
        if self.home.type == "cuda":  # from pinned memory, the host does not wait for the device
            joined = joined.pin_memory().to(self.home, non_blocking=True)
        return tuple(joined.split(list(map(len, batches))))

    def pieces(self, rows: Array, start: int = 0, tight: bool = False) -> list[slice]:
        """Stretches of a batch, each within the budget of padded steps. So a very long sample
        costs only itself. An ordinary batch is one piece."""
        costs, count = self.costs[rows], len(rows)
        times, bounds = _LITTLE_PADDING if tight else _USUAL_PADDING
        budget = np.clip(times * costs.sum(), *bounds)
        if count < 2 or count * costs.max() <= budget:
            return [slice(start, start + count)]
        cuts = np.arange(1, count)
        before, after = np.maximum.accumulate(costs), np.maximum.accumulate(costs[::-1])[::-1]
        padded = cuts * before[:-1] + (count - cuts) * after[1:]
        cut = int(cuts[np.lexsort((np.abs(2 * cuts - count), padded))[0]])
        return self.pieces(rows[:cut], start, tight) + self.pieces(rows[cut:], start + cut, tight)

    def in_pieces(self, batches: list[Array], tight: bool = False) -> list[Array]:
        return [rows[piece] for rows in batches for piece in self.pieces(rows, tight=tight)]

    def by_length(self, rows: Array, size: int) -> list[Array]:
        """Cut rows into batches of similar length, each of one piece."""
        return self.in_pieces(self._sorted(rows, size), tight=self.device.type == "cpu")

    def shuffled(self, rows: Array, size: int, group: int, rng: np.random.Generator) -> list[Array]:
        """One epoch's batches, in random order. Each `group` of them is sorted by length."""
        pools = np.split(rng.permutation(rows), range(size * group, len(rows), size * group))
        batches = [batch for pool in pools for batch in self._sorted(pool, size)]
        return [batches[number] for number in rng.permutation(len(batches))]

    def _sorted(self, rows: Array, size: int) -> list[Array]:
        """The short batch gets the longest rows."""
        rows = rows[np.argsort(self.costs[rows], kind="stable")]
        return np.split(rows, range(size, len(rows), size))
