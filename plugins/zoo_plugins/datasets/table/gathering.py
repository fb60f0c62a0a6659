"""Reading each modality from its place."""

from pathlib import Path

import numpy as np

from zoo.data import Array, Modality, label_copies, may_name_a_label
from zoo.errors import ZooError
from zoo_plugins.datasets.table import clips, features, joins, steps
from zoo_plugins.datasets.table.accounting import Accounts
from zoo_plugins.datasets.table.cells import Cells
from zoo_plugins.datasets.table.files import Sheet
from zoo_plugins.datasets.table.leaks import GIVEAWAY
from zoo_plugins.datasets.table.locator import is_file, is_url
from zoo_plugins.datasets.table.places import Place
from zoo_plugins.datasets.table.roles import find_roles
from zoo_plugins.datasets.table.survey import Survey
from zoo_plugins.datasets.table.vectors import read_vectors


class Gathering:
    """Tells `accounts` what it has used, and collects `notes`. `decimal` is the user's mark."""

    def __init__(self, survey: Survey, accounts: Accounts, decimal: str | None) -> None:
        self.survey, self.accounts, self.decimal = survey, accounts, decimal
        self.source, self.table, self.roles = survey.source, survey.table, survey.roles
        self.ids, self.labels = survey.cells.ids, survey.labels
        self.notes = list(survey.table.notes)

    def _drop_label_copies(self, place: Place, table: Sheet, values: Array, rows: Array) -> Array:
        """`values` [rows, D], less the columns whose name and values both betray a label.
        `y` beside `x` is a coordinate. Returns which are kept [D]."""
        names = set(place.columns)
        suspects = [
            k
            for k, name in enumerate(place.columns)
            if may_name_a_label(name) and ("y" not in name or name.replace("y", "x") not in names)
        ]
        kept, trusted = np.ones(len(place.columns), bool), self.survey.trusted[rows]
        if suspects and self.labels and not self.accounts.unnamed and not self.survey.format_1:
            labels = {name: column[rows[trusted]] for name, column in self.labels.items()}
            kept[suspects] = ~np.logical_and(*label_copies(values[trusted][:, suspects], labels))
        for k in np.flatnonzero(~kept):
            self.accounts.columns[table][place.columns[k]] = ("unused", GIVEAWAY)
        place.columns = [name for name, keep in zip(place.columns, kept, strict=True) if keep]
        return kept

    def _from_columns(self, place: Place) -> Modality | None:
        cells = self.survey.cells
        cells.units |= place.units
        if place.declared and any(map(may_name_a_label, place.columns)):
            values = cells.matrix(place.columns)
            self._drop_label_copies(place, self.table, values, np.arange(len(values)))
        if not place.columns:
            return None
        return features.from_columns(cells, place.columns, place.categories)

    def _paths_in_column(self, name: str, place: Place) -> list[Path | None]:
        cells = self.table.strings(place.columns[0])
        if urls := list(filter(is_url, cells)):
            self.notes.append(f"{name} has {len(urls):,} URL(s), which are never opened.")
        paths = self.survey.locator.paths(cells, place.file)
        there = (self.accounts.name(path) for path in paths if path and is_file(path))
        self.accounts.use(self.accounts.files, there, name)
        return paths

    def _paths_in_folder(self, name: str, place: Place) -> list[Path | None]:
        survey, accounts, folder = self.survey, self.accounts, self.survey.home / place.file
        if not self.roles.id:
            raise ZooError(
                f"{self.table.name} has no id column, so its rows cannot be paired with the "
                f"files in {place.file}. {joins.NAME_THE_ID}"
            )
        origin = f"the folder {place.file}"
        self.notes += joins.check_unique(self.table, self.roles, self.ids, origin, False)
        files = (
            survey.media_files(folder, place.media) if place.media else survey.feature_files(folder)
        )
        paths, suffixes = clips.files_by_id(files, self.ids), {p.suffix.lower() for p in files}
        for path in clips.visible_files(folder):
            other = suffixes and path.suffix.lower() not in suffixes
            reason = "it is of another kind" if other else "no row has its name as id"
            accounts.files.setdefault(accounts.name(path), ("unused", reason))
        accounts.use(accounts.files, (accounts.name(path) for path in paths if path), name)
        accounts.files.setdefault(accounts.name(folder), ("role", "folder"))
        return paths

    def _from_files(self, name: str, place: Place) -> Modality:
        if place.form == "paths":
            paths = self._paths_in_column(name, place)
            origin = where = f"the column {place.columns[0]}"
        else:
            paths = self._paths_in_folder(name, place)
            origin, where = f"the folder {place.file}", place.file
        if place.media:
            return Modality.from_files(place.media, paths)
        reader = clips.Clips(self.source, self.survey.dialect, self.decimal, place.decided)
        modality = reader.read(paths, self.ids, origin)
        self.notes += reader.notes
        self.source.account("column", place.decided.get("columns", ()), "input", name, where)
        for column, reason in reader.left_out.items():
            self.source.account("column", [column], "unused", reason, where)
        return modality

    def _from_table(self, name: str, place: Place) -> Modality | None:
        side = self.survey.sides[place.file]
        fates, key = self.accounts.columns[side], joins.side_key(self.table, self.roles, side)
        own_roles = find_roles(side, {}).by_column
        cells = Cells(
            side, np.arange(1, len(side) + 1), self.decimal, self.source.reading.get("decimal")
        )
        names, reasons = steps.sort_columns(
            cells, {*key, *own_roles, *self.survey.ignored}, self.survey.format_1
        )
        place.columns = place.columns or names
        if not place.columns or not key:
            if place.columns and (self.accounts.unnamed or len(side) >= len(self.table)):
                lacking = side if self.roles.id else self.table
                raise ZooError(
                    f"{lacking.name} has no id column, so {side.name} cannot be joined. Add one, "
                    f"or leave it out with --ignore {place.file}."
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
        self.accounts.files |= dict.fromkeys(map(self.accounts.name, side.paths), ("input", name))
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
            arrays = read_vectors(self.survey.cells, place.columns[0])
            found = features.from_arrays(arrays, self.ids, f"the column {place.columns[0]}")
        else:
            found = self._from_files(name, place)
        self.accounts.use(self.accounts.columns[self.table], place.columns, name)
        return found
