"""Columns of categories, which become one indicator for each value that training has met."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from zoo.data.dataset import Dataset
from zoo.data.modality import Modality
from zoo.data.names import find_names
from zoo.errors import ZooError, listing
from zoo.io.arrays import Array

MAX_LEVELS = 256
Vocabulary = Mapping[str, tuple[str, ...]]


def level_key(level: str) -> str:
    """`Red`, `red ` and `RED` are one category, and so are `7`, `07` and `7.0`."""
    text = " ".join(level.casefold().split())
    whole, _, fraction = text.partition(".")
    return (
        str(int(whole))
        if whole.isascii() and whole.isdigit() and len(whole) < 30 and not fraction.strip("0")
        else text
    )


def learn_vocabulary(modality: Modality, rows: Array) -> dict[str, tuple[str, ...]]:
    """Of each column, its commonest values in `rows`. One that occurs once counts as unseen, so
    that the model learns what an unseen one means."""
    places = [modality.columns.index(column) for column in modality.levels]
    tallies, vocabulary = [np.zeros(len(levels)) for levels in modality.levels.values()], {}
    for block in modality.blocks(rows):
        for tally, codes in zip(tallies, block[:, places].T, strict=True):
            np.add.at(tally, codes[~np.isnan(codes)].astype(int), 1)
    for (column, levels), tally in zip(modality.levels.items(), tallies, strict=True):
        keys = np.array(list(map(level_key, levels)), dtype=object)[tally > 0]
        names, owners = np.unique(keys, return_inverse=True)
        counts = np.bincount(owners, tally[tally > 0])
        common = np.argsort(-counts, kind="stable")[: min(MAX_LEVELS, max(1, (counts > 1).sum()))]
        vocabulary[column] = tuple(names[np.sort(common)])
    return vocabulary


def indicator_names(column: str, levels: Sequence[str]) -> list[str]:
    """An empty cell has an indicator of its own, the last."""
    return [f"{column}={level}" for level in (*levels, "")]


def with_indicators(
    name: str, modality: Modality, vocabulary: Vocabulary
) -> tuple[Modality, list[str]]:
    """The modality with indicators in place of its categories, and the values that they lack.
    An unseen value sets no indicator."""
    pairs = zip(find_names(list(vocabulary), modality.columns), vocabulary, strict=True)
    places = {place: column for place, column in pairs if place is not None}
    if lacking := [column for column in vocabulary if column not in places.values()]:
        raise ZooError(
            f"The model reads {name} from the column(s) {listing(lacking)}, which this data lacks."
        )
    names: list[str] = []
    starts, plain = {}, []
    for number, column in enumerate(modality.columns):
        starts[number] = len(names)
        if number in places:
            names += indicator_names(places[number], vocabulary[places[number]])
        elif column not in modality.levels:
            names.append(column)
            plain.append(number)
    unseen: dict[tuple[int, float], str] = {}

    @cache
    def indicator(number: int, code: float) -> int:
        """Its place among the column's indicators, or -1."""
        column, known = modality.columns[number], vocabulary[places[number]]
        if np.isnan(code):
            return len(known)
        # Without levels, these codes were read as numbers.
        level = modality.levels[column][int(code)] if column in modality.levels else f"{code:.9g}"
        if (key := level_key(level)) in known:
            return known.index(key)
        unseen[number, code] = f"{column}={level}"
        return -1

    def expand(steps: Array) -> Array:
        wide = np.zeros((len(steps), len(names)), np.float32)
        wide[:, [starts[number] for number in plain]] = steps[:, plain]
        for number in places:
            codes, owners = np.unique(steps[:, number], return_inverse=True)
            chosen = np.array([indicator(number, code) for code in codes.tolist()], int)[owners]
            wide[chosen >= 0, starts[number] + chosen[chosen >= 0]] = 1
        return wide

    found = replace(modality.with_steps(expand, names), levels={}, vocabulary=dict(vocabulary))
    return found, [unseen[key] for key in sorted(unseen)]


def with_categories_of(dataset: Dataset, rows: Array, known: Mapping[str, Vocabulary]) -> Dataset:
    """The data with all categories as indicators: those `known` to a starting model, by modality,
    or else those of the training `rows`."""
    changed = {}
    for name, modality in dataset.modalities.items():
        if modality.levels:
            same = known.get(name, {}).keys() == modality.levels.keys()
            vocabulary = known[name] if same else learn_vocabulary(modality, rows)
            changed[name] = with_indicators(name, modality, vocabulary)[0]
    return dataset.with_modalities(changed)


def indicator_columns(modality: Modality) -> Array:
    """[D], true for the columns that are indicators."""
    names = {
        n for column, levels in modality.vocabulary.items() for n in indicator_names(column, levels)
    }
    return np.array([name in names for name in modality.columns] or [False] * modality.width)
