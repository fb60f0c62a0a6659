"""Where a modality is, and how that is kept for new data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from zoo.data import MediaKind
from zoo_plugins.datasets.table.files import read_table
from zoo_plugins.datasets.table.roles import find_columns
from zoo_plugins.datasets.table.survey import Survey

Form = Literal["columns", "text", "lists", "paths", "folder", "table"]


@dataclass
class Place:
    """`columns` are keys of the main table or, for a `table`, of that one: by default all its
    features. Some of them may be `categories`, or have `units`. `file` names a folder or a table;
    for `paths`, the folder of bare names. The files are features unless they are `media`, and
    `decided` is what was guessed of them. Columns are `declared` if their names group them."""

    form: Form
    columns: list[str] = field(default_factory=list)
    file: str = ""
    decided: dict[str, Any] = field(default_factory=dict)
    media: MediaKind | None = None
    categories: set[str] = field(default_factory=set)
    units: dict[str, str] = field(default_factory=dict)
    declared: bool = False


def saved(survey: Survey, place: Place) -> dict[str, Any]:
    """The place as JSON, with its columns as they were typed."""
    typed = (survey.sides[place.file] if place.form == "table" else survey.table).typed
    return vars(place) | {
        "columns": [typed[name] for name in place.columns],
        "categories": sorted(typed[name] for name in place.categories),
        "units": {typed[name]: unit for name, unit in place.units.items()},
    }


def in_columns(kept: Mapping[str, Any], keys: Mapping[str, str]) -> Place:
    """A saved place in this table, where `keys` gives the column for each saved name."""
    moved = kept["form"] == "table"
    return Place(
        "columns" if moved else kept["form"],
        list(keys.values()),
        "" if moved else kept["file"],
        kept["decided"],
        kept.get("media"),
        {keys[name] for name in kept.get("categories", ()) if name in keys},
        {keys[name]: unit for name, unit in kept.get("units", {}).items() if name in keys},
    )


def recalled(survey: Survey, kept: Mapping[str, Any]) -> Place | None:
    """A place of the training data, with as many of its columns as this data has."""
    form, file, names = kept["form"], kept["file"], kept["columns"]
    path = survey.home / file
    if form == "folder":
        there = survey.source.watch(path).is_dir()
        return Place(form, [], file, kept["decided"], kept.get("media")) if there else None
    if form == "table" and file not in survey.sides and path.is_file():
        survey.sides[file] = read_table(survey.source.watch(path), survey.dialect)
    if form == "table" and file in survey.sides:
        found = [key for key in find_columns(survey.sides[file], names) if key]
        return Place(form, found, file) if found else None
    pairs = zip(names, find_columns(survey.table, names), strict=True)
    keys = {name: key for name, key in pairs if key and key not in survey.ignored}
    return in_columns(kept, keys) if keys else None
