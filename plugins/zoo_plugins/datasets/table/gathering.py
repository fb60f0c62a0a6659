"""Reading each modality from its place, and accounting for all that is there."""

from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from zoo.data import Array, Fate, Modality, label_copies, may_name_a_label, name_key
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.table import clips, features, joins, steps
from zoo_plugins.datasets.table.cells import Cells
from zoo_plugins.datasets.table.files import Dialect, Sheet
from zoo_plugins.datasets.table.places import Place, Survey
from zoo_plugins.datasets.table.roles import find_roles

Fates = dict[str, tuple[Fate, str]]
"""The fate and its detail, by column or by file."""

IGNORED = "data.ignore names it"


class Gathering:
    """`labels` holds the labels of `trusted` rows, which show a label in disguise. `unnamed` is
    the reason for anything that no modality takes."""

    def __init__(
        self, survey: Survey, dialect: Dialect, decimal: str | None, unnamed: str | None
    ) -> None:
        self.survey, self.dialect, self.decimal, self.unnamed = survey, dialect, decimal, unnamed
        self.source, self.table, self.roles = survey.source, survey.table, survey.roles
        self.ids, self.notes = survey.cells.ids, list(survey.table.notes)
        self.labels: Mapping[str, Array] = {}
        self.trusted = np.zeros(len(self.ids), dtype=bool)
        self.columns: dict[Sheet, Fates] = defaultdict(dict)
        self.files: Fates = {}

    def _name(self, path: Path) -> str:
        home = self.survey.home
        return path.relative_to(home).as_posix() if path.is_relative_to(home) else str(path)

    def _drop_label_copies(self, place: Place, table: Sheet, values: Array, rows: Array) -> Array:
        """`values` [rows, D], less the columns whose name and values both betray a label.
        `y` beside `x` is a coordinate. Returns which are kept [D]."""
        names = set(place.columns)
        suspects = [
            k
            for k, name in enumerate(place.columns)
            if may_name_a_label(name) and ("y" not in name or name.replace("y", "x") not in names)
        ]
        kept, trusted = np.ones(len(place.columns), bool), self.trusted[rows]
        if suspects and self.labels and not self.unnamed and not self.survey.format_1:
            labels = {name: column[rows[trusted]] for name, column in self.labels.items()}
            kept[suspects] = ~np.logical_and(*label_copies(values[trusted][:, suspects], labels))
        for k in np.flatnonzero(~kept):
            self.columns[table][place.columns[k]] = ("unused", "it gives the labels away")
        place.columns = [name for name, keep in zip(place.columns, kept, strict=True) if keep]
        return kept

    def _from_columns(self, place: Place) -> Modality | None:
        if any(map(may_name_a_label, place.columns)):
            values = self.survey.cells.matrix(place.columns)
            self._drop_label_copies(place, self.table, values, np.arange(len(values)))
        return features.from_columns(self.survey.cells, place.columns) if place.columns else None

    def _from_files(self, name: str, place: Place) -> Modality:
        if place.form == "paths":
            origin, cells = f"the column {place.columns[0]}", self.table.strings(place.columns[0])
            paths = [self.survey.home / c.replace("\\", "/") if c else None for c in cells]
            for path in {path for path in paths if path and path.is_file()}:
                self.files[self._name(path)] = ("input", name)
        else:
            origin, folder = f"the folder {place.file}", self.survey.home / place.file
            if not self.roles.id:
                raise ZooError(
                    f"{self.table.name} has no id column, so its rows cannot be paired with the "
                    f"files in {place.file}. {joins.NAME_THE_ID}"
                )
            self.notes += joins.check_unique(self.table, self.roles, self.ids, origin, False)
            files = self.survey.feature_files(folder)
            paths = clips.files_by_id(files, self.ids)
            used, kind = set(paths), {path.suffix.lower() for path in files}
            for path in clips.visible_files(folder):
                other = kind and path.suffix.lower() not in kind
                reason = "it is of another kind" if other else "no row has its name as id"
                self.files[self._name(path)] = (
                    ("input", name) if path in used else ("unused", reason)
                )
            self.files.setdefault(self._name(folder), ("role", "folder"))
        reader = clips.Clips(self.source, self.dialect, self.decimal, place.decided)
        modality = reader.read(paths, self.ids, origin)
        where = place.file or origin
        self.source.account("column", place.decided.get("columns", ()), "input", name, where)
        for column, reason in reader.left_out.items():
            self.source.account("column", [column], "unused", reason, where)
        return modality

    def _from_table(self, name: str, place: Place) -> Modality | None:
        side = self.survey.sides[place.file]
        fates, key = self.columns[side], joins.side_key(self.table, self.roles, side)
        own_roles = find_roles(side, {}).by_column
        cells = Cells(
            side, np.arange(1, len(side) + 1), self.decimal, self.source.reading.get("decimal")
        )
        names, reasons = steps.sort_columns(
            cells, {*key, *own_roles, *self.survey.ignored}, self.survey.format_1
        )
        place.columns = place.columns or names
        if not place.columns or not key:
            if place.columns and (self.unnamed or len(side) >= len(self.table)):
                lacking = side if self.roles.id else self.table
                raise ZooError(
                    f"{lacking.name} has no id column, so {side.name} cannot be joined. Add one, "
                    f"or leave it out with --set data.ignore={place.file}."
                )
            return None
        own, cells.ids = joins.with_splits(self.table, self.roles, side, key)
        keys, owners = np.unique(cells.ids, return_inverse=True)
        stepped = len(keys) < len(side)
        self.notes += [
            *side.notes,
            *joins.check_unique(self.table, self.roles, own, side.name, stepped),
        ]
        order, tied = steps.order_steps(cells, owners)
        order = np.argsort(owners, kind="stable") if self.survey.format_1 else order
        self.notes += [
            f"In {side.name}, a time recurs within one id, so those rows keep their order."
        ] * tied
        values, starts = (
            cells.matrix(place.columns)[order],
            np.searchsorted(owners[order], np.arange(len(keys) + 1)),
        )
        number_of = {sample: number for number, sample in enumerate(keys) if sample}
        numbers = np.array([number_of.get(sample, -1) for sample in own])
        rows = np.flatnonzero(numbers >= 0)
        values = values[
            :, self._drop_label_copies(place, side, values[starts[numbers[rows]]], rows)
        ]
        fates |= {
            column: ("unused", reason) for column, reason in reasons.items() if column not in fates
        }
        fates |= dict.fromkeys(own_roles, ("unused", f"{self.table.name} gives the roles"))
        fates |= dict.fromkeys(key, ("role", "id")) | dict.fromkeys(place.columns, ("input", name))
        if stepped and (time := features.time_column(side)) and time not in place.columns:
            fates[time] = ("role", "time")
        matched = np.isin(owners, numbers)
        self.source.account("row", cells.ids[matched], "input", name, side.name)
        self.source.account("row", cells.ids[~matched], "unused", "no sample has its id", side.name)
        self.files |= dict.fromkeys(map(self._name, side.paths), ("input", name))
        if not place.columns:
            return None
        arrays = [
            None if k < 0 else values[starts[k] : starts[k + 1]] if stepped else values[starts[k]]
            for k in numbers
        ]
        return features.with_names(
            features.from_arrays(arrays, self.ids, side.name), side, place.columns
        )

    def modality(self, name: str, place: Place) -> Modality | None:
        """None if the place turns out to hold no features."""
        found: Modality | None
        if place.form == "table":
            return self._from_table(name, place)
        if place.form == "columns":
            found = self._from_columns(place)
        elif place.form == "text":
            found = Modality.from_texts(self.table.strings(place.columns[0]))
        elif place.form == "lists":
            rows = self.table.columns[place.columns[0]].to_pylist()
            arrays = [None if row is None else np.array(row, np.float64) for row in rows]
            found = features.from_arrays(arrays, self.ids, f"the column {place.columns[0]}")
        else:
            found = self._from_files(name, place)
        self.columns[self.table] |= dict.fromkeys(place.columns, ("input", name))
        return found

    def _unused_files(self) -> Fates:
        """Of the tables and folders around: a folder beside a single table counts only if its
        files are named after the samples."""
        survey = self.survey
        fates: Fates = {}
        for name, side in survey.sides.items():
            reason = features.why_not_input(name, False) or "it has no id column or no features"
            fates |= dict.fromkeys(map(self._name, side.paths), ("unused", self._why(name, reason)))
        touched = {Path(name).parts[0] for name in self.files}
        for folder in sorted(survey.home.glob("[!.]*/")):
            if folder.name not in touched:
                files = clips.visible_files(folder)
                suffixes = {p.suffix for p in clips.files_by_id(files, self.ids) if p}
                reason = f"its {listing(sorted(suffixes))} files are no features that can be read"
                reason = reason if suffixes else "none of its files is named after an id"
                if suffixes or not self.source.head or any(p.suffix == ".npy" for p in files):
                    reason = features.why_not_input(folder.name, False) or reason
                    fates[folder.name] = ("unused", self._why(name_key(folder.name), reason))
        return fates

    def _why(self, name: str, reason: str) -> str:
        return IGNORED if name in self.survey.ignored else self.unnamed or reason

    def account(self) -> None:
        """Write the ledger."""
        own = self.columns[self.table]
        for column, role in self.roles.by_column.items():
            if role != "text" or not self.unnamed:
                own.setdefault(column, ("role", role))
        main: Fates = dict.fromkeys(map(self._name, self.table.paths), ("role", "samples"))
        for name, (fate, detail) in (self._unused_files() | self.files | main).items():
            self.source.account("file", [name], fate, detail)
        for table, fates in self.columns.items():
            place = "" if table is self.table else table.name
            if table is not self.table and self._name(table.paths[0]) not in self.files:
                continue
            for key, name in table.typed.items():
                reason = (
                    features.why_not_input(key, False)
                    or "it is metadata; data.features can name it"
                )
                fate, detail = fates.get(key) or ("unused", self._why(key, reason))
                self.source.account("column", [name], fate, detail, place)
            for reason, lines in table.skipped.items():
                self.source.account("row", lines, "unused", reason, place)
