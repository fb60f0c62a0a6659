"""What the data sets of conversations share."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from zoo.data import Array, as_strings

IEMOCAP_EMOTIONS = ("happy", "sad", "neutral", "angry", "excited", "frustrated")


def is_iemocap(names: Iterable[str]) -> bool:
    return all(re.match(r"Ses0[1-5][FM]_", name) for name in names)


def as_classes(codes: Array, names: Sequence[str]) -> Array:
    """The names that `codes` [N] count, if they all do."""
    fits = len(names) and np.isin(codes, range(len(names))).all()
    return as_strings(names)[codes.astype(int)] if fits else codes


def turn_columns(conversations: Any, order: Any, speakers: Any) -> dict[str, Array]:
    """The metadata that places each utterance in its conversation."""
    return {
        "conversation": as_strings(conversations),
        "order": np.asarray(order, dtype=np.int64),
        "speaker": as_strings(speakers),
    }
