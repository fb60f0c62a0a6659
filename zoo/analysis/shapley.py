"""Shapley values: what each player adds, on average over the orders in which they could join."""

from collections.abc import Callable, Sequence
from itertools import combinations
from math import comb

import numpy as np

from zoo.io.arrays import Array

MAX_EXACT = 6
SAMPLED_ORDERS = 32


def subsets(players: Sequence[str]) -> list[tuple[str, ...]]:
    return [s for size in range(len(players) + 1) for s in combinations(players, size)]


def shapley(
    players: Sequence[str], worth: Callable[[Sequence[str]], Array], seed: int = 0
) -> Array:
    """[players, ...], for a `worth` of any shape. They add up to worth(all) − worth(none).

    Exact up to `MAX_EXACT` players, and beyond that from sampled orders and their reverses.
    """
    count = len(players)
    values = np.zeros((count, *np.shape(worth(()))))
    if count <= MAX_EXACT:
        worths = {frozenset(subset): worth(subset) for subset in subsets(players)}
        for subset, before in worths.items():
            for k, player in enumerate(players):
                if player not in subset:
                    values[k] += (worths[subset | {player}] - before) / (
                        count * comb(count - 1, len(subset))
                    )
        return values
    rng = np.random.default_rng(seed)
    drawn = [rng.permutation(count) for _ in range(SAMPLED_ORDERS // 2)]
    for order in drawn + [order[::-1] for order in drawn]:
        growing = [worth([players[k] for k in order[:size]]) for size in range(count + 1)]
        values[order] += np.diff(growing, axis=0) / SAMPLED_ORDERS
    return values
