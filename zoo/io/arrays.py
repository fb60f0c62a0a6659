"""Columns of numbers or of text, and their CSV form."""

import csv
import io
import re
from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]

# What a spreadsheet would run. Ids such as `-a_b[3]` can call nothing, and stay as they are.
_FORMULA = re.compile(r"\s*[=+@]|[\t\r]|\s*-(?!([\w\[\]$.\-]|(?<=\de)\+)*\Z)")


def is_text(column: Array) -> bool:
    return column.dtype.kind in "OUS"


def to_csv(columns: Mapping[str, Array]) -> str:
    """Text that a spreadsheet would take for a formula gets a leading apostrophe."""

    def inert(text: str) -> str:
        return f"'{text}" if _FORMULA.match(text) else text

    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(inert, columns))
    cells = [map(inert, c) if is_text(c) else c.astype(str) for c in columns.values()]
    writer.writerows(zip(*cells, strict=True))
    return buffer.getvalue()
