"""Entering all of a source's keys and files in the ledger, each once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Literal

from zoo.data import Source

Use = tuple[Literal["input", "role", "unused"], str]
"""A fate with its detail: the modality, the role, or the reason."""

ID: Use = ("role", "id")
LABEL: Use = ("role", "label")
TRANSCRIPT: Use = ("role", "transcript")

_UNKNOWN: Use = ("unused", "the layout gives that name no meaning")


def as_inputs(keys: Mapping[str, str]) -> dict[str, Use]:
    """From the key of each modality."""
    return {key: ("input", modality) for modality, key in keys.items()}


def account(
    source: Source,
    names: Iterable[str],
    uses: Mapping[str, Use],
    place: str = "",
    kind: Literal["file", "column"] = "column",
) -> None:
    """Enter `names`. Those without an entry in `uses` are unused."""
    alike = defaultdict(list)
    for name in dict.fromkeys(names):
        alike[uses.get(name, _UNKNOWN)].append(name)
    for (fate, detail), listed in alike.items():
        source.account(kind, listed, fate, detail, place)


def visible(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*"))


def relative(source: Source, path: Path) -> str:
    return path.name if path == source.path else path.relative_to(source.path).as_posix()


def account_files(source: Source, uses: Mapping[Path, Use]) -> None:
    """Enter what a source folder holds, and what the subfolders with a file of `uses` hold."""
    holders = {folder for path in uses for folder in path.parents}

    def entries(folder: Path) -> Iterator[Path]:
        for path in visible(folder):
            yield path
            yield from entries(path) if path in holders else ()

    known: dict[Path, Use] = {**dict.fromkeys(holders, ("role", "folder")), **uses}
    names = {relative(source, path): known.get(path, _UNKNOWN) for path in entries(source.path)}
    account(source, names, names, kind="file")
