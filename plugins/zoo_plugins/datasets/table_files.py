"""Reading one CSV, TSV or Parquet file into named columns."""

import codecs
import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array
from zoo.errors import ZooError, listing, require_extra
from zoo.memory import require_memory

SUFFIXES = (".csv", ".tsv", ".parquet")
ROLES = {
    "id": ("id", "sample_id", "utterance_id", "segment_id"),
    "label": ("label", "labels", "target"),
    "split": ("split", "mode", "partition", "subset"),
    "group": ("group", "speaker", "speaker_id", "subject", "subject_id", "video_id"),
    "text": ("text", "sentence", "utterance"),
    "transcript": ("transcript",),
}
MAX_COLUMNS = 100_000

_DELIMITERS = ",;\t|"
_HEAD_BYTES = 2**22
_MOST_TITLE_ROWS = 30
_KNOWN = {name for names in ROLES.values() for name in names}


def normalise(name: str) -> str:
    """`Sample ID` and `sampleId` both become `sample_id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name.strip(" \t\xa0\ufeff#"))
    return re.sub(r"[\s-]+", "_", spaced).lower()


@dataclass(frozen=True)
class Table:
    """`columns` are Arrow arrays; those of a text file hold trimmed strings."""

    path: Path
    columns: dict[str, Any]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def is_nested(self, name: str) -> bool:
        return bool(self.columns[name].type.num_fields)

    def strings(self, name: str) -> Array:
        return np.asarray(
            self.columns[name].cast("string").fill_null("").to_numpy(zero_copy_only=False)
        )


def _layout(text: str) -> tuple[str, int, list[str], bool] | None:
    """The delimiter, the header's last line and its cells, and whether it has a known name."""
    candidates = []
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        try:
            for cells in islice(reader, _MOST_TITLE_ROWS):
                filled = [normalise(cell) for cell in cells if cell.strip()]
                known = any(re.sub(r"_?\d+$", "", name) in _KNOWN for name in filled)
                worded = sum(not re.fullmatch(r"[\d.,_+e]+", name) for name in filled)
                if filled and (known or len(filled) > 1):
                    rank = (
                        known,
                        len(filled) if known else min(worded, 3),
                        -reader.line_num,
                        len(filled),
                    )
                    candidates.append((rank, (delimiter, reader.line_num, cells, known)))
                if known and len(filled) > 2:
                    break
        except csv.Error:
            continue
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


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
    layout = text.count("\ufffd") + text.count("\0") < len(text) / 5 and _layout(text)
    return bool(layout and (layout[3] or path.suffix.lower() in SUFFIXES))


def _read_text(path: Path, encoding: str) -> tuple[list[str], list[Any]]:
    import pyarrow as pa
    from pyarrow import compute
    from pyarrow import csv as arrow_csv

    try:
        text = path.read_text(encoding)
    except (UnicodeError, LookupError) as error:
        raise ZooError(
            f"{path.name} is not {encoding.removesuffix('-sig')} text ({error}). Save it as UTF-8, "
            "or name its encoding, as in --set data.encoding=cp1252 or utf-16."
        ) from error
    if not (layout := _layout(text[:_HEAD_BYTES])):
        raise ZooError(f"{path.name} has no header with two or more column names.")
    delimiter, line, header, _ = layout
    body = "".join(text.split("\n", line)[line:]).replace("\xa0", " ").encode()
    del text
    if len(header) > MAX_COLUMNS:
        raise ZooError(f"{path.name} has more than {MAX_COLUMNS:,} columns, which is the limit.")
    if not body.strip():
        raise ZooError(f"{path.name} has a header ({listing(header, 6)}) but no rows.")
    ragged = []

    def irregular(row: Any) -> str:
        if row.text.strip(f' \t"{delimiter}') and not row.text.startswith("#"):
            ragged.append(row)
        return "skip"

    keys = [str(number) for number in range(len(header))]
    table = arrow_csv.read_csv(
        io.BytesIO(body),
        arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=2**24),
        arrow_csv.ParseOptions(
            delimiter=delimiter, newlines_in_values=True, invalid_row_handler=irregular
        ),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
    )
    if ragged:
        raise ZooError(
            f"In {path.name}, the row {ragged[0].text[:60]!r} has {ragged[0].actual_columns} "
            f"cell(s), but the header has {len(header)}. Remove it, complete it, or put quotes "
            f"round any cell that contains {delimiter!r}."
        )
    columns = [compute.utf8_trim_whitespace(column.combine_chunks()) for column in table.columns]
    filled = reduce(compute.or_, (compute.not_equal(column, "") for column in columns))
    is_header = (compute.equal(c, name.strip()) for c, name in zip(columns, header, strict=True))
    kept = compute.and_not(filled, reduce(compute.and_, is_header))
    return header, [column.filter(kept) for column in columns]


def read_table(path: Path, encoding: str) -> Table:
    pa = require_extra("pyarrow", "tables", "Reading a table")
    require_memory(4 * path.stat().st_size, str(path))
    try:
        if _head(path).startswith(b"PAR1"):
            from pyarrow import parquet

            file = parquet.ParquetFile(path)
            require_memory(4 * file.metadata.num_rows * file.metadata.num_columns, str(path))
            table = file.read()
            header, columns = (
                table.column_names,
                [column.combine_chunks() for column in table.columns],
            )
        else:
            header, columns = _read_text(path, encoding)
    except pa.ArrowException as error:
        raise ZooError(f"{path.name} is damaged or incomplete ({error}).") from error
    named = [(normalise(name), column) for name, column in zip(header, columns, strict=True)]
    named = [
        (name, column)
        for name, column in named
        if name and not name.startswith(("unnamed:", "__index"))
    ]
    if repeated := [
        name for name, count in Counter(name for name, _ in named).items() if count > 1
    ]:
        raise ZooError(f"{path.name} has more than one column named {listing(repeated)}.")
    if not named or not len(named[0][1]):
        raise ZooError(f"{path.name} has no rows under a header.")
    return Table(path, dict(named))
