"""The columns of a typed table that are no inputs unless the user asks."""

import re
from collections.abc import Collection

import numpy as np

from zoo.data import Array, name_key, names_a_label
from zoo_plugins.datasets.table import features
from zoo_plugins.datasets.table.column_types import DATES

COUNTER = "it counts the rows"

_COUNTER_NAME = re.compile(
    r"(index|idx|row|line|serial|s[rl]?\.?|record)(_?(no|nr|num|number|index))\.?|"
    r"index|idx|row|level_0|no\.|nr\.?"
)
_ID_NAME = re.compile(r"(^|_)(uu|gu)id$|^(user|item|product|customer|movie|row|image|video)id$")
_TIME_NAME = re.compile(r"(^|_)(timestamp|date|datetime)$|^(start|end|created|updated)_(time|at)$")
_VERDICT = re.compile(r"(emotion|polarity)s?([_.]?\d+)?")
_AFFECT = re.compile(
    r"emotions?|sentiment|polarity|valence|arousal|dominance|activation|"
    r"happy|happiness|joy|sad|sadness|anger|angry|fear|disgust|surprise"
)
_OUTCOME = re.compile(
    r"(^|_)(price|outcome|diagnosis|survived|churn|fraud|spam|species|genre|mood|quality|"
    r"recommended|result|grade|stars)$|^(y|response|output|category)$"
)
_FEWEST_ROWS = 8


def may_be_the_label(name: str) -> bool:
    key = name.lower()
    return bool(_OUTCOME.search(key) or _VERDICT.fullmatch(key)) or names_a_label(name)


def by_name(name: str, columns: Collection[str], labels: Collection[str]) -> str | None:
    """Why the column is left out, given the names of the other `columns` and of the `labels`."""
    key = name.lower()
    if reason := features.why_not_input(name, False):
        return reason
    if _VERDICT.fullmatch(key) or (
        _AFFECT.fullmatch(key) and any(_AFFECT.fullmatch(name_key(label)) for label in labels)
    ):
        return features.LABEL_NAME
    if not labels and may_be_the_label(name):
        return "it may be the label, which --label names"
    if _ID_NAME.search(key) or (key in ("season", "episode") and "episode" in columns):
        return features.ID
    if _TIME_NAME.search(key):
        return DATES.reason
    return COUNTER if _COUNTER_NAME.fullmatch(key) else None


def counts_rows(numbers: Array) -> bool:
    """Whether they run up from 0 or 1, be it shuffled, with gaps or anew in each split."""
    if len(numbers) < _FEWEST_ROWS or numbers.min() not in (0, 1) or (numbers % 1).any():
        return False
    distinct = len(np.unique(numbers))
    shuffled = distinct == len(numbers) and numbers.max() <= 1.1 * len(numbers)
    return bool(shuffled or (2 * distinct > len(numbers) and (np.diff(numbers) == 1).mean() > 0.9))
