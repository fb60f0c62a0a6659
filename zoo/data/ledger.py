"""What became of each file, column and row of a source."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from zoo.errors import listing

Item = Literal["file", "column", "row"]
Fate = Literal["input", "role", "unused"]

_MOST_LINES = 6


@dataclass(frozen=True)
class Entry:
    """Things of one `kind` with one `fate`, in the file `place` if the source has several.

    `detail` is the modality of an input, the name of a role, or the reason for leaving them out.
    A key of an archive or a pickle counts as a column, and a folder as a file.
    """

    kind: Item
    names: tuple[str, ...]
    fate: Fate
    detail: str
    place: str = ""


def merged(ledger: Iterable[Entry]) -> list[Entry]:
    """One entry for all that share a fate."""
    alike: dict[tuple[Item, Fate, str, str], list[str]] = defaultdict(list)
    for entry in ledger:
        alike[entry.kind, entry.fate, entry.detail, entry.place] += entry.names
    return [Entry(key[0], tuple(names), *key[1:]) for key, names in alike.items()]


def left_out(ledger: Iterable[Entry]) -> list[str]:
    """A few lines on all that is not used, however much that is."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for entry in ledger:
        if entry.fate == "unused":
            prefix = f"{entry.place}: " if entry.place else ""
            alike[entry.kind, entry.detail] += [prefix + name for name in entry.names]
    lines = [
        f"Not used: {len(names):,} {kind}(s), because {reason} ({listing(names, 6)})."
        for (kind, reason), names in alike.items()
        if names
    ]
    if len(lines) > _MOST_LINES:
        rest = sum(len(names) for names in [n for n in alike.values() if n][_MOST_LINES - 1 :])
        lines[_MOST_LINES - 1 :] = [f"Not used: {rest:,} more; `zoo data info --json` has all."]
    return lines
