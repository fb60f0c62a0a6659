"""Which rows form a conversation, in what order, and who speaks."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from zoo.errors import ZooError, listing
from zoo.io.arrays import Array, is_text

TURN_ROLES = ("conversation", "order", "speaker")
NO_ROW = -1

_NUMBERED = re.compile(r"[\W_]+[a-z]*(\d+(?:\.\d+)?)(?:\]|_[\d.]+)?")
"""What follows the conversation's name in `v[3]`, `v_utt3`, or `v_1.5_2.5` with start and end."""
_HELD_OUT = {"valid": 1, "test": 2}


def as_names(column: Array) -> Array:
    """[N] strings, in which 7.0 is 7 and a missing number is empty."""
    if is_text(column):
        return column
    return np.array(["" if v != v else str(v).removesuffix(".0") for v in column.tolist()], object)


def _ranks(column: Array) -> Array:
    """[N] places in ascending order. In words, 9 comes before 10."""
    values, places = np.unique(column, return_inverse=True)
    if not is_text(column):
        return places
    padded = [re.sub(r"(?<![\d.])\d+", lambda run: run[0].zfill(24), word) for word in values]
    return np.asarray(np.argsort(np.argsort(padded, kind="stable"))[places])


@dataclass(frozen=True, eq=False)
class Turns:
    """A data set's rows as turns in conversations. All arrays are [N].

    A row with no conversation is alone. Where the data's own splits cut a conversation, a row
    has no neighbours in a later one of train, valid and test.
    """

    ids: Array
    conversations: Array
    speakers: Array
    """Their names, empty where unknown."""

    order: Array | None
    split: Array | None

    @classmethod
    def of(
        cls, roles: Mapping[str, Array], ids: Array, groups: Array | None, split: Array | None
    ) -> "Turns":
        nothing = np.full(len(ids), "", object)
        conversations = roles.get("conversation", nothing if groups is None else groups)
        speakers = as_names(roles.get("speaker", nothing))
        return cls(ids, as_names(conversations), speakers, roles.get("order"), split)

    def earlier(self, count: int, rows: Array | None = None) -> Array:
        """[rows, count]: the rows that come just before each, the nearest last. `NO_ROW` fills
        the start. By default for all rows."""
        return self._around(np.arange(-count, 0), rows)

    def later(self, count: int, rows: Array | None = None) -> Array:
        """[rows, count]: the rows that follow each, the nearest first. `NO_ROW` fills the end."""
        return self._around(np.arange(1, count + 1), rows)

    def company(self, rows: Array) -> Array:
        """These rows and all others of their conversations, ascending."""
        return np.flatnonzero(np.isin(self._named, self._named[rows]))

    @cached_property
    def numbers(self) -> Array:
        """Each row's conversation. One whose turns are numbered anew in each split is several."""
        numbers = self._named
        if self.order is None or self.split is None:
            return numbers
        turns = np.column_stack([numbers, self._places, self._levels])
        pairs, counts = np.unique(np.unique(turns, axis=0)[:, :2], axis=0, return_counts=True)
        anew = np.isin(numbers, pairs[counts > 1, 0])
        return np.unique(numbers * 3 + self._levels * anew, return_inverse=True)[1]

    @cached_property
    def sequence(self) -> Array:
        """All rows, conversation by conversation and in order. Ids settle ties."""
        return np.lexsort((_ranks(self.ids), self._places, self.numbers))

    @cached_property
    def _named(self) -> Array:
        numbers = np.unique(self.conversations, return_inverse=True)[1]
        alone = len(numbers) + np.arange(len(numbers))
        return np.unique(np.where(self.conversations == "", alone, numbers), return_inverse=True)[1]

    @cached_property
    def _places(self) -> Array:
        """By `order`; else by the ids, if they are the conversation's name and a number; else as
        in the file."""
        if self.order is not None:
            shared = np.bincount(self._named)[self._named] > 1
            if len(lacking := self.ids[shared & (as_names(self.order) == "")]):
                raise ZooError(
                    f"{len(lacking):,} row(s) of a conversation have no order "
                    f"({listing(lacking, 3)}). Fill it in, or pass --ignore order."
                )
            return _ranks(self.order)
        found = [
            _NUMBERED.fullmatch(sample, len(name)) if sample.startswith(name) else None
            for sample, name in zip(self.ids, self.conversations, strict=True)
        ]
        counted = np.array([float(match[1]) if match else np.nan for match in found])
        uncounted = np.isin(self._named, self._named[np.isnan(counted)])
        return _ranks(np.where(uncounted, np.arange(len(counted)), counted))

    @cached_property
    def _levels(self) -> Array:
        split = np.full(len(self.ids), "") if self.split is None else self.split
        return np.array([_HELD_OUT.get(name, 0) for name in split])

    @cached_property
    def _lines(self) -> tuple[Array, Array, Array]:
        """The `sequence` as each split sees it, end to end; a number for each stretch of it that
        is one conversation; and each row's place there."""
        lines = [self.sequence[self._levels[self.sequence] <= level] for level in range(3)]
        line, level = np.concatenate(lines), np.repeat(range(3), list(map(len, lines)))
        own, places = self._levels[line] == level, np.empty(len(self.ids), np.int64)
        places[line[own]] = np.flatnonzero(own)
        return line, self.numbers[line] * 3 + level, places

    def _around(self, offsets: Array, rows: Array | None) -> Array:
        line, stretches, places = self._lines
        own = (places if rows is None else places[rows])[:, None]
        near = (own + offsets).clip(0, len(line) - 1)
        within = (near == own + offsets) & (stretches[near] == stretches[own])
        return np.where(within, line[near], NO_ROW)
