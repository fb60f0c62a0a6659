"""Reading one file of tables, in any of the formats, packed with gzip or not."""

import gzip
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path

from zoo.errors import ZooError, listing, require_extra
from zoo.memory import require_memory
from zoo_plugins.datasets.table.formats import FORMATS, Format, delimited
from zoo_plugins.datasets.table.layout import has_role
from zoo_plugins.datasets.table.sheet import INDEX, Dialect, NoTable, Sheet, stack
from zoo_plugins.datasets.table.split_codes import SPLITS, is_split_word, splits_of

__all__ = ["INDEX", "Dialect", "Sheet", "is_table", "read_table", "read_tables", "stack"]

SUFFIXES = tuple(suffix for kind in FORMATS for suffix in kind.SUFFIXES)


def unpacked_name(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def suffix_of(path: Path) -> str:
    return unpacked_name(path).suffix.lower()


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    try:
        with path.open("rb") as file:
            yield gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (OSError, EOFError, zlib.error) as error:
        raise ZooError(f"{path.name} is damaged or incomplete ({error}).") from error


def content_of(path: Path) -> bytes:
    """A packed file is measured first, a piece at a time, as the size that it states may lie."""
    require_memory(4 * path.stat().st_size, str(path))
    with _opened(path) as file:
        while isinstance(file, gzip.GzipFile) and file.read(2**24):
            require_memory(4 * file.tell(), f"{path}, unpacked,")
        file.seek(0)
        return file.read()


def _format(head: bytes, path: Path) -> Format | None:
    return next((kind for kind in FORMATS if kind.recognises(head, suffix_of(path))), None)


def is_table(path: Path) -> bool:
    with _opened(path) as file:
        return _format(file.read(delimited.HEAD_BYTES), path) is not None


def read_tables(path: Path, dialect: Dialect) -> dict[str, Sheet]:
    """A file's tables by name. Those that are named after splits become one."""
    pa = require_extra("pyarrow", "tables", "Reading a table")
    content = content_of(path)
    try:
        kind = _format(content[: delimited.HEAD_BYTES], path) or delimited
        tables = kind.read(content, path, dialect)
        splits = splits_of(filter(is_split_word, tables))
        if len(splits) < 2 or len(set(splits.values())) < len(splits):
            return tables
        parts = {split: tables.pop(name) for name, split in splits.items()}
        whole = stack({split: parts[split] for split in SPLITS if split in parts})
        return {"": replace(whole, paths=[path])} | tables
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ZooError(f"{path.name} is damaged or incomplete ({error}).") from error


def _only_table(tables: Mapping[str, Sheet], path: Path, dialect: Dialect) -> Sheet:
    known = [n for n, t in tables.items() if any(has_role(k, dialect.names) for k in t.columns)]
    chosen = [""] if "" in tables else known or list(tables)
    if len(chosen) > 1:
        raise NoTable(f"{path.name} has several tables ({listing(chosen)}). Give each a file.")
    table, others = tables[chosen[0]], [name for name in tables if name not in chosen]
    note = f"In {path.name}, the sheet(s) {listing(others, 5)} are not used."
    return replace(table, notes=[*table.notes, note]) if others else table


def read_table(path: Path, dialect: Dialect) -> Sheet:
    return _only_table(read_tables(path, dialect), path, dialect)
