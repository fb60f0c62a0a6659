"""Telling the quotes that belong to a table's format from those that belong to its text.

A CSV parser takes a quote at the start of a cell to run until the next one, over any number of
lines. In a file that was written without quoting, that swallows rows.
"""

import re
from collections.abc import Callable
from functools import cache

from zoo.errors import ZooError
from zoo_plugins.datasets.table.layout import NUMBER_LIKE

_SAMPLED_LINES, _FEW_VALUES = 200, 20


def _cell(delimiter: str) -> str:
    return rf'(?:"(?:[^"]++|"")*+" *+|(?!")[^{re.escape(delimiter)}\n]*+)'


def _splitter(delimiter: str) -> Callable[[str], list[str]]:
    """Cuts one line into cells. A quote that does not enclose a whole cell is text."""
    mark = re.escape(delimiter)
    cell = re.compile(rf'(?:^|{mark})(?:"((?:[^"]++|"")*+)" *+(?={mark}|$)|([^{mark}]*+))')
    return lambda line: [a.replace('""', '"') or b for a, b in cell.findall(line)]


def _row_test(body: str, delimiter: str, width: int) -> Callable[[str], bool]:
    """Whether a line is a whole row by itself, judged by the rows that have no quotes."""
    split = _splitter(delimiter)
    lines = body.split("\n", 10 * _SAMPLED_LINES)[: 10 * _SAMPLED_LINES]
    rows = [row for line in lines if len(row := split(line)) == width and not line.count('"') % 2]
    tests: list[Callable[[str], object]] = []
    optional = [not all(map(str.strip, column)) for column in zip(*rows, strict=True)]
    for column in zip(*rows[:_SAMPLED_LINES], strict=True) if rows else [()] * width:
        cells = [cell.strip() for cell in column if cell.strip()]
        values = set(cells)
        if cells and all(map(NUMBER_LIKE.fullmatch, cells)):
            tests.append(NUMBER_LIKE.fullmatch)
        elif (
            cells and len(values) <= min(_FEW_VALUES, len(cells) / 4) and " " not in "".join(values)
        ):
            tests.append(values.__contains__)
        else:
            tests.append(
                bool if not cells or any(" " in c for c in cells) else lambda c: " " not in c
            )

    def is_row(line: str) -> bool:
        cells = [cell.strip() for cell in split(line)]
        pairs = zip(cells, tests, optional or [False] * width, strict=False)
        return len(cells) == width and all(test(c) if c else may for c, test, may in pairs)

    return is_row


def _spans_lines(record: str, number: int, is_row: Callable[[str], bool], whole: bool) -> bool:
    """Whether a quoted stretch over several lines is one cell, and not rows between stray quotes.
    `whole` says that it would give the right number of cells."""
    first, *rest = (is_row(line) for line in record.split("\n") if line.strip())
    like_rows = 2 * sum(rest) > len(rest)
    if whole and like_rows and any(rest[:-1]) and not first:
        raise ZooError(
            f"line {number} opens a quote that swallows {len(rest)} more line(s), which look like "
            "rows. Close or remove the quote, or pass --set data.multiline=true if it is one cell."
        )
    return not (first and (like_rows or not whole))


def repair(
    body: str, delimiter: str, width: int, first_line: int, multiline: bool | None
) -> tuple[str, list[int]]:
    """The text with stray quotes escaped, and the numbers of the lines that had any.
    `multiline` says whether a cell may span lines; by default each case is judged."""
    cell = _cell(delimiter)
    record = re.compile(rf"{cell}(?:{re.escape(delimiter)}{cell})*+(?=\n|\Z)")
    split, row_test = _splitter(delimiter), cache(lambda: _row_test(body, delimiter, width))
    pieces, repaired, copied, position, number = [], [], 0, 0, first_line
    while (quote := body.find('"', position)) >= 0:
        start = body.rfind("\n", position, quote) + 1 or position
        number += body.count("\n", position, start)
        end = body.find("\n", start) % (len(body) + 1)
        found = record.match(body, start)
        if found and found.end() > end:
            keep = multiline
            if keep is None:
                whole = len(split(found[0].replace("\n", " "))) == width
                keep = _spans_lines(found[0], number, row_test(), whole) if width > 1 else True
            found = found if keep else None
        if found:
            end = found.end()
        else:
            cells = ('"' + cell.replace('"', '""') + '"' for cell in split(body[start:end]))
            pieces += [body[copied:start], delimiter.join(cells)]
            repaired.append(number)
            copied = end
        number += body.count("\n", start, end + 1)
        position = end + 1
    return "".join([*pieces, body[copied:]]), repaired
