"""Decision trees as tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from zoo.data import Array
from zoo_plugins.fusions.classical.stored import Stored, fitted

MAX_DEPTH = 64


class Tree(NamedTuple):
    """S splits. A child of 0 or more is a split, and ~child is otherwise a row of `leaves`."""

    columns: Array
    thresholds: Array
    children: Array
    leaves: Array

    @classmethod
    def of(cls, tree: Any, columns: Array, leaves: dict[bytes, int]) -> "Tree":
        """From scikit-learn's, which saw these `columns`. Equal leaves are stored once: `leaves`
        numbers those of earlier trees, and the result holds only the new ones."""
        splits = tree.children_left >= 0
        values = tree.value[~splits].reshape((~splits).sum(), -1).astype(np.float32)
        earlier, numbers = len(leaves), np.cumsum(splits) - 1
        rows = np.array([leaves.setdefault(row.tobytes(), len(leaves)) for row in values])
        numbers[~splits] = ~rows
        distinct, first = np.unique(rows, return_index=True)
        new = values[first[distinct >= earlier]]
        if not splits.any():
            return cls(np.zeros(1, np.int32), np.zeros(1, np.float32), numbers[[[0, 0]]], new)
        # Rounded down, so that float32 features compare as they do with the exact threshold.
        exact = tree.threshold[splits]
        rounded = exact.astype(np.float32)
        thresholds = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)
        children = numbers[np.stack([tree.children_left, tree.children_right], axis=1)[splits]]
        return cls(columns[tree.feature[splits]], thresholds, children, new)

    @property
    def size(self) -> int:
        """In bytes, once stored."""
        return 4 * sum(part.size for part in self)


class Trees(Stored):
    """All trees' splits in one table, and the mean of the leaves that a sample reaches."""

    roots: Tensor
    columns: Tensor
    children_of: Tensor

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.register_buffer("roots", torch.zeros(1, dtype=torch.int32))
        self.register_buffer("columns", torch.zeros(1, dtype=torch.int32))
        self.register_buffer("children_of", torch.full((1, 2), -1, dtype=torch.int32))
        self.thresholds, self.leaves = fitted(1), fitted(1, outputs)

    def plant(self, trees: Sequence[Tree]) -> None:
        roots = np.cumsum([0] + [len(tree.columns) for tree in trees[:-1]])
        moved = [
            tree._replace(children=tree.children + root * (tree.children >= 0))
            for tree, root in zip(trees, roots, strict=True)
        ]
        columns, thresholds, children, leaves = map(np.concatenate, zip(*moved, strict=True))
        self.store(
            roots=roots, columns=columns, thresholds=thresholds, children_of=children, leaves=leaves
        )

    def fits(self, width: int, most: int) -> bool:
        """Whether there are at most `most` trees, over `width` columns, and every walk ends."""
        count = len(self.columns)
        if (len(self.thresholds), *self.children_of.shape) != (count, count, 2):
            return False
        ranges = [(self.roots, 0, count), (self.columns, 0, width)]
        ranges.append((self.children_of, -len(self.leaves), count))
        if not all(((low <= own) & (own < high)).all() for own, low, high in ranges):
            return False
        reached = self.roots
        for _ in range(MAX_DEPTH):
            reached = self.children_of[reached].flatten()
            if len(reached := reached[reached >= 0]) > count:
                return False
        return 0 < len(self.roots) <= most and not len(reached)

    def forward(self, features: Tensor) -> Tensor:
        """[B, F] → [B, outputs]"""
        places, children = self.roots.expand(features.shape[0], -1), self.children_of.flatten()
        for _ in range(MAX_DEPTH):
            splits = places.clamp(min=0).long()
            right = features.gather(1, self.columns[splits].long()) > self.thresholds[splits]
            places = torch.where(places < 0, places, children[2 * splits + right])
            if not torch.compiler.is_exporting() and places.max() < 0:
                break
        return self.leaves[-1 - places.long()].mean(dim=1)
