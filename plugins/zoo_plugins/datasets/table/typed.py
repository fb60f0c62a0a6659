"""Modalities from the types of a table's columns."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from zoo.data import MediaKind, media_kind, names_a_label
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.table import clips, exclusions, features
from zoo_plugins.datasets.table.column_types import (
    FILE_NAMES,
    ColumnType,
    Untyped,
    file_type,
    infer_type,
    sample_of,
)
from zoo_plugins.datasets.table.declared import paths_place, pointed_folders
from zoo_plugins.datasets.table.leaks import GIVEAWAY, Giveaways
from zoo_plugins.datasets.table.locator import is_file
from zoo_plugins.datasets.table.places import Place
from zoo_plugins.datasets.table.survey import Survey

SCALARS = ("number", "category")
MEDIA: dict[str, MediaKind] = {"video": "video", "sound": "sound", "image": "image"}

Types = dict[str, ColumnType]

_NAMELESS = ("", "id", "file", "filename", "file_name", "path", "filepath", "fname")


def asked_type(survey: Survey, name: str) -> ColumnType | None:
    """What `data.types` says. The suffixes of a `path` tell its type."""
    if (asked := survey.types.get(name)) != "path":
        return asked
    if not (found := file_type(sample_of(survey.table.strings(name)))):
        raise ZooError(
            f"The cells under {survey.table.typed[name]} do not end as local files of a known kind "
            "do. Give its type as image, sound, video or features."
        )
    return found


def _files_exist(survey: Survey, name: str) -> bool:
    cells = survey.table.strings(name)
    paths = survey.locator.paths(cells, survey.locator.usual_folder(name, cells))
    return any(path and is_file(path) for path in paths)


def _media_type(survey: Survey, name: str) -> ColumnType | None:
    """Of a column that names media files, some of which are there."""
    if survey.cells.holds_numbers(name) or not survey.cells.is_flat(name):
        return None
    kind = file_type(sample_of(survey.table.strings(name)))
    return kind if kind in MEDIA and _files_exist(survey, name) else None


def _unasked_type(survey: Survey, name: str, giveaways: Giveaways) -> ColumnType | Untyped:
    cells = survey.cells
    if reason := exclusions.by_name(name, survey.table.columns, survey.roles.labels):
        return Untyped(reason)
    if cells.is_constant(name):
        return Untyped("it is the same in all rows")
    kind = infer_type(cells, name)
    if kind in MEDIA or (kind == "features" and not _files_exist(survey, name)):
        return FILE_NAMES
    if kind in (*SCALARS, "text"):
        values = cells.metadata(name)
        if values.dtype != object and exclusions.counts_rows(values):
            return Untyped(exclusions.COUNTER)
        if (values if kind == "number" else cells.categories(name)) in giveaways:
            return Untyped(GIVEAWAY)
    return kind


def column_types(survey: Survey, used: Collection[str], every_column: bool) -> Types:
    """The inputs among the columns that are not `used` yet: those of `data.types` and those of
    media, or else `every_column` that has a type. Notes why the others are left out."""
    types: Types = {}
    roles, giveaways = survey.roles.by_column, Giveaways(survey.labels, survey.trusted)
    for name in features.in_natural_order(set(survey.free) - set(used)):
        kind: ColumnType | Untyped | None = asked_type(survey, name)
        if not kind and name not in roles:
            kind = None if names_a_label(name) else _media_type(survey, name)
            kind = kind or (_unasked_type(survey, name, giveaways) if every_column else None)
        if isinstance(kind, Untyped):
            survey.reasons[name] = kind.reason
        elif kind:
            types[name] = kind
    return types


def place_of(survey: Survey, types: Mapping[str, ColumnType]) -> Place:
    """The place of numbers and categories together, or of one column of another type."""
    names = list(types)
    if others := [name for name in names if types[name] not in SCALARS]:
        name, kind = others[0], types[others[0]]
        if len(names) > 1:
            raise ZooError(
                f"{survey.table.typed[name]} has the type {kind}, so it is a modality by itself. "
                "Name it alone in data.features, or change its type in data.types."
            )
        if kind in ("text", "vector"):
            return Place("text" if kind == "text" else "lists", names)
        place = paths_place(survey, name)
        place.media = MEDIA.get(kind)
        return place
    units = {n: unit for n in names if types[n] == "number" and (unit := survey.cells.unit(n))}
    categories = {name for name in names if types[name] == "category"}
    return Place("columns", names, categories=categories, units=units)


def _folder_kind(survey: Survey, folder: Path) -> MediaKind | None:
    """The kind of media file that most ids have in it."""
    files = [path for path in clips.visible_files(folder) if media_kind(path.name)]
    counts = {
        kind: sum(map(bool, clips.files_by_id(own, survey.cells.ids)))
        for kind in MEDIA.values()
        if (own := [path for path in files if media_kind(path.name) == kind])
    }
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def folder_place(survey: Survey, name: str) -> Place:
    """A folder of features, or else of media."""
    folder = survey.home / name
    kind = None if survey.feature_files(folder) else _folder_kind(survey, folder)
    return Place("folder", file=name, media=kind)


def media_by_id(survey: Survey, others: Collection[Place]) -> Iterator[tuple[str, Place]]:
    """Media that the ids lead to, and the `others` do not: as folders, or as paths themselves."""
    pointed, found = pointed_folders(survey, others), False
    for folder in survey.folders if survey.roles.id else ():
        fit = folder.name not in pointed and not features.why_not_input(folder.name, False)
        if fit and (kind := _folder_kind(survey, folder)):
            found = True
            yield folder.name, Place("folder", file=folder.name, media=kind)
    key = survey.roles.id
    if not (found or pointed) and len(key) == 1 and (own := _media_type(survey, key[0])):
        yield key[0], place_of(survey, {key[0]: own})


def with_names(taken: Collection[str], found: Sequence[tuple[str, Place]]) -> dict[str, Place]:
    """Each place under its own name, or one like it that is not `taken`. A video also gives its
    sound, and the only one is called vision and audio."""
    places: dict[str, Place] = {}

    def add(place: Place, *wishes: str) -> None:
        numbered = (f"{wishes[-1]}_{k}" for k in range(2, len(found) + len(taken) + 3))
        places[next(n for n in (*wishes, *numbered) if n not in taken and n not in places)] = place

    videos = []
    for name, place in found:
        name = re.sub(
            r"_(path|file|filename|npy)$", "", re.sub(r"\W+", "_", name.lower()).strip("_")
        )
        if name in _NAMELESS and place.form in ("paths", "folder"):
            name = "audio" if place.media == "sound" else place.media or "features"
        if place.media == "video":
            videos.append((name, place))
        else:
            add(place, name or place.form)
    for name, place in videos:
        add(place, *["vision"] * (len(videos) == 1), name)
        sound = Place(place.form, place.columns, place.file, media="sound")
        add(sound, *["audio"] * (len(videos) == 1), f"{name}_audio")
    return places


def typed_places(survey: Survey, types: Types) -> list[tuple[str, Place]]:
    """Numbers and categories are the modality `table`, and each other column is one by itself."""
    scalars = {name: kind for name, kind in types.items() if kind in SCALARS}
    found = [("table", place_of(survey, scalars))] if scalars else []
    return found + [(n, place_of(survey, {n: k})) for n, k in types.items() if n not in scalars]


def summary(survey: Survey, types: Types) -> str:
    by_type = defaultdict(list)
    for name, kind in types.items():
        by_type[kind].append(survey.table.typed[name])
    parts = "; ".join(f"{kind}: {listing(names, 8)}" for kind, names in by_type.items())
    return f"Columns are read as {parts}. To change one, pass --set data.types.COLUMN=TYPE."
