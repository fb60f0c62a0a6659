"""Batches whose rows bring along their neighbours in the conversation."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from zoo.config import TurnsConfig
from zoo.data.turns import NO_ROW, Turns
from zoo.interfaces import Stream
from zoo.io.arrays import Array
from zoo.model.batching import Batch, Batcher, Shape
from zoo.model.context import UNKNOWN_SPEAKER, Windows

_SMALLEST_PASS = 16


@dataclass(frozen=True, eq=False)
class Neighbours:
    """The rows that a batch lacks, in `passes`. `windows` count the batch's rows, then these."""

    batcher: Batcher
    passes: list[Array]
    windows: Windows

    def __iter__(self) -> Iterator[Batch]:
        return map(self.batcher.take, self.passes)


class Accompanied(dict[str, Stream]):
    """A batch's streams, which know their `neighbours`."""

    def __init__(self, streams: Mapping[str, Stream], neighbours: Neighbours) -> None:
        super().__init__(streams)
        self.neighbours = neighbours


class TurnBatcher(Batcher):
    """A `plain` batcher whose batches are stretches of conversations, and so need few neighbours.
    The work for a row is bounded by `config`, however long its conversation is."""

    def __init__(self, plain: Batcher, turns: Turns, config: TurnsConfig) -> None:
        vars(self).update(vars(plain))
        self.plain, self.turns, self.config = plain, turns, config
        self.places = np.argsort(turns.sequence)
        known = (turns.speakers != "") & config.speakers
        numbers = np.unique(turns.speakers, return_inverse=True)[1]
        self.speakers = np.where(known, numbers, UNKNOWN_SPEAKER)

    def gather(self, rows: Tensor, shape: Shape) -> Batch:
        streams, aligned_steps = self.plain.gather(rows, shape)
        return Batch(Accompanied(streams, self._neighbours(rows.numpy(force=True))), aligned_steps)

    def _sorted(self, rows: Array, size: int) -> list[Array]:
        """In the conversations' order, which saves more than sorting by length would."""
        return np.split(rows[np.argsort(self.places[rows])], range(size, len(rows), size))

    def shuffled(self, rows: Array, size: int, group: int, rng: np.random.Generator) -> list[Array]:
        """The conversations end to end in random order, cut into batches from a random start."""
        lots = rng.permutation(self.turns.numbers.max() + 1)[self.turns.numbers[rows]]
        rows = np.roll(rows[np.lexsort((self.places[rows], lots))], rng.integers(size))
        batches = np.split(rows, range(size, len(rows), size))
        return [batches[number] for number in rng.permutation(len(batches))]

    def _neighbours(self, rows: Array) -> Neighbours:
        earlier = self.turns.earlier(self.config.earlier, rows)
        around = np.hstack([earlier, rows[:, None], self.turns.later(self.config.later or 0, rows)])
        places = (earlier != NO_ROW).sum(axis=1)
        around = np.take_along_axis(around, np.argsort(around == NO_ROW, 1, kind="stable"), 1)
        around, owners = np.unique(around, axis=0, return_inverse=True)
        lengths = (around != NO_ROW).sum(axis=1)
        around = np.where(around == NO_ROW, around[:, :1], around)[:, : lengths.max()]

        others = np.setdiff1d(around, rows)
        passes = self.plain.by_length(others, max(len(rows), _SMALLEST_PASS)) if len(others) else []
        fused = np.concatenate([rows, *passes])
        order = np.argsort(fused)
        steps = order[np.searchsorted(fused, around, sorter=order)]
        arrays = steps, lengths, self.speakers[around], owners.ravel(), places
        windows = Windows(*(torch.from_numpy(array).to(self.device) for array in arrays))
        return Neighbours(self.plain, passes, windows)
