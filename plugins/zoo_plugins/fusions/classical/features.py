"""From streams to one row of features for each sample."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.data import Array
from zoo.errors import ZooError
from zoo.interfaces import Stream, Streams
from zoo.nn import pool
from zoo_plugins.encoders.words import IDS
from zoo_plugins.fusions.classical.stored import Stored

MAX_NGRAMS = 50_000
# The inputs are standardised, so a column that varies less than this holds only rounding.
_CONSTANT = 1e-5
_BATCHES_UNMERGED = 256


def statistics(stream: Stream) -> Tensor:
    """[B, T, D] → [B, 4 D]: the mean, deviation, minimum and maximum of the real steps"""
    values, lengths = stream
    mean = pool(stream, "mean")
    variance = pool(Stream((values - mean[:, None]).square(), lengths), "mean")
    lowest = -pool(Stream(-values, lengths), "max")
    return torch.cat([mean, variance.sqrt(), lowest, pool(stream, "max")], dim=1)


class Pooled(Stored):
    """A sequence's `statistics`, standardised, or a vector as it is. Constant columns are zero."""

    centre: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.begin()

    def begin(self) -> None:
        self._count, self._longest = 0, 0
        self._sums: Any = 0.0

    def observe(self, stream: Stream) -> None:
        steps = stream.values.shape[1]
        values = statistics(stream) if steps > 1 else stream.values[:, 0]
        values = values[stream.lengths > 0].cpu().double()
        sums = torch.stack([values.sum(dim=0), values.square().sum(dim=0)])
        self._sums += sums if steps > 1 else torch.cat([sums, 0 * sums, sums, sums], dim=1)
        self._count += len(values)
        self._longest = max(self._longest, int(stream.lengths.max()))

    def settle(self) -> None:
        is_sequence = self._longest > 1
        sums = self._sums if is_sequence else self._sums[:, : self.width]
        mean, square = sums / max(1, self._count)
        deviation = (square - mean.square()).clamp(min=0).sqrt()
        scale = torch.where(deviation > _CONSTANT, 1 / deviation if is_sequence else 1.0, 0)
        self.store(centre=mean, scale=scale)

    def forward(self, stream: Stream) -> Tensor:
        """[B, T, D] → [B, 4 D], or [B, D] for vectors; zeros where absent"""
        values = pool(stream, "mean") if len(self.scale) == self.width else statistics(stream)
        return (values - self.centre) * self.scale * stream.present()


class Bag(NamedTuple):
    """Sparse rows: `columns` [B, S] and their `weights` [B, S], which are 0 in unused places."""

    columns: Tensor
    weights: Tensor

    def times(self, matrix: Tensor) -> Tensor:
        """[columns, K] → [B, K]"""
        return F.embedding_bag(self.columns, matrix, per_sample_weights=self.weights, mode="sum")


def _ngrams(stream: Stream) -> Tensor:
    """[B, T, 1] → [B, 2 T - 1]: a key for each word and pair of words, ascending; -1 for padding"""
    words = torch.where(stream.mask(), (stream.values * IDS).long(), -1)[:, :, 0]
    pairs = torch.where(words[:, 1:] < 0, -1, (words[:, :-1] + 1) * IDS + words[:, 1:])
    return torch.cat([words, pairs], dim=1).sort(dim=1).values


def _first_of_each(keys: Tensor) -> Tensor:
    return keys != F.pad(keys, (1, -1), value=-1)


class NGrams(Stored):
    """TF-IDF of the commonest words and pairs of words that two training rows have. Counts are
    damped by their logarithm, and each row has length 1."""

    vocabulary: Tensor
    rarity: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("vocabulary", torch.zeros(1, dtype=torch.int64))
        self.register_buffer("rarity", torch.zeros(1))
        self.begin()

    def begin(self) -> None:
        self._count = 0
        self._found: list[tuple[Array, Array]] = []

    def _merged(self) -> tuple[Array, Array]:
        keys, counts = map(np.concatenate, zip(*self._found, strict=True))
        keys, numbers = np.unique(keys, return_inverse=True)
        return keys, np.bincount(numbers, counts)

    def observe(self, stream: Stream) -> None:
        keys = _ngrams(stream)
        self._found.append(np.unique(keys[_first_of_each(keys)].cpu().numpy(), return_counts=True))
        self._count += len(keys)
        if len(self._found) > _BATCHES_UNMERGED:
            self._found = [self._merged()]

    def settle(self) -> None:
        keys, rows = self._merged()
        kept = np.sort(np.argsort(-rows, kind="stable")[: min(MAX_NGRAMS, (rows > 1).sum())])
        if len(kept):
            rarity = np.log((1 + self._count) / (1 + rows[kept])) + 1
            self.store(vocabulary=keys[kept], rarity=rarity)
        self.begin()

    def forward(self, stream: Stream) -> Bag:
        """[B, T, 1] from `Words` → B sparse rows"""
        if torch.compiler.is_exporting():
            raise ZooError("ONNX cannot look up word n-grams. Serve the model with zoo.load.")
        keys = _ngrams(stream)
        counts = torch.searchsorted(keys, keys, right=True) - torch.searchsorted(keys, keys)
        columns = torch.searchsorted(self.vocabulary, keys).clamp(max=len(self.vocabulary) - 1)
        used = _first_of_each(keys) & (self.vocabulary[columns] == keys)
        return Bag(columns, F.normalize((1 + counts.log()) * self.rarity[columns] * used, dim=1))


@dataclass(frozen=True)
class Design:
    """The features of N rows: `dense` [N, F], and a sparse matrix [N, V] for each text.
    `widths` cuts `dense` into its modalities, which are followed by the marks of presence."""

    dense: Array
    widths: list[int]
    texts: list[Any]

    def __getitem__(self, kept: Array) -> "Design":
        if kept.all():
            return self
        return Design(self.dense[kept], self.widths, [text[kept] for text in self.texts])

    @property
    def blocks(self) -> list[Array]:
        """The numbers of each modality's dense columns, and then of the marks."""
        return np.split(np.arange(self.dense.shape[1]), np.cumsum(self.widths, dtype=int))


class Features(Stored):
    presence: Tensor
    """Each modality's share of the training rows."""

    def __init__(self, widths: Mapping[str, int], texts: Collection[str]) -> None:
        super().__init__()
        self.pooled = {name: Pooled(width) for name, width in widths.items() if name not in texts}
        self.ngrams = {name: NGrams() for name in widths if name in texts}
        self.each: dict[str, Pooled | NGrams] = {**self.pooled, **self.ngrams}
        self.modalities = nn.ModuleList(self.each.values())
        self.register_buffer("presence", torch.ones(len(widths)))

    @property
    def width(self) -> int:
        return sum(len(own.scale) for own in self.pooled.values()) + len(self.each)

    @property
    def sparse_width(self) -> int:
        return sum(len(own.vocabulary) for own in self.ngrams.values())

    def _present(self, streams: Streams) -> Tensor:
        return torch.cat([streams[name].present() for name in self.each], dim=1).float()

    def fit(self, batches: Iterable[Streams]) -> None:
        present = []
        for own in self.each.values():
            own.begin()
        for streams in batches:
            present.append(self._present(streams))
            for name, own in self.each.items():
                own.observe(streams[name])
        for own in self.each.values():
            own.settle()
        self.store(presence=torch.cat(present).double().mean(dim=0))

    def forward(self, streams: Streams) -> tuple[Tensor, list[Bag]]:
        """{name: [B, T, D]} → [B, width], and each text's sparse rows"""
        marks = (self._present(streams) - self.presence) * (self.presence % 1 > 0)
        dense = [own(streams[name]) for name, own in self.pooled.items()]
        bags = [own(streams[name]) for name, own in self.ngrams.items()]
        return torch.cat([*dense, marks], dim=1), bags

    def joined(self, bags: list[Bag]) -> Bag | None:
        """The texts' rows side by side."""
        starts = np.cumsum([0] + [len(own.vocabulary) for own in self.ngrams.values()]).tolist()
        moved = [(bag.columns + at, bag.weights) for bag, at in zip(bags, starts, strict=False)]
        return Bag(*(torch.cat(own, dim=1) for own in zip(*moved, strict=True))) if bags else None

    def design(self, batches: Iterable[Streams], kept: Array) -> Design:
        """Of the rows where `kept` is true."""
        from scipy import sparse

        dense, seen, filled = np.empty((kept.sum(), self.width), np.float32), 0, 0
        pieces: list[list[Any]] = [[] for _ in self.ngrams]
        for streams in batches:
            values, bags = self(streams)
            rows = np.flatnonzero(kept[seen : seen + len(values)])
            dense[filled : filled + len(rows)] = values.cpu().numpy()[rows]
            seen, filled = seen + len(values), filled + len(rows)
            for own, bag, ngrams in zip(pieces, bags, self.ngrams.values(), strict=True):
                columns, weights = (part.cpu().numpy()[rows] for part in bag)
                used, shape = weights.nonzero(), (len(rows), len(ngrams.vocabulary))
                own.append(sparse.csr_matrix((weights[used], (used[0], columns[used])), shape))
        widths = [len(own.scale) for own in self.pooled.values()]
        return Design(dense, widths, [sparse.vstack(own, "csr") for own in pieces])
