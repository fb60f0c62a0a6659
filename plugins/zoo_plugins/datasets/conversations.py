"""What the data sets of conversations share."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from zoo.data import Array, Dataset, as_strings
from zoo_plugins.datasets.benchmarks import Reading, videos_of

IEMOCAP_EMOTIONS = ("happy", "sad", "neutral", "angry", "excited", "frustrated")

_FEWEST_VIDEOS = 8
_TURN_IDS = (
    r"(?P<conversation>Ses0[1-5][FM]_\w+)_(?P<speaker>[FM])\d+",
    r"(?P<conversation>\w*dia\d+)_utt\d+",
)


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


def turns_in(ids: Array) -> dict[str, Array]:
    """The conversation in IEMOCAP's and MELD's ids, and the speaker in IEMOCAP's."""
    for pattern in _TURN_IDS:
        found = [match.groupdict() for sample in ids if (match := re.fullmatch(pattern, sample))]
        if len(found) == len(ids):
            return {role: as_strings(own[role] for own in found) for role in found[0]}
    return {}


def with_videos(dataset: Dataset, reading: Reading) -> Dataset:
    """With the videos that a benchmark's ids name as its conversations, if it has no others."""
    if dataset.groups is not None or "conversation" in dataset.turn_columns:
        return dataset
    if (videos := videos_of(dataset.ids)) is None:
        return dataset
    if not reading.setdefault("videos", _FEWEST_VIDEOS <= len(set(videos)) < len(videos)):
        return dataset
    return replace(dataset, columns={"conversation": videos, **dataset.columns})
