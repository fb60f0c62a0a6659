"""Parquet."""

import io
from pathlib import Path

from zoo.memory import require_memory
from zoo_plugins.datasets.table.sheet import Dialect, Sheet, named

SUFFIXES = (".parquet",)


def recognises(head: bytes, suffix: str) -> bool:
    return head.startswith(b"PAR1")


def read(content: bytes, path: Path, dialect: Dialect) -> dict[str, Sheet]:
    from pyarrow import parquet

    file = parquet.ParquetFile(io.BytesIO(content))
    require_memory(4 * file.metadata.num_rows * file.metadata.num_columns, str(path))
    table = file.read()
    table.validate(full=True)
    return {"": named(path, table.column_names, [c.combine_chunks() for c in table.columns])}
