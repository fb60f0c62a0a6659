"""Finding a text table's separator and header."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from zoo.data import name_key

ROLES = {
    "id": ("id", "sample_id", "utterance_id", "segment_id"),
    "label": ("label", "labels", "target"),
    "split": ("split", "mode", "partition", "subset", "splits"),
    "group": (
        "group",
        "speaker",
        "speaker_id",
        "subject",
        "subject_id",
        "video_id",
        "groups",
        "group_id",
    ),
    "text": ("text", "sentence", "utterance"),
    "transcript": ("transcript",),
}
LABEL_PREFIX = re.compile(r"(?:label|target)[_.](.+)")
NUMBER_LIKE = re.compile(r"[-+−]?[\d.,]*\d[\d.,]*([eE][-+]?\d+)?")

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS, _SAMPLED_CELLS = 30, 200
_KNOWN = {name for names in ROLES.values() for name in names}


@dataclass(frozen=True)
class Layout:
    """The header spans the lines from `first_line` up to `last_line`, counted from 0.
    `known` counts its names that have a role."""

    delimiter: str
    header: list[str]
    first_line: int
    last_line: int
    known: int
    filled: int
    numbers: int


def has_role(name: str, names: Collection[str]) -> bool:
    """Whether it is a role's usual name, or one of the user's `names`."""
    key = name_key(name[:80])
    return key in _KNOWN or key in names or bool(LABEL_PREFIX.fullmatch(key))


def _row(cells: list[str], delimiter: str, lines: range, names: Collection[str]) -> Layout:
    filled = list(filter(None, map(str.strip, cells)))
    sampled = filled[:_SAMPLED_CELLS] + filled[_SAMPLED_CELLS:][-20:]
    known = sum(has_role(cell, names) for cell in sampled)
    numbers = sum(bool(NUMBER_LIKE.fullmatch(cell)) for cell in filled[:_SAMPLED_CELLS])
    return Layout(delimiter, cells, lines.start, lines.stop, known, len(filled), numbers)


def _rows(text: str, delimiter: str, names: Collection[str]) -> list[Layout]:
    reader, rows, line = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter), [], 0
    with suppress(csv.Error):
        for cells in islice(reader, 2 * _MOST_TITLE_ROWS):
            rows.append(_row(cells, delimiter, range(line, reader.line_num), names))
            line = reader.line_num
    return [row for row in rows if row.filled]


def _header(rows: list[Layout]) -> Layout | None:
    """The first row that is as full as the table. A later one replaces it only if it has more of
    a header about it, and no row of data lies between."""
    fullest = sorted(row.filled for row in rows)[len(rows) * 3 // 4]
    width = Counter(len(row.header) for row in reversed(rows)).most_common(1)[0][0]
    has_numbers = any(row.numbers for row in rows[1:])
    best = None
    for row in rows[:_MOST_TITLE_ROWS]:
        if 2 * row.filled <= fullest and not (
            row.known > 1 or (row.known and len(row.header) == width == 2)
        ):
            continue
        if best is None:
            best = row
            continue
        fits, fitted = len(row.header) == width, len(best.header) == width
        wordy = has_numbers and not row.numbers
        if (row.known > best.known and (wordy or row.known > 1 or not fitted)) or (
            wordy and fits and not fitted and not best.known
        ):
            best = row
        elif fitted or best.known > 1:
            break
    return best


def find_layout(text: str, names: Collection[str] = ()) -> Layout | None:
    """`names` are further column names that the header is known to have, as `name_key`s."""
    return _layout(text, frozenset(names))


@lru_cache(maxsize=1)
def _layout(text: str, names: frozenset[str]) -> Layout | None:
    """A file's head is looked at to recognise it, and again to read it."""
    ranked, absent = [], [delimiter for delimiter in _DELIMITERS if delimiter not in text]
    for delimiter in (own for own in _DELIMITERS if own not in absent[1:]):  # those cut alike
        rows = _rows(text, delimiter, names)
        if rows and (found := _header(rows)):
            below = [len(row.header) for row in rows if row.first_line > found.first_line]
            regular = 2 * below.count(len(found.header)) >= len(below)
            wide = len(found.header) > 1
            rank = (wide and found.known > 0, wide and regular, found.known, wide)
            ranked.append(((*rank, -found.first_line, len(found.header)), found))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None


def find_header(grid: Iterable[list[str]], names: Collection[str]) -> Layout | None:
    """The same for rows that are already cut into cells."""
    numbered = enumerate(islice(grid, 2 * _MOST_TITLE_ROWS))
    rows = [row for k, cells in numbered if (row := _row(cells, "", range(k, k + 1), names)).filled]
    return _header(rows) if rows else None
