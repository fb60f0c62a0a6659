"""CSV and TSV."""

import codecs
import io
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.table import quotes
from zoo_plugins.datasets.table.layout import NUMBER_LIKE, Layout, find_layout
from zoo_plugins.datasets.table.sheet import MAX_COLUMNS, Dialect, Sheet, named

SUFFIXES = (".csv", ".tsv")
HEAD_BYTES, _GLANCE_BYTES = 2**22, 2**16
_WIDE = 1000
# In ASCII, what a cell may be padded with. Between quotes, so may a line break.
_PADDING = ' \t\v\f\r\x1c\x1d\x1e\x1f"'


def _mostly_text(head: bytes) -> str:
    """Empty if it is not."""
    text = head.decode("utf-8-sig", errors="replace")
    return text if text.count("\ufffd") + text.count("\0") < len(text) / 5 else ""


def recognises(head: bytes, suffix: str) -> bool:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    if head.lstrip().startswith((b"{", b"[")):
        return False
    text = _mostly_text(head[:_GLANCE_BYTES]) and _mostly_text(head)
    layout = text and find_layout(text)
    return bool(layout and (layout.known or (layout.filled > 1 and suffix in SUFFIXES)))


def _rows_of(columns: list[Any], cells: list[str]) -> Array:
    """The rows that hold just these cells. The first few columns rule out nearly all."""
    from pyarrow import compute

    rows = np.arange(len(columns[0]))
    for column, cell in zip(columns, cells, strict=True):
        if not len(rows := rows[np.asarray(compute.equal(column.take(rows), cell))]):
            break
    return rows


def parse(body: str, layout: Layout, path: Path) -> tuple[list[Any], dict[str, list[str]]]:
    import pyarrow as pa
    from pyarrow import compute
    from pyarrow import csv as arrow_csv

    header, delimiter, ragged = layout.header, layout.delimiter, []
    skipped: dict[str, list[str]] = defaultdict(list)

    def irregular(row: Any) -> str:
        if row.text.startswith("#"):
            skipped["it is a comment"].append(row.text[:30])
        elif row.text.strip(f' \t"{delimiter}'):
            ragged.append(row)
        return "skip"

    keys = [str(number) for number in range(len(header))]
    content = body.replace("\xa0", " ").encode() + b"\n" * (not body.endswith("\n"))
    # A block must hold any row. Each column is picked from all over it, which is slow in a big one.
    block = 2**24 if len(header) > _WIDE else 2**26
    table = arrow_csv.read_csv(
        io.BytesIO(content),
        arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=block),
        arrow_csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=irregular
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    )
    if ragged:
        line = layout.last_line + 1 + body.count("\n", 0, max(0, body.find(ragged[0].text[:200])))
        raise ZooError(
            f"In {path.name}, line {line} ({ragged[0].text[:60]!r}) has {ragged[0].actual_columns} "
            f"cell(s), but the header has {len(header)}. Remove it, complete it, or put quotes "
            f"round any cell that contains {delimiter!r}."
        )
    columns = [column.combine_chunks() for column in table.columns]
    if not body.isascii() or any(mark in body for mark in _PADDING):
        columns = list(map(compute.utf8_trim_whitespace, columns))
    count = len(columns[0])
    blank = _rows_of(columns, [""] * len(header))
    repeats = np.setdiff1d(_rows_of(columns, [name.strip(" \t\ufeff") for name in header]), blank)
    skipped["it repeats the header"] = [f"row {row + 1}" for row in repeats]
    kept = np.setdiff1d(np.arange(count), np.append(blank, repeats))
    return columns if len(kept) == count else [c.take(kept) for c in columns], skipped


def decoded(content: bytes, path: Path, dialect: Dialect) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), dialect.encoding).read()
    except (UnicodeError, LookupError) as error:
        raise ZooError(
            f"{path.name} is not {dialect.encoding.removesuffix('-sig')} text ({error}). "
            "Save it as UTF-8, or name its encoding, as in --set data.encoding=cp1252 or utf-16."
        ) from error


def _with_opensmile_id(table: Sheet) -> Sheet:
    """openSMILE's first column is the clip's name in single quotes, and the time follows."""
    from pyarrow import compute

    if list(table.columns)[:2] not in (["name", "frame_time"], ["name", "frame_index"]):
        return table
    table.columns["name"] = compute.utf8_trim(table.columns["name"], "'")
    return table if "id" in table.columns else table.rekeyed("name", "id")


def read(content: bytes, path: Path, dialect: Dialect) -> dict[str, Sheet]:
    return {"": from_text(decoded(content, path, dialect), path, dialect)}


def from_text(text: str, path: Path, dialect: Dialect, headless: bool = False) -> Sheet:
    """If `headless`, a first row of numbers is data, and the columns are numbered."""
    if not (layout := find_layout(text[:HEAD_BYTES], dialect.names)):
        raise ZooError(f"{path.name} has no header with column names.")
    if len(layout.header) > MAX_COLUMNS:
        raise ZooError(f"{path.name} has more than {MAX_COLUMNS:,} columns, which is the limit.")
    header = layout.header
    counting = [cell.strip() for cell in header if cell.strip()] == list(
        map(str, range(layout.filled))
    )
    if headless and not counting and any(NUMBER_LIKE.fullmatch(cell.strip()) for cell in header):
        header = list(map(str, range(len(header))))
        layout = Layout(layout.delimiter, header, layout.first_line, layout.first_line, 0, 0, 0)
    *above, body = text.split("\n", layout.last_line)
    if len(above) < layout.last_line or not body.strip():
        raise ZooError(f"{path.name} has a header ({listing(header, 6)}) but no rows.")
    try:
        body, stray = quotes.repair(
            body, layout.delimiter, len(header), layout.last_line + 1, dialect.multiline
        )
    except ZooError as error:
        raise ZooError(f"In {path.name}, {error}") from error
    columns, skipped = parse(body, layout, path)
    titles = (line.strip(f' \t"{layout.delimiter}') for line in above[: layout.first_line])
    skipped["it is above the header"] = [t[:30] for t in titles if t and not t.startswith("sep=")]
    note = f"In {path.name}, stray quotes are read as text, on line(s) {listing(stray, 5)}."
    return _with_opensmile_id(named(path, header, columns, skipped, [note] * bool(stray)))
