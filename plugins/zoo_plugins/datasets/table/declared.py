"""The modalities that a table declares: by the names of its columns, or by files of features."""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from zoo.errors import ZooError, listing
from zoo_plugins.datasets.table import clips, features
from zoo_plugins.datasets.table.locator import is_url
from zoo_plugins.datasets.table.places import Place
from zoo_plugins.datasets.table.survey import Survey


def _holds_paths(survey: Survey, name: str) -> bool:
    """Whether it names files of features. A bare `a.csv` is more likely a note on the origin."""
    if survey.cells.holds_numbers(name) or not survey.cells.is_flat(name):
        return False
    first = next((cell for cell in survey.table.strings(name) if cell), "").lower()
    if is_url(first):
        return False
    in_folder = "\0" not in first and "/" in first.replace("\\", "/")
    return first.endswith(".npy") or (
        in_folder and not survey.format_1 and first.endswith(clips.SUFFIXES)
    )


def paths_place(survey: Survey, name: str) -> Place:
    cells = survey.table.strings(name)
    return Place("paths", [name], survey.locator.usual_folder(name, cells))


def pointed_folders(survey: Survey, places: Iterable[Place]) -> set[str]:
    """The folders beside the table into which columns of paths lead."""
    return {
        path.relative_to(survey.home).parts[0]
        for place in places
        if place.form == "paths"
        for path in survey.locator.paths(survey.table.strings(place.columns[0]), place.file)
        if path and survey.home in path.parents
    }


def _are_incidental(survey: Survey, groups: dict[str, list[str]], candidates: int) -> bool:
    """Whether the numbered columns are a few counts or codes among many others, as are `Color1`
    and `Color2` in a table of pets."""
    names = [name for members in groups.values() for name in members]
    if survey.format_1 or 2 * len(names) >= candidates or any(map(features.is_prefixed, names)):
        return False
    numbers = map(survey.cells.plain_numbers, names)
    return all(n is not None and not (n[np.isfinite(n)] % 1).any() for n in numbers)


def _found(survey: Survey) -> Iterator[tuple[str, Place]]:
    def may_be_input(name: str) -> bool:
        return not features.why_not_input(name, survey.format_1)

    taken = {*survey.roles.by_column, *survey.types}
    free = [name for name in survey.free if name not in taken and may_be_input(name)]
    single = {name: paths_place(survey, name) for name in free if _holds_paths(survey, name)}
    for name, place in single.items():
        yield re.sub(r"_(path|file|npy)$", "", name), place
    groups = features.column_groups(filter(survey.cells.holds_numbers, free))
    if not _are_incidental(survey, groups, len(free)):
        for group, members in groups.items():
            yield group, Place("columns", members, declared=True)
    pointed = pointed_folders(survey, single.values())
    for folder in survey.folders:
        if (
            folder.name not in pointed
            and may_be_input(folder.name)
            and survey.feature_files(folder)
        ):
            yield folder.name.lower(), Place("folder", file=folder.name)
    for name in survey.sides:
        if name not in survey.ignored and may_be_input(name):
            yield name, Place("table", file=name)


def _lists(survey: Survey) -> Iterator[tuple[str, Place]]:
    taken = {*survey.roles.by_column, *survey.types}
    for name in filter(survey.table.is_nested, survey.free):
        if name not in taken and not features.why_not_input(name, survey.format_1):
            yield re.sub(r"_(path|file|npy)$", "", name), Place("lists", [name])


def declared_places(survey: Survey) -> dict[str, Place]:
    places = list(_found(survey))
    if places or survey.format_1:  # in a table that declares nothing else, lists are typed
        places = [*_lists(survey), *places]
    if len(dict(places)) < len(places):
        raise ZooError(
            f"Some of {listing(n for n, _ in places)} occur twice. Choose with data.features."
        )
    return dict(places)
