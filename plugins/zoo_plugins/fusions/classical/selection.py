"""Choosing a few settings on validation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

T = TypeVar("T")
Settings = dict[str, Any]


class Best(NamedTuple, Generic[T]):
    settings: Settings
    error: Any
    result: T


def descend(
    axes: Mapping[str, Sequence[Any]],
    start: Settings,
    attempt: Callable[..., tuple[Any, T]],
    patience: int = 1,
) -> Best[T]:
    """Walk along each axis in turn, both ways, until `patience` steps have brought no gain.

    `attempt(**settings)` gives an error and a result. An axis without the value that `start`
    gives it begins at its first.
    """
    best = {key: start[key] if start[key] in values else values[0] for key, values in axes.items()}
    least, result = attempt(**best)
    for key, values in axes.items():
        here = values.index(best[key])
        for onwards in (values[here + 1 :], values[:here][::-1]):
            misses = 0
            for value in onwards:
                error, found = attempt(**(settings := best | {key: value}))
                if error < least:
                    best, least, result, misses = settings, error, found, 0
                elif (misses := misses + 1) == patience:
                    break
    return Best(best, least, result)
