"""`--label`, `--group` and `--ignore`, for the readers that do not take them themselves."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from zoo.config import Names
from zoo.data.dataset import Dataset
from zoo.data.ledger import Entry
from zoo.data.names import find_names
from zoo.data.turns import TURN_ROLES
from zoo.errors import unknown
from zoo.options import Schema, validate

ROLE_KEYS = ("columns", "ignore")
_FIELDS = {"group": "groups", "id": "ids", "split": "split"}
_ROLES = ("label", *_FIELDS, *TURN_ROLES)


class _Roles(Schema):
    columns: dict[str, Names] | None = None
    ignore: Names | None = None


def with_roles(dataset: Dataset, options: Mapping[str, Any], new: bool) -> Dataset:
    """Among the reader's labels, metadata and modalities. `new` data may lack what is named."""
    if not options:
        return dataset
    roles = validate(_Roles, options, "data")
    fates: dict[str, Entry] = {}

    def found(what: str, names: list[str], known: list[str]) -> list[str]:
        places = find_names(names, known)
        if None in places and not new:
            raise unknown(what, names[places.index(None)], known)
        return [known[place] for place in places if place is not None]

    for role, asked in (roles.columns or {}).items():
        if role not in _ROLES and not new:
            raise unknown("role in data.columns:", role, _ROLES)
        names = found(f"{role} column", asked, list(dataset.columns))
        fates |= dict.fromkeys(names, Entry("column", (), "role", role))
        if names and role == "label":
            dataset = replace(
                dataset, label_sets=[dataset.label_set(names, None), *dataset.label_sets]
            )
        elif names and role in _FIELDS:
            field: dict[str, Any] = {_FIELDS[role]: dataset.columns[names[0]]}
            dataset = replace(dataset, **field)
        elif names and role in TURN_ROLES:
            dataset = replace(dataset, columns={**dataset.columns, role: dataset.columns[names[0]]})
    ignored = found(
        "name in data.ignore:", roles.ignore or [], [*dataset.modalities, *dataset.metadata]
    )
    unused = Entry("column", (), "unused", "--ignore names it")
    ledger = []
    for entry in dataset.ledger:
        if entry.fate != "unused" and entry.detail in ignored:
            entry = replace(unused, kind=entry.kind, names=entry.names, place=entry.place)
        given = [name for name in entry.names if name in fates and entry.kind == "column"]
        ledger += [replace(fates[name], names=(name,), place=entry.place) for name in given]
        ledger.append(replace(entry, names=tuple(n for n in entry.names if n not in given)))
    modalities = {name: own for name, own in dataset.modalities.items() if name not in ignored}
    columns = {name: own for name, own in dataset.columns.items() if name not in ignored}
    return replace(dataset, modalities=modalities, columns=columns, ledger=ledger)
