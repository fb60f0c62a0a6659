"""From typed values to the columns of a sheet: numbers, strings, or lists of numbers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from zoo.errors import listing
from zoo_plugins.datasets.table.sheet import Sheet, named

_LARGEST_EXACT = 2**53


def as_text(value: Any) -> str:
    """A whole number has no `.0`, so that it can name a file."""
    if value is None or (isinstance(value, float) and value != value):
        return ""
    whole = isinstance(value, float) and value.is_integer() and abs(value) < _LARGEST_EXACT
    return str(int(value) if whole else value).strip()


def column_of(values: Iterable[Any]) -> Any:
    """An Arrow array. Values of mixed types become text."""
    import pyarrow as pa

    plain = [value.tolist() if hasattr(value, "tolist") else value for value in values]
    with suppress(pa.ArrowException, OverflowError):
        return pa.array(plain, from_pandas=True)
    return pa.array(map(as_text, plain), pa.string())


def _plain(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """A record gives a column for each field. None stands for what no column can hold."""
    import pyarrow as pa
    from pyarrow import compute, types

    column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    kind = leaf = column.type
    while leaf.num_fields and not types.is_struct(leaf):
        leaf = leaf.field(0).type
    is_text = leaf in (pa.string(), pa.large_string(), pa.string_view(), pa.null())
    if types.is_dictionary(kind):
        yield from _plain(name, column_of(column.to_pylist()))
    elif types.is_struct(kind):
        for field, values in zip(kind, column.flatten(), strict=True):
            yield from _plain(f"{name}.{field.name}", values)
    elif kind == leaf and is_text:
        yield name, compute.utf8_trim_whitespace(column.cast("string")).fill_null("")
    elif types.is_floating(kind):
        numbers = column.cast("float64") if types.is_float16(kind) else column
        yield name, compute.if_else(compute.is_nan(numbers), None, numbers)
    elif types.is_temporal(kind):
        yield name, pa.array(map(as_text, column.to_pylist()), pa.string())
    elif kind != leaf and is_text and kind.field(0).type == leaf:
        yield name, pa.array(" ".join(map(as_text, row or ())) for row in column.to_pylist())
    else:
        yield name, None if is_text or types.is_struct(leaf) else column


def sheet_of(path: Path, header: Sequence[object], columns: Sequence[Any]) -> Sheet:
    """From Arrow arrays of any type."""
    pairs = [p for h, c in zip(header, columns, strict=True) for p in _plain(as_text(h), c)]
    kept = [(name, column) for name, column in pairs if column is not None]
    odd = [name for name, column in pairs if column is None]
    note = f"In {path.name}, {listing(odd, 5)} hold(s) lists of records or lists, and is not used."
    return named(path, [n for n, _ in kept], [c for _, c in kept], {}, [note] * bool(odd))
