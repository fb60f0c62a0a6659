"""A table in memory, whatever its format was."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array, name_key
from zoo.errors import ZooError, listing

MAX_COLUMNS = 100_000
INDEX = "(unnamed)"
"""How the key of a column without a name begins, such as a data frame's index."""


class NoTable(ZooError):
    """A sound file that is not one table, such as settings. In a folder, it is passed over."""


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

    def rekeyed(self, old: str, new: str) -> "Sheet":
        """With a column under another key, such as that of a role. It keeps its typed name."""
        return replace(
            self,
            columns={new if key == old else key: c for key, c in self.columns.items()},
            typed={new if key == old else key: name for key, name in self.typed.items()},
        )


def named(
    path: Path,
    header: Sequence[str],
    columns: Sequence[Any],
    skipped: Mapping[str, Sequence[str]] | None = None,
    notes: Sequence[str] = (),
) -> Sheet:
    if len(header) > MAX_COLUMNS:
        raise ZooError(f"{path.name} has more than {MAX_COLUMNS:,} columns, which is the limit.")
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
    return Sheet([path], by_key, typed, skipped or {}, notes)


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
