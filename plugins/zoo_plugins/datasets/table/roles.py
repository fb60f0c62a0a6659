"""Which of a table's columns are its ids, labels, splits, groups and text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

import numpy as np

from zoo.data import Array, find_names, misspelling, name_key, names_a_label, split_name
from zoo.errors import ZooError, unknown
from zoo_plugins.datasets.table.files import Sheet
from zoo_plugins.datasets.table.layout import LABEL_PREFIX, ROLES

JOINT = "$_$"
"""What stands between the parts of an id of several columns."""

Asked = Mapping[str, str | Sequence[str]]

# Utterances and segments are often numbered within one of these.
_CONTAINER = re.compile(r"(dialog(ue)?|conv(ersation)?|video|session|episode|recording|scene)_id")


def find_columns(table: Sheet, names: Sequence[str]) -> list[str | None]:
    """The key of each named column, if the table has it."""
    if not names:
        return []
    keys = list(table.typed)
    return [None if k is None else keys[k] for k in find_names(names, list(table.typed.values()))]


def joined(table: Sheet, columns: Sequence[str]) -> Array:
    """[N]: each row's cells under `columns` as one string, empty if any of them is."""
    parts = [table.strings(name) for name in columns]
    if len(parts) == 1:
        return parts[0]
    return np.array(
        [JOINT.join(row) if all(row) else "" for row in zip(*parts, strict=True)], object
    )


def repeats(table: Sheet, columns: Sequence[str]) -> int:
    """How many rows have the cells of an earlier row."""
    keys = joined(table, columns)
    return int((keys != "").sum()) - len(set(keys) - {""})


@dataclass(frozen=True)
class Roles:
    """`single` maps a role to its column, and `labels` each target's name to its column.
    The columns of `turns`, which place a row in its conversation, may have another role too."""

    id: list[str]
    single: dict[str, str]
    labels: dict[str, str]
    turns: dict[str, str] = field(default_factory=dict)

    @property
    def by_column(self) -> dict[str, str]:
        roles = {column: role for role, column in (self.turns | self.single).items()}
        return roles | dict.fromkeys(self.labels.values(), "label") | dict.fromkeys(self.id, "id")


def _holds_splits(table: Sheet, name: str) -> bool:
    words = set() if table.is_nested(name) else set(table.strings(name)[:10_000]) - {""}
    return bool(words) and all(map(split_name, words))


def _by_name(table: Sheet, role: str) -> str | None:
    alike = [key for key in table.columns if key.lower() in ROLES[role]]
    if len({key.lower() for key in alike}) < len(alike):
        raise ZooError(f"{table.name} has more than one column named {alike[0].lower()}.")
    found = [name for name in ROLES[role] if name in table.columns and not table.is_nested(name)]
    if role == "split" and found and found[0] != "split" and not _holds_splits(table, found[0]):
        # `mode` has other meanings, but one misspelt split must not hide the column.
        found = found if any(map(split_name, set(table.strings(found[0])) - {""})) else []
    return found[0] if found else None


def _completed(table: Sheet, key: list[str], split: list[str], shared: Sequence[str]) -> list[str]:
    """A key that repeats, with the column that makes it unique, as a dialogue does for the number
    of an utterance. `shared` are columns that a joined table has too."""
    if not repeats(table, key + split):
        return key
    for name in table.columns:
        numbers_rows = name.endswith("_id") and name in shared and not names_a_label(name)
        fits = name not in key and (numbers_rows or _CONTAINER.fullmatch(name))
        if fits and not table.is_nested(name) and not repeats(table, [name, *key, *split]):
            return [name, *key]
    return key


def find_roles(table: Sheet, asked: Asked, shared: Sequence[str] = ()) -> Roles:
    """The columns that are `asked` for, as far as the table has them, and else the usual ones."""
    chosen = {}
    for role in ROLES:
        names = asked.get(role)
        found = find_columns(table, [names] if isinstance(names, str) else names or [])
        usual = [] if names else [_by_name(table, role)]
        chosen[role] = [key for key in found + usual if key] if all(found) else []
    explicit = {key for role in asked for key in chosen.get(role, ())}
    for role in ROLES.keys() - asked.keys():
        chosen[role] = [key for key in chosen[role] if key not in explicit or role == "group"]
    if not chosen["split"] and "split" not in asked:
        taken = {key for keys in chosen.values() for key in keys}
        firsts = (
            k for k, c in table.columns.items() if split_name(str(c[0].as_py())) and k not in taken
        )
        chosen["split"] = [
            k for k in firsts if _holds_splits(table, k) and len(table.columns[k].unique()) > 1
        ][:1]
    key = chosen.pop("id")
    if not key and "id" not in asked:
        pair: list[str] = [name for name in ("video_id", "clip_id") if name in table.columns]
        key = pair if "clip_id" in pair else []
    if len(key) == 1 and "id" not in asked:
        key = _completed(table, key, chosen["split"], shared)
    labels = {column: column for column in chosen.pop("label")} or {
        match[1]: name for name in table.columns if (match := LABEL_PREFIX.fullmatch(name))
    }
    return Roles(key, {role: keys[0] for role, keys in chosen.items() if keys}, labels)


def check_roles(table: Sheet, roles: Roles, asked: Asked, free: Sequence[str]) -> list[str]:
    """Refuse a role that is nearly spelt, among the `free` columns. Returns notes on the rest."""
    notes, filled = [], {"id": roles.id, "label": roles.labels, **roles.single}
    for role, names in asked.items():
        names = [names] if isinstance(names, str) else list(names)
        if len(names) > 1 and role not in ("id", "label"):
            raise ZooError(f"data.columns.{role} takes one column. Only id and label take a list.")
        for name, key in zip(names, find_columns(table, names), strict=True):
            # New rows may lack these three, but a misspelt one must not pass for absent.
            optional = role in ("label", "split", "group")
            if not key and (not optional or get_close_matches(name_key(name), free, cutoff=0.75)):
                raise unknown(f"{role} column", name, table.columns)
            notes += [] if key else [f"There is no {role} column {name!r}."]
    for role in ("label", "split", "group"):
        if not filled.get(role) and role not in asked and (key := misspelling(ROLES[role], free)):
            name = table.typed[key]
            setting = "--set data.columns.split=" if role == "split" else f"--{role} "
            raise ZooError(
                f"The column {name} looks like a misspelt {role} column. If it is one, pass "
                f"{setting}{name}. Otherwise pass --ignore {name}, or give its type in data.types."
            )
    return notes
