"""The ledger of a table: what became of each column, and of each file around it."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from zoo.data import Fate, name_key
from zoo.errors import listing
from zoo_plugins.datasets.table import clips, features
from zoo_plugins.datasets.table.files import Sheet
from zoo_plugins.datasets.table.locator import folders_beside
from zoo_plugins.datasets.table.survey import Survey

Fates = dict[str, tuple[Fate, str]]
"""The fate and its detail, by column or by file."""

IGNORED = "--ignore names it"


class Accounts:
    """Collects the fates of `columns` and `files`. `unnamed` is the reason for anything that no
    modality takes, if the modalities were given."""

    def __init__(self, survey: Survey, unnamed: str | None) -> None:
        self.survey, self.unnamed = survey, unnamed
        self.columns: dict[Sheet, Fates] = defaultdict(dict)
        self.files: Fates = {}

    def name(self, path: Path) -> str:
        return path.as_posix().removeprefix(f"{self.survey.home.as_posix()}/")

    def use(self, fates: Fates, names: Iterable[str], modality: str) -> None:
        """Record inputs. One may serve two modalities, as a video does."""
        for name in dict.fromkeys(names):
            fate, earlier = fates.get(name, ("unused", ""))
            shared = fate == "input" and earlier != modality
            fates[name] = ("input", f"{earlier} and {modality}" if shared else modality)

    def is_input(self, column: str) -> bool:
        return self.columns[self.survey.table].get(column, ("unused", ""))[0] == "input"

    def _why(self, name: str, reason: str) -> str:
        return IGNORED if name in self.survey.ignored else self.unnamed or reason

    def _unused_files(self) -> Fates:
        """Of the tables and folders around: a folder beside a single table counts only if its
        files are named after the samples."""
        survey = self.survey
        fates: Fates = {}
        for name, side in survey.sides.items():
            reason = _by_name(name) or "it has no id column or no features"
            fates |= dict.fromkeys(map(self.name, side.paths), ("unused", self._why(name, reason)))
        touched = {name.partition("/")[0] for name in self.files}
        for folder in folders_beside(survey.table):
            if folder.name not in touched:
                files = clips.visible_files(folder)
                suffixes = {p.suffix for p in clips.files_by_id(files, survey.cells.ids) if p}
                reason = f"its {listing(sorted(suffixes))} files are no features that can be read"
                reason = reason if suffixes else "none of its files is named after an id"
                if suffixes or survey.source.files or any(p.suffix == ".npy" for p in files):
                    reason = _by_name(folder.name) or reason
                    fates[folder.name] = ("unused", self._why(name_key(folder.name), reason))
        return fates

    def _unused_column(self, table: Sheet, key: str) -> str:
        if table is not self.survey.table:
            return self._why(key, _by_name(key) or "it is metadata; data.features can name it")
        reason = self.survey.reasons.get(key) or features.why_not_input(key, False)
        return self._why(key, f"{reason or 'it is metadata'}; data.types can make it an input")

    def write(self) -> None:
        source, samples = self.survey.source, self.survey.table
        own = self.columns[samples]
        for column, role in self.survey.roles.by_column.items():
            if role != "text" or not self.unnamed:
                own.setdefault(column, ("role", role))
        main: Fates = dict.fromkeys(map(self.name, samples.paths), ("role", "samples"))
        for name, (fate, detail) in (self._unused_files() | self.files | main).items():
            source.account("file", [name], fate, detail)
        for table, fates in self.columns.items():
            place = "" if table is samples else table.name
            if table is not samples and self.name(table.paths[0]) not in self.files:
                continue
            for key, name in table.typed.items():
                fate, detail = fates.get(key) or ("unused", self._unused_column(table, key))
                source.account("column", [name], fate, detail, place)
            for reason, lines in table.skipped.items():
                source.account("row", lines, "unused", reason, place)


def _by_name(name: str) -> str | None:
    reason = features.why_not_input(name, False)
    return reason and f"{reason}; data.features can name it"
