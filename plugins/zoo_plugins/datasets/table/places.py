"""Where each modality is: as found, as the user names it, or as it was in training."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import translate
from pathlib import Path
from typing import Any, Literal

from zoo.data import Source, name_key
from zoo.errors import ZooError, listing, unknown
from zoo_plugins.datasets.table import clips, features
from zoo_plugins.datasets.table.cells import Cells
from zoo_plugins.datasets.table.files import Dialect, Sheet, read_table
from zoo_plugins.datasets.table.roles import Roles, find_columns

Form = Literal["columns", "text", "lists", "paths", "folder", "table"]


@dataclass
class Place:
    """`columns` are keys of the main table or, for a `table`, of that one: by default all its
    features. `file` names a folder or a table, and `decided` is what was guessed of its files."""

    form: Form
    columns: list[str] = field(default_factory=list)
    file: str = ""
    decided: dict[str, Any] = field(default_factory=dict)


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


class Survey:
    """Looks for modalities in and around the table of samples."""

    def __init__(
        self, source: Source, cells: Cells, roles: Roles, sides: dict[str, Sheet], ignored: set[str]
    ) -> None:
        self.source, self.cells, self.roles, self.sides = source, cells, roles, sides
        self.table, self.home = cells.table, cells.table.paths[0].parent
        self.format_1 = source.reading.get("format") == 1
        self.ignored = ignored
        taken = {c for c, role in roles.by_column.items() if role not in ("text", "transcript")}
        self.free = [name for name in self.table.columns if name not in taken | ignored]

    def _holds_paths(self, name: str) -> bool:
        if self.table.columns[name].type not in ("string", "large_string"):
            return False
        if self.cells.holds_numbers(name):
            return False
        first = next((cell for cell in self.table.strings(name) if cell), "").lower()
        exists = (
            first.endswith(clips.SUFFIXES) and "\0" not in first and "/" in first.replace("\\", "/")
        )
        return first.endswith(".npy") or (exists and not self.format_1)

    def folders(self) -> list[Path]:
        found = sorted(self.source.watch(self.home).glob("[!.]*/"))
        return [
            self.source.watch(path) for path in found if name_key(path.name) not in self.ignored
        ]

    def feature_files(self, folder: Path) -> list[Path]:
        """A folder's files of the first kind that some id has."""
        files = clips.visible_files(folder)
        for suffix in clips.SUFFIXES:
            own = [path for path in files if path.suffix.lower() == suffix]
            if any(clips.files_by_id(own, self.cells.ids)):
                return own
        return []

    def _found(self) -> Iterator[tuple[str, Place]]:
        roles = self.roles.by_column
        free = [
            n for n in self.free if n not in roles and not features.why_not_input(n, self.format_1)
        ]
        single = {name: "lists" for name in free if self.table.is_nested(name)}
        single |= {name: "paths" for name in free if name not in single and self._holds_paths(name)}
        for name, form in single.items():
            yield (
                re.sub(r"_(path|file|npy)$", "", name),
                Place("lists" if form == "lists" else "paths", [name]),
            )
        numeric = (name for name in free if name not in single and self.cells.holds_numbers(name))
        for group, members in features.column_groups(numeric).items():
            yield group, Place("columns", members)
        pointed = {
            cell.replace("\\", "/").removeprefix("./").partition("/")[0]
            for name, form in single.items()
            for cell in (self.table.strings(name) if form == "paths" else ())
        }
        for folder in self.folders():
            fit = folder.name not in pointed and not features.why_not_input(
                folder.name, self.format_1
            )
            if fit and self.feature_files(folder):
                yield folder.name.lower(), Place("folder", file=folder.name)
        for name in self.sides:
            if name not in self.ignored and not features.why_not_input(name, self.format_1):
                yield name, Place("table", file=name)

    def found(self) -> dict[str, Place]:
        places = list(self._found())
        # Features of the text take its name, and the words remain as the transcript.
        if (text := self.roles.single.get("text")) in self.free and "text" not in dict(places):
            places.append(("text", Place("text", [str(text)])))
        if len(dict(places)) < len(places):
            raise ZooError(
                f"Some of {listing(n for n, _ in places)} occur twice. Choose with data.features."
            )
        return dict(sorted(places, key=lambda place: (place[0] != "text", place[0])))

    def named(self, where: str | Sequence[str], dialect: Dialect) -> Place:
        """A value of `data.features`. A table's name may be followed by some of its columns."""
        first, *rest = patterns = [where] if isinstance(where, str) else list(where) or [""]
        path, is_column = self.home / first, any(find_columns(self.table, [first]))
        if first and not is_column and self.source.watch(path).is_dir() and not rest:
            return Place("folder", file=first)
        if first and not is_column and path.is_file():
            known = (name for name, side in self.sides.items() if path in side.paths)
            if (name := next(known, first)) not in self.sides:
                self.sides[name] = read_table(path, dialect)
            return Place(
                "table", matching(self.sides[name], rest, list(self.sides[name].columns)), name
            )
        names = matching(self.table, patterns, self.free)
        if len(names) > 1 or (
            self.cells.holds_numbers(names[0]) and names[0] != self.roles.single.get("text")
        ):
            return Place("columns", names)
        if self.table.is_nested(names[0]):
            return Place("lists", names)
        first = next((cell for cell in self.table.strings(names[0]) if cell), "").lower()
        return Place("paths" if first.endswith(clips.SUFFIXES) else "text", names)

    def recalled(self, saved: Mapping[str, Any], dialect: Dialect) -> Place | None:
        """A place of the training data, with as many of its columns as this data has."""
        form, file, names = saved["form"], saved["file"], saved["columns"]
        if form == "folder":
            there = self.source.watch(self.home / file).is_dir()
            return Place(form, [], file, saved["decided"]) if there else None
        if form == "table" and file not in self.sides and (self.home / file).is_file():
            self.sides[file] = read_table(self.source.watch(self.home / file), dialect)
        if form == "table" and file in self.sides:
            found = [key for key in find_columns(self.sides[file], names) if key]
            return Place(form, found, file) if found else None
        found = [key for key in find_columns(self.table, names) if key and key not in self.ignored]
        return (
            Place("columns" if form == "table" else form, found, "", saved["decided"])
            if found
            else None
        )

    def saved(self, place: Place) -> dict[str, Any]:
        table = self.sides[place.file] if place.form == "table" else self.table
        return vars(place) | {"columns": [table.typed[name] for name in place.columns]}
