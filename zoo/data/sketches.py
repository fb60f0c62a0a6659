"""Recognising a sample by its values, even after they have been rounded or saved again.

A sketch is a few random projections of one sample's modality. Copies have close sketches.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import numpy as np

from zoo.data.media import content_digest
from zoo.data.modality import MEDIA_KINDS, Modality
from zoo.io.arrays import Array

SIZE = 6
ROUNDING = 2e-4
"""Sketches of equal values differ by less than this."""

_SAMPLED_STEPS, _FARTHEST = 1000, 30
_FEWEST_DISTINCT, _NEIGHBOURS = 20, 8
_LOOSEST, _FALSE_MATCHES = 0.05, 1e-5
_BITS_PER_TOKEN, _BITS_PER_FILE = 6.0, 64.0


def hashes(texts: Any) -> Array:
    """[N] int64"""
    digests = (sha256(text.encode(errors="replace")).digest()[:8] for text in texts)
    return np.frombuffer(b"".join(digests), dtype="<i8")


def _scatter(numbers: Array) -> Array:
    """[N] integers → [N, SIZE] fixed pseudo-random values of variance 1"""
    salts = np.arange(1, SIZE + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed = numbers.astype(np.uint64)[:, None] + salts
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(factor)
    return np.asarray((mixed / 2.0**64 - 0.5) * 12**0.5, dtype=np.float32)


def _bits_per_step(steps: Array) -> float:
    """How unlikely two of the distinct `steps` [S, D] are to agree in all columns by chance."""
    ordered, count = np.sort(steps, axis=0).astype(np.float64), len(steps)
    gaps = np.diff(ordered, axis=0)
    places = np.arange(1, count)[:, None]
    equal_pairs = (places - np.maximum.accumulate(places * (gaps > 0))).sum(axis=0)
    levels = np.ptp(ordered, axis=0) / np.where(gaps > 0, gaps, np.inf).min(axis=0)
    odds = np.where(equal_pairs > 0, count * (count - 1) / 2 / equal_pairs.clip(min=1), levels)
    return float(np.log2(odds.clip(min=1)).sum())


@dataclass(frozen=True, eq=False)
class Ruler:
    """The units of a modality's sketches, [D] each, and how many `bits` tell samples apart in
    each of its non-zero values, tokens or letters."""

    centre: Array
    scale: Array
    bits: float

    @classmethod
    def of(cls, modality: Modality, rows: Array) -> "Ruler":
        if modality.kind == "raw_text":
            counts = np.array(list(Counter(modality.take(rows).values).values()))
            # People repeat a few short phrases. If most texts recur, they have been copied.
            bits = 0 if len(counts) < _FEWEST_DISTINCT else 8 if (counts > 1).mean() > 0.5 else 1
            return cls(np.zeros(1), np.ones(1), bits)
        if modality.kind in MEDIA_KINDS:
            # One picture for many rows, as of a product, says nothing of any one of them.
            copied = len(set(modality.take(rows).values)) >= _FEWEST_DISTINCT
            return cls(np.zeros(1), np.ones(1), _BITS_PER_FILE * copied)
        if not modality.numeric or not modality.lengths[rows].any():
            return cls(np.zeros(modality.width), np.ones(modality.width), _BITS_PER_TOKEN)
        steps = np.nan_to_num(modality.some_steps(rows, _SAMPLED_STEPS), posinf=0, neginf=0)
        steps = np.stack(list({step.tobytes(): step for step in steps}.values()))
        low, centre, high = np.quantile(steps.astype(np.float64), [0.1, 0.5, 0.9], axis=0)
        scale = np.where(high > low, (high - low) / 2.5, np.ptp(steps.astype(np.float64), axis=0))
        varied = len(steps) >= _FEWEST_DISTINCT or modality.lengths.max() > 1 < len(steps)
        per_step = _bits_per_step(steps) if varied else 0.0
        filled = max(1.0, np.count_nonzero(steps) / len(steps))
        return cls(centre, np.where(scale > 1e-30, scale, 1), per_step / filled)

    def _steps(self, part: Modality) -> tuple[Array, Array]:
        """Each step's projections [S, SIZE], and its number of telling values [S]."""
        if part.kind == "raw_text":
            texts = [" ".join(text.casefold().split()) for text in part.values]
            return _scatter(hashes(texts)), np.array(list(map(len, texts)))
        if part.kind in MEDIA_KINDS:
            digests = list(map(content_digest, part.values))
            return _scatter(hashes(map(str, digests))), np.array(list(map(bool, digests)), int)
        if not part.numeric:
            return _scatter(part.values[:, 0]), np.ones(len(part.values))
        finite = np.isfinite(part.values)
        with np.errstate(over="ignore", invalid="ignore"):
            standard = part.values - self.centre.astype(np.float32)
            standard /= self.scale.astype(np.float32)
        standard = np.where(finite, standard.clip(-_FARTHEST, _FARTHEST), np.float32(0))
        directions = _scatter(np.arange(part.width)) / part.width**0.5
        return standard @ directions, (finite & (part.values != 0)).sum(axis=1)

    def measure(self, modality: Modality, rows: Array) -> tuple[Array, Array]:
        """The sketches [N, SIZE] of `rows`, zero where absent, and each one's bits [N]."""
        sketches, bits = np.zeros((len(rows), SIZE), np.float32), np.zeros(len(rows))
        places, done = np.flatnonzero(modality.lengths[rows]), 0
        for part in modality.parts(rows[places]) if len(places) else ():
            projected, telling = self._steps(part)
            steps = np.arange(len(projected)) - np.repeat(part.starts, part.lengths)
            signs = np.sign(_scatter(np.arange(part.lengths.max()) + 2**32))
            sums = np.add.reduceat(projected * signs[steps], part.starts, dtype=np.float64)
            here, done = places[done : done + len(part)], done + len(part)
            sketches[here] = sums / np.sqrt(part.lengths)[:, None] + np.log(part.lengths)[:, None]
            bits[here] = self.bits * np.add.reduceat(telling, part.starts)
        return sketches, bits


def measure(
    modalities: Mapping[str, Modality], rulers: Mapping[str, Ruler], rows: Array
) -> tuple[Array, Array]:
    """Sketches [N, modalities, SIZE] in the order of `rulers`, and each sample's bits [N]."""
    sketches, bits = zip(*(r.measure(modalities[n], rows) for n, r in rulers.items()), strict=True)
    return np.stack(sketches, axis=1), np.sum(bits, axis=0)


class Index:
    """Finds the copies of some points [N, K] among them, or among others."""

    def __init__(self, points: Array) -> None:
        from scipy.spatial import KDTree

        cells = np.ascontiguousarray(np.round(points / ROUNDING) + 0.0)
        keys = cells.view(f"V{cells.itemsize * cells.shape[1]}")[:, 0]
        _, self.firsts, self.cell_of = np.unique(keys, return_index=True, return_inverse=True)
        self.tree = KDTree(points[self.firsts], balanced_tree=False)
        self.tolerance = self._tolerance()
        self.telling_bits = 2 * np.log2(len(self.firsts)) + 3
        """With more bits than this, samples hardly ever agree by chance."""

    def _tolerance(self) -> float:
        """The distance within which two different samples hardly ever come, judged by how fast
        the number of neighbours grows with the distance."""
        points = self.tree.data
        if len(points) <= 2 * _NEIGHBOURS:
            return ROUNDING
        distances = self.tree.query(points[:: 1 + len(points) // 100], _NEIGHBOURS + 1)[0]
        near, far = distances[:, _NEIGHBOURS // 2], distances[:, _NEIGHBOURS]
        doubling = np.median(np.log2(far / near))
        found = np.quantile(near, 0.1) * _FALSE_MATCHES**doubling
        return float(np.clip(found, ROUNDING, _LOOSEST))

    def find(self, others: Array) -> Array:
        """[M]: the first of the points that each of `others` is a copy of, or -1."""
        nearest = self.tree.query(others, distance_upper_bound=self.tolerance)[1]
        return np.asarray(np.append(self.firsts, -1)[nearest])

    def clusters(self) -> Array:
        """[N] numbers, equal for copies."""
        _, nearest = self.tree.query(self.tree.data, 4, distance_upper_bound=self.tolerance)
        cells, ranks = np.nonzero(nearest < self.tree.n)
        return np.asarray(linked(self.tree.n, cells, nearest[cells, ranks])[self.cell_of])


def linked(count: int, first: Array, second: Array) -> Array:
    """[count]: for each number, the lowest that a chain of the pairs (first, second) leads to."""
    lowest = np.arange(count)
    if (first == second).all():
        return lowest
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(first)), (first, second)), shape=(count, count))
    parts = csgraph.connected_components(graph, directed=False)[1]
    return np.asarray(np.unique(parts, return_index=True)[1][parts])


def find_copies(modalities: Mapping[str, Modality]) -> Array:
    """[N]: for each sample, the first that has the same values, unless that could be chance."""
    rows = np.arange(len(next(iter(modalities.values()))))
    rulers = {name: Ruler.of(modality, rows) for name, modality in sorted(modalities.items())}
    sketches, bits = measure(modalities, rulers, rows)
    index = Index(sketches.reshape(len(rows), -1))
    _, firsts, inverse = np.unique(index.clusters(), return_index=True, return_inverse=True)
    return np.where(bits > index.telling_bits, firsts[inverse], rows)
