"""Choosing a few settings on validation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

T = TypeVar("T")
Settings = dict[str, Any]


def descend(
    axes: Mapping[str, Sequence[Any]],
    start: Settings,
    order: Sequence[str],
    attempt: Callable[..., tuple[Any, T]],
    patience: int = 1,
) -> tuple[Settings, T]:
    """Walk along each axis in `order`, both ways, until `patience` steps have brought no gain.

    `attempt(**settings)` gives an error and a result. Returns the best settings and result.
    An axis without the value that `start` gives it begins at its first.
    """
    best = {key: start[key] if start[key] in values else values[0] for key, values in axes.items()}
    least, result = attempt(**best)
    tried = [best]
    for key in order:
        values, here = list(axes[key]), axes[key].index(best[key])
        for onwards in (values[here + 1 :], values[:here][::-1]):
            misses = 0
            for value in onwards:
                settings, misses = best | {key: value}, misses + 1
                if settings not in tried:
                    tried.append(settings)
                    error, found = attempt(**settings)
                    if error < least:
                        best, least, result, misses = settings, error, found, 0
                if misses == patience:
                    break
    return best, result
