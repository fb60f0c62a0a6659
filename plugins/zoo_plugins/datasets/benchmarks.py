"""What the label columns and sample ids of the public benchmarks mean.

What can only be told from the values is kept in `reading`, so that new data is read alike.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zoo.data import Array, LabelSet, as_strings, is_one_hot
from zoo.errors import ZooError

EMOTIONS = ("happy", "sad", "anger", "surprise", "disgust", "fear")
IEMOCAP = ("neutral", "happy", "sad", "angry")
TRAITS = (
    *("confident", "passionate", "pleasant_voice", "dominant", "credible", "vivid", "expertise"),
    *("entertaining", "reserved", "trusting", "relaxed", "outgoing", "thorough", "nervous"),
    *("persuasive", "humorous"),
)
_HUMOUR_WIDTHS = {"audio": 81, "vision": 371}

Reading = dict[str, Any]


def is_first_format(reading: Reading) -> bool:
    """Whether the data is read for a model of checkpoint format 1, whose inputs must not change."""
    return reading.get("format") == 1


@dataclass(frozen=True)
class Labels:
    columns: dict[str, Array] = field(default_factory=dict)
    sets: list[LabelSet] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __add__(self, other: "Labels") -> "Labels":
        return Labels(
            self.columns | other.columns, self.sets + other.sets, self.notes + other.notes
        )


def _beyond(columns: Mapping[str, Array], low: float, high: float) -> list[str]:
    return [
        f"{count} label(s) of {name} lie outside its scale of {low} to {high} "
        f"(from {np.nanmin(column):.3g} to {np.nanmax(column):.3g}). They are kept as they are."
        for name, column in columns.items()
        if (count := int(((column < low - 1e-4) | (column > high + 1e-4)).sum()))
    ]


def as_matrix(labels: object) -> Array:
    """[N], [N, 1, K] and the like → float [N, K]"""
    try:
        array = np.asarray(labels, dtype=np.float64)
    except (ValueError, TypeError, OverflowError) as error:
        raise ZooError(f"The labels must be numbers, as many for each sample ({error}).") from error
    return array.reshape(len(array), -1)


def sentiment(values: Array, metrics: str = "sentiment") -> Labels:
    columns, bound = {"sentiment": values}, 1 if metrics == "sims" else 3
    return Labels(
        columns, [LabelSet(("sentiment",), "regression", metrics)], _beyond(columns, -bound, bound)
    )


def _emotions(values: Array, names: Sequence[str]) -> Labels:
    columns = dict(zip(names, values.T, strict=True))
    sets = [LabelSet(EMOTIONS, "multilabel", "emotions"), LabelSet(EMOTIONS, "regression")]
    return Labels(columns, sets, _beyond(columns, 0, 3))


def unnamed(values: Array, names: Sequence[str] = ()) -> Labels:
    """Labels of no known benchmark. One-hot rows are classes."""
    count = values.shape[1]
    names = tuple(names) or (tuple(map(str, range(count))) if count > 1 else ("label",))
    task = "classification" if count > 1 and is_one_hot(values) else None
    return Labels(dict(zip(names, values.T, strict=True)), [LabelSet(names, task)])  # type: ignore[arg-type]


def by_width(values: Array, reading: Reading, emotions: Sequence[str] = EMOTIONS) -> Labels:
    """Name the columns of [N, K]: MOSI has 1, MOSEI 6 or 7, and POM 16 or 17."""
    count = values.shape[1]
    if count == 1:
        return sentiment(values[:, 0])
    if count not in (6, 7, 16, 17) or reading.setdefault(f"one_hot_{count}", is_one_hot(values)):
        return unnamed(values)
    if count == 6:
        return _emotions(values, emotions)
    if count == 7:
        return sentiment(values[:, 0]) + _emotions(values[:, 1:], emotions)
    names = (*TRAITS[:14], *["sentiment"] * (count - 16), *TRAITS[14:])
    return Labels(
        dict(zip(names, values.T, strict=True)), [LabelSet(names, "regression", "traits")]
    )


def scores_or_binary(
    values: Array, training: Array, widths: Mapping[str, int], reading: Reading
) -> Labels:
    """Sarcasm and humour, which are 1 against 0 or -1, or else [N, K] by its width."""
    first, labelled = values[:, 0], ~np.isnan(values[:, 0])
    two_valued = values.shape[1] == 1 and set(first[training & labelled]) in ({0, 1}, {-1, 1})
    if not (
        _HUMOUR_WIDTHS.items() <= widths.items()
        or (reading.setdefault("binary", two_valued) and np.isin(first[labelled], (-1, 0, 1)).all())
    ):
        return by_width(values, reading)
    positive = np.where(labelled, first >= 1, np.nan)
    return Labels({"label": positive}, [LabelSet(("label",), "classification")])


def iemocap(stored: Array, names: Sequence[str], training: Array, reading: Reading) -> Labels:
    """One-hot pairs [N, emotions, 2]. The files do not say which side means present, so it is
    taken to be the rarer one among the `training` rows."""
    pairs = np.asarray(stored, dtype=np.float64)
    if pairs.shape[1:] != (len(names), 2) or not is_one_hot(pairs):
        raise ZooError("IEMOCAP's labels must be one-hot pairs, one pair for each emotion.")
    side = reading.setdefault("present", int(np.nansum(pairs[training], axis=(0, 1)).argmin()))
    present = pairs[:, :, side]
    labels = Labels(
        dict(zip(names, present.T, strict=True)),
        [LabelSet(tuple(names), "multilabel", "emotions")],
        [f"Index {side} of each label pair is read as 'present', being the rarer one in training."],
    )
    if reading.setdefault("one_emotion", len(names) > 1 and is_one_hot(present)):
        emotion = np.where(present.sum(axis=1) == 1, np.array(names)[present.argmax(axis=1)], "")
        labels += Labels({"emotion": emotion}, [LabelSet(("emotion",), "classification")])
    return labels


def sentence(words: Array, reading: Reading) -> str:
    """A text that splits into one word for each step, even for a blank word or one with spaces."""
    if is_first_format(reading):
        return " ".join(words)
    return " ".join("_".join(word.split()) or "_" for word in words)


def videos_of(ids: Array) -> Array | None:
    """The video in each `video$_$clip` or `video[k]`, or in `video_k` with a YouTube id."""
    for pattern in (r"(.+)\$_\$.*", r"(.+)\[\d+\]", r"(.{11})_\d+"):
        matches = [re.fullmatch(pattern, sample) for sample in ids]
        if all(matches):
            return as_strings(match[1] for match in matches if match)
    return None
