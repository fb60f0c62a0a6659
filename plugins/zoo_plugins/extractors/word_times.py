"""From a recogniser's tokens and attention to words and their times."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from zoo.data import Array

Word = tuple[str, float, float]

_QUIET = 0.01  # of the loudest step
# Thai, Lao, Burmese, Japanese and Chinese, which put no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u3040-\u30ff\u3400-\u9fff]$")


def timed_words(
    tokens: Sequence[int], edges: Array, decode: Callable[[Sequence[int]], str]
) -> list[Word]:
    """Token n lasts from `edges[n]` to `edges[n + 1]`, and may be part of a character."""
    cuts = [0]
    for number in range(1, len(tokens)):
        spaced = decode(tokens[number : number + 1])[:1].isspace()
        if spaced or _UNSPACED.search(decode(tokens[cuts[-1] : number])):
            cuts.append(number)
    words: list[Word] = []
    for first, stop in pairwise([*cuts, len(tokens)]):
        parts = decode(tokens[first:stop]).split()
        times = np.linspace(edges[first], edges[stop], len(parts) + 1).tolist()
        words += zip(parts, times, times[1:], strict=False)
    return words


def best_edges(scores: Array) -> Array:
    """[tokens, steps] → [tokens + 1]: gives each token a run of steps, in order, for the highest
    sum of scores. A run may be empty."""
    sums = np.pad(scores.astype(float).cumsum(axis=1), ((0, 0), (1, 0)))
    best, by_start = sums[0], []
    for own in sums[1:]:
        by_start.append(best - own)
        best = np.maximum.accumulate(by_start[-1]) + own
    edges = [scores.shape[1]]
    for gains in reversed(by_start):
        edges.append(int(gains[: edges[-1] + 1].argmax()))
    return np.array([0, *reversed(edges)])


def without_silence(levels: Array, start: float, end: float) -> tuple[float, float]:
    """A span of steps, less the pauses at its ends, which attention counts to a word."""
    loud = np.flatnonzero(levels > _QUIET * levels.max())
    inside = loud[(start <= loud) & (loud + 1 <= end)]
    return (float(inside[0]), float(inside[-1] + 1)) if len(inside) else (start, end)
