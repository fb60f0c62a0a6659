"""The columns that place a table's rows in conversations."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from zoo_plugins.datasets.table.files import Sheet
from zoo_plugins.datasets.table.roles import Asked, Roles, find_columns, repeats

_USUAL = {
    "conversation": ("conversation", "conversation_id", "dialogue_id", "dialog_id"),
    "order": ("order", "turn", "turn_id"),
    "speaker": ("speaker", "speaker_id"),
}


def _completed(
    table: Sheet, roles: Roles, flat: Collection[str], given: dict[str, str]
) -> dict[str, str]:
    """The `given` roles, and the others by their usual names. These have other meanings too, so
    the cells must fit."""
    named = {role: [name for name in names if name in flat] for role, names in _USUAL.items()}
    found = {role: names[0] for role, names in named.items() if names}
    if "conversation" in found and not repeats(table, [found["conversation"]]):
        del found["conversation"]
    if not (within := (found | given).get("conversation", roles.single.get("group"))):
        return given
    if roles.id[:1] == [within] and len(roles.id) == 2:
        found.setdefault("order", roles.id[1])
    split = [roles.single["split"]] if "split" in roles.single else []
    if "order" in found and 2 * repeats(table, [within, found["order"], *split]) > len(table):
        del found["order"]
    return found | given


def with_turns(table: Sheet, roles: Roles, asked: Asked, reading: dict[str, Any]) -> Roles:
    """As the user says, or else as in training, or else by the usual names. A label is none."""
    flat = {name for name in table.columns if not table.is_nested(name)}
    flat -= set(roles.labels.values())
    named = reading.get("turns", {}) | {role: asked[role] for role in _USUAL if role in asked}
    keys = {
        role: find_columns(table, [names] if isinstance(names, str) else names)[0]
        for role, names in named.items()
    }
    turns = {role: key for role, key in keys.items() if key and key in flat}
    if "turns" not in reading:
        turns = _completed(table, roles, flat - set(turns.values()), turns)
        reading["turns"] = {role: table.typed[key] for role, key in turns.items()}
    return replace(roles, turns=turns)
