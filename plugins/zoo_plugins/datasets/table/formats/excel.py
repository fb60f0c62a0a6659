"""Workbooks of Excel and LibreOffice. A formula counts as its stored result."""

import io
import re
import zipfile
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.errors import ZooError, require_extra
from zoo.memory import require_memory
from zoo_plugins.datasets.table.formats.values import as_text, column_of, sheet_of
from zoo_plugins.datasets.table.layout import find_header
from zoo_plugins.datasets.table.sheet import Dialect, NoTable, Sheet

SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")

_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]{1,3})(\d{1,9})"[^>]*(?<!/)>')
_BYTES_PER_CELL = 100


def recognises(head: bytes, suffix: str) -> bool:
    inside = head.startswith(b"PK") and b"xl/workbook.xml" in head
    return inside or (suffix in SUFFIXES and head.startswith((b"PK", b"\xd0\xcf\x11\xe0")))


def _check_size(content: bytes, path: Path) -> None:
    """A sheet is laid out in full, up to its farthest cell."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        require_memory(4 * sum(member.file_size for member in archive.infolist()), str(path))
        for name in (n for n in archive.namelist() if n.startswith("xl/worksheets/")):
            letters, height = set(), 0
            for cell in _FILLED_CELL.finditer(archive.read(name)):
                letters.add(cell[1])
                height = max(height, int(cell[2]))
            widths = (sum((c - 64) * 26**k for k, c in enumerate(word[::-1])) for word in letters)
            width = max(widths, default=0)
            what = f"{path.name}, which has cells out to row {height:,} and column {width:,},"
            require_memory(_BYTES_PER_CELL * height * width, what)


def _column(cells: tuple[Any, ...]) -> Any:
    """Excel keeps every number as a float."""
    values = [None if cell == "" else cell for cell in cells]
    if all(value is None or type(value) in (float, int) for value in values):
        whole = all(value is None or as_text(value).lstrip("-").isdigit() for value in values)
        return column_of(int(v) if whole and v is not None else v for v in values)
    return column_of(map(as_text, values))


def _table(grid: list[list[Any]], path: Path, dialect: Dialect) -> Sheet | None:
    grid = [row for row in grid if any(map(as_text, row))]
    layout = find_header((list(map(as_text, row)) for row in grid), dialect.names)
    if not layout or not (rows := grid[layout.last_line :]):
        return None
    table = sheet_of(path, layout.header, list(map(_column, zip(*rows, strict=True))))
    titles = [" ".join(map(as_text, row)).strip()[:30] for row in grid[: layout.first_line]]
    return replace(table, skipped={"it is above the header": titles})


def read(content: bytes, path: Path, dialect: Dialect) -> dict[str, Sheet]:
    calamine = require_extra("python_calamine", "tables", "Reading a workbook")
    try:
        if content.startswith(b"PK"):
            _check_size(content, path)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(content))
        grids = {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python()
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise ZooError(f"{path.name} is damaged, incomplete or encrypted ({error}).") from error
    tables = {name: t for name, grid in grids.items() if (t := _table(grid, path, dialect))}
    if not tables:
        raise NoTable(f"{path.name} has no sheet with rows under a header.")
    return tables
