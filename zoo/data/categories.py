"""Columns of categories, which become one indicator for each value that training has met."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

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
    values, vocabulary = modality.values[modality.step_numbers(rows)], {}
    for column, levels in modality.levels.items():
        codes = values[:, modality.columns.index(column)]
        keys = np.array(list(map(level_key, levels)), dtype=object)[
            codes[~np.isnan(codes)].astype(int)
        ]
        names, counts = np.unique(keys, return_counts=True)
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
    blocks, names, unseen = [], [], []
    for number, column in enumerate(modality.columns):
        cells = modality.values[:, number]
        if number not in places:
            if column not in modality.levels:
                blocks.append(cells[:, None])
                names.append(column)
            continue
        known, filled = vocabulary[places[number]], ~np.isnan(cells)
        if column in modality.levels:
            levels, codes = modality.levels[column], cells[filled].astype(int)
        else:  # these codes were read as numbers
            values, codes = np.unique(cells[filled], return_inverse=True)
            levels = tuple(f"{value:.9g}" for value in values)
        index = {level: k for k, level in enumerate(known)}
        found = np.array([index.get(level_key(level), -1) for level in levels], dtype=int)
        chosen = np.full(len(cells), len(known))
        chosen[filled] = found[codes]
        blocks.append((chosen[:, None] == np.arange(len(known) + 1)).astype(np.float32))
        names += indicator_names(places[number], known)
        unseen += [f"{column}={levels[k]}" for k in np.unique(codes) if found[k] < 0]
    if lacking := [column for column in vocabulary if column not in places.values()]:
        raise ZooError(
            f"The model reads {name} from the column(s) {listing(lacking)}, which this data lacks."
        )
    values = np.hstack(blocks)
    return replace(
        modality, values=values, columns=tuple(names), levels={}, vocabulary=dict(vocabulary)
    ), unseen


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
