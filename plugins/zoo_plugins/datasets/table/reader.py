from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from zoo.data import Array, Dataset, LabelSet, Modality, Reader, Source, name_key, split_name
from zoo.errors import ZooError, listing, unknown
from zoo_plugins.datasets.table import joins
from zoo_plugins.datasets.table.cells import Cells
from zoo_plugins.datasets.table.files import Dialect, Sheet
from zoo_plugins.datasets.table.gathering import Gathering
from zoo_plugins.datasets.table.places import Place, Survey, matching
from zoo_plugins.datasets.table.roles import (
    Asked,
    Roles,
    check_roles,
    find_columns,
    find_roles,
    joined,
)
from zoo_plugins.datasets.table.sources import main_and_sides, table_paths

Role = Literal["id", "label", "split", "group", "text", "transcript"]


def _as_list(names: str | list[str] | None) -> list[str]:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names or []


def _without_unusable_rows(dataset: Dataset, every_row: bool) -> Dataset:
    ids, reasons = dataset.ids.copy(), np.full(len(dataset), "", dtype=object)
    if not every_row:
        reasons[sum(m.lengths for m in dataset.modalities.values()) == 0] = (
            "it has none of the modalities"
        )
        reasons[ids == ""] = "it has no id"
    reasons[[sample.lower() in ("total", "grand total") for sample in ids]] = (
        "it is a row of totals"
    )
    ids[ids == ""] = [f"row {row + 1}" for row in np.flatnonzero(ids == "")]
    if (reasons != "").all():
        raise ZooError(f"No row can be used. The first is left out because {reasons[0]}.")
    dropped = [(ids[row], reasons[row]) for row in np.flatnonzero(reasons)]
    dataset = replace(dataset, ids=ids, dropped=dropped)
    return dataset.take(np.flatnonzero(reasons == "")) if dropped else dataset


class TableReader(Reader):
    """Your own CSV, TSV or Parquet table, or a folder of them, with one row for each sample.

    Columns named `id`, `label` (or `label_<name>` for several), `split`, `group` and `text` have
    those roles. A modality is any of these, joined by id:

        columns      audio_0, audio_1, ...  or  audio_pitch, audio_energy, ...
        files        a folder audio/ beside the table with <id>.npy, .csv or .mat, or a column
                     of their paths
        a table      audio.csv with an id column, when the source is the folder
        lists        a Parquet column of vectors or of sequences

    Other columns are metadata, and are input only if `features` or `data.modalities` names them.
    """

    slow = True

    def __init__(
        self,
        *,
        columns: Annotated[
            dict[Role, str | list[str]] | None,
            "the column for a role, if named otherwise; a list for an id of several",
        ] = None,
        features: Annotated[
            dict[str, str | list[str]] | None,
            "each modality's columns (a list, or a pattern such as `mfcc*`), folder or table",
        ] = None,
        ignore: Annotated[
            str | list[str] | None, "columns, patterns, folders or tables to leave out"
        ] = None,
        decimal: Annotated[
            Literal["point", "comma"] | None, "the decimal mark; by default detected"
        ] = None,
        multiline: Annotated[
            bool | None, "whether a quoted cell may span lines; by default judged in each case"
        ] = None,
        encoding: Annotated[str, "the encoding of a text file"] = "utf-8-sig",
    ) -> None:
        self.columns: Asked = {str(role): names for role, names in (columns or {}).items()}
        self.features, self.ignore, self.decimal = features or {}, _as_list(ignore), decimal
        named = (*self.columns.values(), *self.features.values())
        names = {name_key(name) for names in named for name in _as_list(names)}
        self.dialect = Dialect(encoding, multiline, names)

    @classmethod
    def recognises(cls, source: Source) -> bool:
        # A table among other kinds of data file is more likely a note on them.
        others = any(path.suffix.lower() in (".csd", ".h5", ".pkl") for path in source.files)
        return not others and bool(table_paths(source))

    def _ignored(self, table: Sheet, sides: dict[str, Sheet], training: bool) -> set[str]:
        """The keys of the columns, tables and folders that `ignore` names."""
        folders = [name_key(path.name) for path in table.paths[0].parent.glob("[!.]*/")]
        ignored: set[str] = set()
        for pattern in self.ignore:
            found = {
                n
                for t in (table, *sides.values())
                for n in matching(t, [pattern], list(t.columns), False)
            }
            found |= {name_key(pattern), name_key(Path(pattern).stem)} & {*sides, *folders}
            if training and not found:
                raise unknown("name in data.ignore:", pattern, [*table.columns, *sides, *folders])
            ignored |= found
        return ignored

    def _roles(
        self, source: Source, table: Sheet, sides: dict[str, Sheet], ignored: set[str]
    ) -> Roles:
        """As the user says, or else as in training, or else by the usual names."""
        visible = replace(
            table, columns={k: c for k, c in table.columns.items() if k not in ignored}
        )
        visible = replace(visible, typed={k: n for k, n in table.typed.items() if k not in ignored})
        saved = {
            r: n
            for r, n in source.reading.get("roles", {}).items()
            if all(find_columns(visible, n))
        }
        shared = [name for side in sides.values() for name in side.columns]
        roles = find_roles(visible, saved | dict(self.columns), shared)
        if not roles.id and "id" not in self.columns:
            folders = sorted(table.paths[0].parent.glob("[!.]*/"))
            roles = replace(roles, id=joins.find_key(visible, roles.by_column, sides, folders))
        chosen = {"id": roles.id} | {role: [name] for role, name in roles.single.items()}
        typed = {
            r: [table.typed[n] for n in names if n in table.typed] for r, names in chosen.items()
        }
        source.reading.setdefault("roles", {role: names for role, names in typed.items() if names})
        return roles

    def _places(self, survey: Survey) -> dict[str, Place]:
        reading = survey.source.reading
        if "places" not in reading:
            reading["features"] = self.features
            named = {
                name: survey.named(where, self.dialect) for name, where in self.features.items()
            }
            return named or survey.found()
        anew = {n: w for n, w in self.features.items() if w != reading["features"].get(n)}
        recalled = {
            name: survey.named(anew[name], self.dialect)
            if name in anew
            else survey.recalled(saved, self.dialect)
            for name, saved in reading["places"].items()
        }
        found = {} if all(recalled.values()) else survey.found()
        return {
            name: place for name in recalled if (place := recalled[name] or found.get(name))
        } or found

    def _modalities(self, gathering: Gathering, training: bool) -> dict[str, Modality]:
        survey, modalities = gathering.survey, {}
        places = self._places(survey)
        for name, place in places.items():
            if (modality := gathering.modality(name, place)) is None:
                continue
            if training and not modality.lengths.any() and place.form not in ("text", "columns"):
                raise ZooError(
                    f"{place.file or place.columns[0]} has no values for any of the ids "
                    f"({listing(gathering.ids, 3)})."
                )
            if len(absent := gathering.ids[modality.lengths == 0]):
                gathering.notes.append(
                    f"{name} is absent for {len(absent):,} id(s): {listing(absent, 10)}."
                )
            # Columns that the user names for a saved model count by their order.
            renamed = self.features.get(name) != survey.source.reading["features"].get(name)
            modalities[name] = (
                replace(modality, columns=()) if renamed and name in self.features else modality
            )
        if not modalities:
            raise ZooError(
                f"No features were found among its columns ({listing(survey.table.columns, 12)}) "
                "or in folders of <id>.npy beside it. Name them, as in "
                "--set 'data.features.audio=[f0, energy]'."
            )
        survey.source.reading.setdefault("places", {n: survey.saved(places[n]) for n in modalities})
        return modalities

    def read(self, source: Source) -> Dataset:
        training = not source.reading
        table, sides = main_and_sides(source, self.dialect, self.columns)
        ignored = self._ignored(table, sides, training)
        roles = self._roles(source, table, sides, ignored)
        ids = (
            joined(table, roles.id)
            if roles.id
            else np.arange(len(table)).astype(str).astype(object)
        )
        cells = Cells(table, ids, self.decimal, source.reading.get("decimal"))
        source.reading.setdefault("decimal", cells.style[0])
        texts = {role: table.strings(name) for role, name in roles.single.items()}
        labels = {target: cells.label(column) for target, column in roles.labels.items()}

        unnamed = "data.features does not name it" if self.features else None
        unnamed = "the model does not take it" if "places" in source.reading else unnamed
        gathering = Gathering(
            Survey(source, cells, roles, sides, ignored), self.dialect, self.decimal, unnamed
        )
        gathering.labels = labels
        gathering.trusted = np.array(
            [split_name(s) != "test" for s in texts.get("split", [""] * len(ids))]
        )
        modalities = self._modalities(gathering, training)
        used = {
            *roles.by_column,
            *ignored,
            *(k for k, (fate, _) in gathering.columns[table].items() if fate == "input"),
        }
        free = [name for name in table.columns if name not in used and not table.is_nested(name)]
        notes = check_roles(table, roles, self.columns, free if training else [])
        gathering.account()

        columns: dict[str, Array] = {name: cells.metadata(name) for name in free} | labels
        spelt = {
            n: cells.spellings(roles.labels.get(n, n), values) for n, values in columns.items()
        }
        dataset = Dataset(
            modalities,
            columns,
            [LabelSet(tuple(labels))] if labels else [],
            ids,
            split=texts.get("split"),
            groups=texts.get("group"),
            transcripts=texts.get("transcript", texts.get("text")),
            notes=[*([] if source.every_row else notes), *gathering.notes],
            spellings={name: words for name, words in spelt.items() if words is not None},
        )
        return _without_unusable_rows(dataset, source.every_row)

    @classmethod
    def example(cls, folder: Path) -> Path:
        path = folder / "synthetic.csv"
        path.write_text("id,label,audio_0,audio_1\na,0.5,1,2\nb,1.5,3,4\n")
        return path
