"""The table of samples, with what lies around it and what the user has said of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from functools import cached_property
from pathlib import Path

import numpy as np

from zoo.data import Array, Source, media_kind, name_key, split_name
from zoo.errors import unknown
from zoo_plugins.datasets.table import clips, features
from zoo_plugins.datasets.table.cells import Cells
from zoo_plugins.datasets.table.column_types import AskedType
from zoo_plugins.datasets.table.files import Dialect, Sheet
from zoo_plugins.datasets.table.locator import Locator, folders_beside
from zoo_plugins.datasets.table.roles import Roles, find_columns


def matching(
    table: Sheet, patterns: Sequence[str], free: Sequence[str], strict: bool = True
) -> list[str]:
    """The `free` columns that names or patterns such as `mfcc*` stand for, in their order."""
    allowed, names = set(free), []
    for pattern, key in zip(patterns, find_columns(table, patterns), strict=True):
        if key not in allowed and re.search(r"[*?\[]", pattern):
            fits = re.compile(translate(name_key(pattern))).match
            found = features.in_natural_order(name for name in free if fits(name.lower()))
        else:
            found = [key] if key and key in allowed else []
        if strict and not found:
            raise unknown("folder, table or input column", pattern, free)
        names += found
    return list(dict.fromkeys(names))


@dataclass(eq=False)
class Survey:
    """`ignored` holds the keys of columns, tables and folders, and `types` the types that the user
    gives to columns. `reasons` receives why a column is left out."""

    source: Source
    dialect: Dialect
    cells: Cells
    roles: Roles
    sides: dict[str, Sheet]
    ignored: set[str]
    types: Mapping[str, AskedType]
    reasons: dict[str, str] = field(default_factory=dict)

    @property
    def table(self) -> Sheet:
        return self.cells.table

    @property
    def home(self) -> Path:
        return self.table.paths[0].parent

    @property
    def format_1(self) -> bool:
        return self.source.reading.get("format") == 1

    @cached_property
    def free(self) -> list[str]:
        """The columns that `data.features` may name."""
        lent = ("text", "transcript", *self.roles.turns)
        taken = {column for column, role in self.roles.by_column.items() if role not in lent}
        taken = (taken - self.types.keys()) | self.ignored
        return [name for name in self.table.columns if name not in taken]

    @cached_property
    def labels(self) -> dict[str, Array]:
        return {target: self.cells.label(column) for target, column in self.roles.labels.items()}

    @cached_property
    def trusted(self) -> Array:
        """[N]: the rows whose labels may decide anything: those outside the test split."""
        if not (split := self.roles.single.get("split")):
            return np.ones(len(self.table), dtype=bool)
        return np.array([split_name(word) != "test" for word in self.table.strings(split)])

    @cached_property
    def folders(self) -> list[Path]:
        if self.table.paths[0].exists():
            self.source.watch(self.home)
        found = folders_beside(self.table)
        return [self.source.watch(p) for p in found if name_key(p.name) not in self.ignored]

    @cached_property
    def locator(self) -> Locator:
        return Locator(self.source, self.home, self.folders)

    def feature_files(self, folder: Path) -> list[Path]:
        """A folder's files of the first kind that some id has."""
        files = clips.visible_files(folder)
        for suffix in clips.SUFFIXES:
            own = [path for path in files if path.suffix.lower() == suffix]
            if any(clips.files_by_id(own, self.cells.ids)):
                return own
        return []

    def media_files(self, folder: Path, kind: str) -> list[Path]:
        """A folder's files of one kind. The sound may be that of its videos."""
        files = clips.visible_files(folder)
        own = [path for path in files if media_kind(path.name) == kind]
        return own if own or kind != "sound" else self.media_files(folder, "video")
