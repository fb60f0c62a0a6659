"""Reading one CSV, TSV or Parquet file into named columns."""

import codecs
import io
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array, name_key
from zoo.errors import ZooError, listing, require_extra
from zoo.memory import require_memory
from zoo_plugins.datasets.table import quotes
from zoo_plugins.datasets.table.layout import NUMBER_LIKE, Layout, find_layout

SUFFIXES = (".csv", ".tsv", ".parquet")
MAX_COLUMNS = 100_000
INDEX = "(unnamed)"
"""How the key of a column without a name begins, such as a data frame's index."""

_HEAD_BYTES = 2**22


@dataclass(frozen=True)
class Dialect:
    """How to read text. `names` are column names that the user has given."""

    encoding: str = "utf-8-sig"
    multiline: bool | None = None
    names: Collection[str] = ()


@dataclass(frozen=True, eq=False)
class Sheet:
    """`columns` are Arrow arrays by `name_key`, or as typed if two names share one. Those of a
    text file hold trimmed strings. `skipped` lists the lines that are no rows, by reason."""

    paths: Sequence[Path]
    columns: dict[str, Any]
    typed: Mapping[str, str]
    skipped: Mapping[str, Sequence[str]] = field(default_factory=dict)
    notes: Sequence[str] = ()

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def name(self) -> str:
        return "+".join(path.name for path in self.paths)

    def is_nested(self, name: str) -> bool:
        return bool(self.columns[name].type.num_fields)

    def strings(self, name: str) -> Array:
        return np.asarray(
            self.columns[name].cast("string").fill_null("").to_numpy(zero_copy_only=False)
        )


def _head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def is_table(path: Path) -> bool:
    head = _head(path)
    if head.startswith((b"PAR1", codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    if head.lstrip().startswith((b"{", b"[")):
        return False
    text = head.decode("utf-8-sig", errors="replace")
    layout = text.count("\ufffd") + text.count("\0") < len(text) / 5 and find_layout(text)
    return bool(
        layout and (layout.known or (layout.filled > 1 and path.suffix.lower() in SUFFIXES))
    )


def _parse(body: str, layout: Layout, path: Path) -> tuple[list[Any], dict[str, list[str]]]:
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
    content = body.replace("\xa0", " ").encode() + b"\n"
    table = arrow_csv.read_csv(
        io.BytesIO(content),
        arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=2**26),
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
    columns = [compute.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
    empty = pa.scalar("")
    filled = np.asarray(reduce(compute.or_, (compute.not_equal(c, empty) for c in columns)))
    repeats = np.flatnonzero(filled)
    for column, name in zip(columns, header, strict=True):
        if len(repeats):
            repeats = repeats[
                np.asarray(compute.equal(column.take(repeats), name.strip(" \t\ufeff")))
            ]
    skipped["it repeats the header"] = [f"row {row + 1}" for row in repeats]
    kept = np.setdiff1d(np.flatnonzero(filled), repeats)
    return columns if len(kept) == len(filled) else [c.take(kept) for c in columns], skipped


def _read_text(path: Path, dialect: Dialect, headless: bool) -> Sheet:
    try:
        text = path.read_text(dialect.encoding)
    except (UnicodeError, LookupError) as error:
        raise ZooError(
            f"{path.name} is not {dialect.encoding.removesuffix('-sig')} text ({error}). "
            "Save it as UTF-8, or name its encoding, as in --set data.encoding=cp1252 or utf-16."
        ) from error
    if not (layout := find_layout(text[:_HEAD_BYTES], dialect.names)):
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
    del text
    if len(above) < layout.last_line or not body.strip():
        raise ZooError(f"{path.name} has a header ({listing(header, 6)}) but no rows.")
    try:
        body, stray = quotes.repair(
            body, layout.delimiter, len(header), layout.last_line + 1, dialect.multiline
        )
    except ZooError as error:
        raise ZooError(f"In {path.name}, {error}") from error
    columns, skipped = _parse(body, layout, path)
    titles = (line.strip(f' \t"{layout.delimiter}') for line in above[: layout.first_line])
    skipped["it is above the header"] = [t[:30] for t in titles if t and not t.startswith("sep=")]
    note = f"In {path.name}, stray quotes are read as text, on line(s) {listing(stray, 5)}."
    return _named(path, header, columns, skipped, [note] * bool(stray))


def _named(
    path: Path,
    header: Sequence[str],
    columns: Sequence[Any],
    skipped: Mapping[str, Sequence[str]],
    notes: Sequence[str],
) -> Sheet:
    names = [name.strip(" \t\xa0\ufeff") for name in header]
    keys = list(map(name_key, names))
    counts = Counter(keys)
    by_key, typed = {}, {}
    for number, (name, key, column) in enumerate(zip(names, keys, columns, strict=True), 1):
        if not key or key.startswith(("unnamed:", "__index")):
            if column.type == "string" and not any(column.unique().to_pylist()):
                continue  # after a separator at the end of each line
            key = f"{INDEX} {number}"
            name = name or f"column {number}"
        elif counts[key] > 1:  # x_0 and X_0 are two features, but Pitch and pitch are a slip
            key = re.sub(r"[^\W\d_]{2,}", lambda word: word[0].lower(), name)
        if key in by_key:
            raise ZooError(f"{path.name} has more than one column named {key}.")
        by_key[key], typed[key] = column, name
    if not by_key or not len(columns[0]):
        raise ZooError(f"{path.name} has no rows under a header.")
    return Sheet([path], by_key, typed, skipped, notes)


def read_table(path: Path, dialect: Dialect, headless: bool = False) -> Sheet:
    """If `headless`, a first row of numbers is data, and the columns are numbered."""
    pa = require_extra("pyarrow", "tables", "Reading a table")
    require_memory(4 * path.stat().st_size, str(path))
    try:
        with path.open("rb") as start:
            if start.read(4) != b"PAR1":
                return _read_text(path, dialect, headless)
        from pyarrow import parquet

        file = parquet.ParquetFile(path)
        require_memory(4 * file.metadata.num_rows * file.metadata.num_columns, str(path))
        table = file.read()
        table.validate(full=True)
        return _named(path, table.column_names, [c.combine_chunks() for c in table.columns], {}, [])
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ZooError(f"{path.name} is damaged or incomplete ({error}).") from error


def stack(tables: Mapping[str, Sheet]) -> Sheet:
    """One table from one for each split, with a `split` column."""
    import pyarrow as pa

    parts = list(tables.values())
    typed = {key: name for table in reversed(parts) for key, name in table.typed.items()}
    columns, notes = {}, [note for table in parts for note in table.notes]
    for key in dict.fromkeys(key for table in parts for key in table.columns):
        kinds = {table.columns[key].type for table in parts if key in table.columns}
        nested = [kind for kind in kinds if kind.num_fields]
        kind = kinds.pop() if len(kinds) == 1 else nested[0] if nested else pa.string()
        columns[key] = pa.concat_arrays(
            [
                t.columns[key].cast(kind) if key in t.columns else pa.nulls(len(t), kind)
                for t in parts
            ]
        )
    for table in parts:
        if lacking := [typed[key] for key in columns if key not in table.columns]:
            notes.append(f"{table.name} lacks the column(s) {listing(lacking, 5)}.")
    columns["split"] = pa.array(np.repeat(list(tables), list(map(len, parts))).tolist())
    skipped: dict[str, list[str]] = defaultdict(list)
    for table in parts:
        for reason, lines in table.skipped.items():
            skipped[reason] += lines
    return Sheet([table.paths[0] for table in parts], columns, typed, skipped, notes)
