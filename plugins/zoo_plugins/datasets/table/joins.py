"""Pairing a table's rows with files and with other tables. Nothing is paired by position."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

import numpy as np

from zoo.data import Array, media_kind, split_name
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.table import clips
from zoo_plugins.datasets.table.files import INDEX, Sheet
from zoo_plugins.datasets.table.roles import Roles, find_roles, joined, repeats

NAME_THE_ID = "Name the column with --set data.columns.id=NAME, or several as [A, B]."


def find_key(
    table: Sheet, taken: Collection[str], sides: Mapping[str, Sheet], folders: Sequence[Path]
) -> list[str]:
    """For a table without an id column: the column that names the files or the other tables' rows,
    or else a data frame's index, or one such as `PassengerId`."""
    listed = [files for folder in folders if (files := clips.visible_files(folder))]
    found = []
    for name in table.columns if sides or listed else ():
        if name not in taken and not table.is_nested(name) and _is_whole(table, name):
            cells = table.strings(name)
            hits = [
                np.isin(cells, side.strings(k)).sum()
                for side in sides.values()
                for k in _keys(side, name)
            ]
            # A column that names media files in full is an input, and needs no id to find them.
            hits += [
                sum(
                    bool(path and not (media_kind(cell) and media_kind(path.name)))
                    for cell, path in zip(cells, clips.files_by_id(files, cells), strict=True)
                )
                for files in listed
            ]
            found += [name] if 2 * max(hits, default=0) > len(table) else []
    if len({tuple(table.strings(name)) for name in found}) > 1:
        raise ZooError(
            f"Each of the columns {listing(table.typed[n] for n in found)} could name the samples' "
            f"features. {NAME_THE_ID}"
        )
    indices = [n for n in table.columns if n.startswith(INDEX) and not repeats(table, [n])]
    named = [
        name
        for name in ([] if sides else table.columns)
        if name.endswith("_id") and name not in taken and not table.is_nested(name)
        if len(set(table.strings(name)) - {""}) == len(table)
    ]
    return (found or indices[::-1] or named)[:1]


def _is_whole(table: Sheet, name: str) -> bool:
    """Whether it holds names or whole numbers that mostly differ."""
    first = str(table.columns[name][0].as_py()).lstrip("-")
    fractional = "." in first and first.replace(".", "", 1).isdigit()
    return not fractional and 2 * len(table.columns[name].unique()) > len(table)


def _keys(side: Sheet, name: str) -> list[str]:
    """The columns of `side` that may hold the values of the main table's column `name`."""
    if name in side.columns and not name.startswith(INDEX) and not side.is_nested(name):
        return [name]
    own = find_roles(side, {}).id
    return own if len(own) == 1 else [key for key in side.columns if key.startswith(INDEX)][-1:]


def side_key(table: Sheet, roles: Roles, side: Sheet) -> list[str]:
    """The columns of `side` that hold the main table's ids, or none."""
    named = [name for name in roles.id if name in side.columns and not name.startswith(INDEX)]
    own = find_roles(side, {}).id
    if len(roles.id) == 1:
        return named or own or _keys(side, roles.id[0])
    if named and named != roles.id:
        raise ZooError(
            f"A sample is named by {listing(table.typed[n] for n in roles.id)} together, but "
            f"{side.name} has only {listing(side.typed[n] for n in named)}. Add the rest to it."
        )
    return named or (own if roles.id else [])


def check_unique(
    table: Sheet, roles: Roles, ids: Array, origin: str, also_repeats: bool
) -> list[str]:
    """Refuse to join `origin` on ids that name several samples. Rows that differ only in labels
    and notes, as when each rater has a row, are one sample; returns a note on those."""
    repeated = [sample for sample, count in Counter(ids).items() if count > 1 and sample]
    if not repeated:
        return []
    telling = [roles.single[r] for r in ("split", "group", "text") if r in roles.single]
    rows = set(zip(ids, *(table.strings(name) for name in telling), strict=True))
    if also_repeats or len(rows) > len(set(ids)):
        raise ZooError(
            f"{len(repeated):,} id(s) name more than one row of {table.name} "
            f"({listing(repeated, 3)}), so {origin} cannot be joined to it. Make the ids unique. "
            f"{NAME_THE_ID}"
        )
    return [f"Rows that share an id ({listing(repeated, 3)}) get the same features from {origin}."]


def with_splits(table: Sheet, roles: Roles, side: Sheet, key: list[str]) -> tuple[Array, Array]:
    """The keys of both tables' rows, with the split if ids start anew in each."""
    own, other = joined(table, roles.id), joined(side, key)
    splits = roles.single.get("split"), find_roles(side, {}).single.get("split")
    if not (splits[0] and splits[1] and repeats(table, roles.id)):
        return own, other
    first, second = (
        np.array(
            [f"{split_name(s)}/{i}" for s, i in zip(t.strings(name), keys, strict=True)], object
        )
        for t, name, keys in ((table, splits[0], own), (side, splits[1], other))
    )
    return first, second
