"""The local files that a table's cells name."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from zoo.data import Source, name_key
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.table.cells import is_missing
from zoo_plugins.datasets.table.files import Sheet

_URL = re.compile(r"(?i)[a-z][a-z\d+.-]+://|www\.|data:\w+/")


def is_url(cell: str) -> bool:
    return bool(_URL.match(cell))


def is_file(path: Path) -> bool:
    """Also false for a name that the system refuses, such as one that is too long."""
    return os.path.isfile(path)  # noqa: PTH113


def folders_beside(table: Sheet) -> list[Path]:
    """Those that can be listed. A table that is not on disk has none."""
    found = sorted(table.paths[0].parent.glob("[!.]*/")) if table.paths[0].exists() else []
    return [folder for folder in found if os.access(folder, os.R_OK | os.X_OK)]


class Locator:
    """A path is absolute or starts at `home`. A bare name may also lie in one of `folders`."""

    def __init__(self, source: Source, home: Path, folders: Sequence[Path]) -> None:
        self.source, self.home, self.folders = source, home, folders

    @cached_property
    def _holders(self) -> dict[str, list[str]]:
        """By a file's name, the folders that have one."""
        holders = defaultdict(list)
        for folder in self.folders:
            with suppress(OSError):
                for path in folder.iterdir():
                    holders[path.name].append(folder.name)
        return holders

    def usual_folder(self, column: str, cells: Iterable[str]) -> str:
        """The folder that holds most of a column's bare names, if any does."""
        bare = [c for c in set(cells) if c and "/" not in c and not is_file(self.home / c)]
        counts = Counter(folder for cell in bare for folder in self._holders.get(cell, ()))
        most = max(counts.values(), default=0)
        best = sorted(folder for folder, count in counts.items() if count == most)
        alike = [f for f in best if name_key(f).rstrip("s") in column.lower()]
        shared = any(len(self._holders.get(cell, ())) > 1 for cell in bare)
        if len(best) > 1 and len(alike) != 1 and shared:
            raise ZooError(
                f"The files under {column} are in each of the folders {listing(best)}. Write the "
                "folder into the cells, or leave the others out with --ignore."
            )
        return next(iter(alike or best), "")

    def _path(self, cell: str, folder: str) -> Path | None:
        if is_missing(cell) or is_url(cell) or "\0" in cell:
            return None
        cell = cell.replace("\\", "/")
        if "/" in cell:
            return self.home / cell
        for path in (self.home / folder / cell, self.home / cell):
            if is_file(path):
                return path
        holders = self._holders.get(cell, [])
        return self.home / (holders[0] if len(holders) == 1 else folder) / cell

    def paths(self, cells: Iterable[str], folder: str = "") -> list[Path | None]:
        """Each cell's file, which may be missing. None for an empty cell or a URL."""
        paths = [self._path(cell, folder) for cell in cells]
        for parent in {path.parent for path in paths if path}:
            with suppress(OSError):
                self.source.watch(parent)
        return paths
