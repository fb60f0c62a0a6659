"""Which modalities are read: those the user names, those of training, or those that are found."""

from collections.abc import Mapping, Sequence

from zoo.data import name_key
from zoo_plugins.datasets.table import clips, typed
from zoo_plugins.datasets.table.column_types import ColumnType, Untyped, infer_type
from zoo_plugins.datasets.table.declared import declared_places
from zoo_plugins.datasets.table.files import read_table
from zoo_plugins.datasets.table.places import Place, in_columns, recalled
from zoo_plugins.datasets.table.roles import find_columns
from zoo_plugins.datasets.table.survey import Survey, matching

Named = Mapping[str, str | Sequence[str]]
"""The value of `data.features`."""

_SOUND_NAMES = ("audio", "sound", "voice", "speech", "acoustic")


def _named_type(survey: Survey, modality: str, name: str, alone: bool) -> ColumnType:
    """The type of a column that is an input in any case."""
    if asked := typed.asked_type(survey, name):
        return asked
    if alone and survey.roles.by_column.get(name) in ("text", "transcript"):
        return "text"
    numeric = survey.cells.holds_numbers(name)
    if survey.format_1:
        if numeric or not alone or survey.table.is_nested(name):
            return "number" if numeric or not alone else "vector"
        first = next((cell for cell in survey.table.strings(name) if cell), "")
        return "features" if first.lower().endswith(clips.SUFFIXES) else "text"
    kind = infer_type(survey.cells, name)
    if isinstance(kind, Untyped):
        if not survey.cells.is_flat(name):
            return "vector"
        kind = "number" if numeric else "text" if alone else "category"
    return "text" if kind == "category" and alone and modality == "text" else kind


def _named_place(survey: Survey, modality: str, where: str | Sequence[str]) -> Place:
    """A folder, a table that some of its columns may follow, or columns of the main table."""
    first, *rest = patterns = [where] if isinstance(where, str) else list(where) or [""]
    path = survey.home / first
    on_disk = first and not any(find_columns(survey.table, [first]))
    if on_disk and survey.source.watch(path).is_dir() and not rest:
        place = typed.folder_place(survey, first)
    elif on_disk and path.is_file():
        name = next((name for name, side in survey.sides.items() if path in side.paths), first)
        if name not in survey.sides:
            survey.sides[name] = read_table(path, survey.dialect)
        side = survey.sides[name]
        place = Place("table", matching(side, rest, list(side.columns)), name)
    else:
        names = matching(survey.table, patterns, survey.free)
        types = {name: _named_type(survey, modality, name, len(names) == 1) for name in names}
        place = typed.place_of(survey, types)
    if place.media == "video" and name_key(modality) in _SOUND_NAMES:
        place.media = "sound"
    return place


def _columns_of(places: Mapping[str, Place]) -> set[str]:
    return {name for place in places.values() if place.form != "table" for name in place.columns}


def _named_places(survey: Survey, named: Named) -> dict[str, Place]:
    """Those of `data.features`, and the other columns of `data.types`."""
    places = {name: _named_place(survey, name, where) for name, where in named.items()}
    used = _columns_of(places)
    types = {n: k for n in survey.types if n not in used and (k := typed.asked_type(survey, n))}
    return places | typed.with_names(places, typed.typed_places(survey, types))


def _found_places(survey: Survey) -> tuple[dict[str, Place], list[str]]:
    """Those that the table declares, or else those of its typed columns, with a note on these."""
    places, notes = declared_places(survey), []
    declares = bool(places)
    # Features of the text take its name, and the words remain as the transcript.
    text = survey.roles.single.get("text")
    if text in survey.free and "text" not in places and survey.types.get(text, "text") == "text":
        places["text"] = Place("text", [text])
    if not survey.format_1:
        types = typed.column_types(survey, _columns_of(places), every_column=not declares)
        found = typed.typed_places(survey, types)
        found += typed.media_by_id(survey, [*places.values(), *(place for _, place in found)])
        if types:
            words: typed.Types = {text: "text"} if text and text in _columns_of(places) else {}
            notes.append(typed.summary(survey, words | types))
        places |= typed.with_names(places, found)
    return dict(sorted(places.items(), key=lambda pair: (pair[0] != "text", pair[0]))), notes


def _renamed_place(survey: Survey, name: str, where: str | Sequence[str]) -> Place:
    """Other columns in place of a saved model's, which take over their types in order."""
    kept = survey.source.reading["places"][name]
    patterns = [where] if isinstance(where, str) else where
    keys = matching(survey.table, patterns, survey.free, strict=False)
    has_types = kept.get("categories") or kept.get("media") or kept["form"] == "text"
    if has_types and keys and len(keys) == len(kept["columns"]):
        return in_columns(kept, dict(zip(kept["columns"], keys, strict=True)))
    return _named_place(survey, name, where)


def choose_places(survey: Survey, named: Named) -> tuple[dict[str, Place], list[str]]:
    """Each modality's place, and notes on the choice."""
    reading = survey.source.reading
    if "places" not in reading:
        reading["features"] = named
        return (_named_places(survey, named), []) if named else _found_places(survey)
    known = {
        name: _renamed_place(survey, name, named[name])
        if name in named and named[name] != reading["features"].get(name)
        else recalled(survey, kept)
        for name, kept in reading["places"].items()
    }
    # New data may hold a modality in another form, as columns in place of a folder.
    found = {} if all(known.values()) else _found_places(survey)[0]
    return {n: place for n in known if (place := known[n] or found.get(n))} or found, []
