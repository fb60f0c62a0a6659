"""A frame of pandas, Polars or Arrow in memory."""

from pathlib import Path
from typing import Any

from zoo.data import name_key
from zoo.errors import require_extra
from zoo_plugins.datasets.table.formats.values import column_of, sheet_of
from zoo_plugins.datasets.table.layout import has_role
from zoo_plugins.datasets.table.sheet import INDEX, Sheet


def is_frame(content: Any) -> bool:
    return hasattr(content, "__arrow_c_stream__") and hasattr(content, "columns")


def _from_pandas(frame: Any, path: Path) -> Sheet:
    """An index that only counts the rows is dropped. Any other that names them is the id."""
    index = frame.index
    counting = index.names == [None] and list(index) == list(range(len(index)))
    levels = [] if counting else [index.get_level_values(k) for k in range(index.nlevels)]
    named = [(level.name, level) for level in levels if level.name not in frame.columns]
    pairs = [*named, *frame.items()]
    columns = [column_of(cells.astype(object).where(cells.notna(), None)) for _, cells in pairs]
    table = sheet_of(path, [name for name, _ in pairs], columns)
    key = name_key(str(index.name))
    is_id = len(levels) == len(named) == 1 and index.is_unique and not has_role(key, ())
    return table.rekeyed(key, f"{INDEX} 1") if is_id and index.name is not None else table


def read(frame: Any) -> Sheet:
    """As if it were a file in the working folder, from which its paths then start."""
    pa, path = require_extra("pyarrow", "tables", "Reading a frame"), Path.cwd() / "the frame"
    if hasattr(frame, "index"):
        return _from_pandas(frame, path)
    table = pa.table(frame)
    return sheet_of(path, table.column_names, table.columns)
