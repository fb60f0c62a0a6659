from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from zoo.data import Array, Dataset, LabelSet, Modality, Reader, Source, name_key
from zoo.errors import ZooError, listing, unknown
from zoo_plugins.datasets.conversations import with_videos
from zoo_plugins.datasets.table import joins
from zoo_plugins.datasets.table.accounting import Accounts
from zoo_plugins.datasets.table.cells import Cells
from zoo_plugins.datasets.table.choosing import choose_places
from zoo_plugins.datasets.table.column_types import AskedType
from zoo_plugins.datasets.table.exclusions import may_be_the_label
from zoo_plugins.datasets.table.features import column_groups
from zoo_plugins.datasets.table.files import Dialect, Sheet
from zoo_plugins.datasets.table.gathering import Gathering
from zoo_plugins.datasets.table.locator import folders_beside
from zoo_plugins.datasets.table.places import Place, saved
from zoo_plugins.datasets.table.roles import (
    Asked,
    Roles,
    check_roles,
    find_columns,
    find_roles,
    joined,
)
from zoo_plugins.datasets.table.sources import holds_tables, main_and_sides
from zoo_plugins.datasets.table.survey import Survey, matching
from zoo_plugins.datasets.table.turns import with_turns

Role = Literal[
    "id", "label", "split", "group", "text", "transcript", "conversation", "order", "speaker"
]


def _as_list(names: str | list[str] | None) -> list[str]:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names or []


def _only_inputs(table: Sheet, reading: dict[str, Any]) -> set[str]:
    """The columns that were inputs in training and had no role. Their new cells give them none."""
    places = [place for place in reading.get("places", {}).values() if place["form"] != "table"]
    inputs = {name for place in places for name in place["columns"]}
    inputs -= {name for names in reading.get("roles", {}).values() for name in names}
    return {key for key in find_columns(table, sorted(inputs)) if key}


def _in_saved_order(modality: Modality, kept: dict[str, Any]) -> Modality:
    """Columns that the user names for a saved model count by their order."""
    if not modality.levels:
        return replace(modality, columns=())
    if len(kept.get("columns", ())) != modality.width:
        return modality
    names = dict(zip(modality.columns, kept["columns"], strict=True))
    levels = {names[column]: own for column, own in modality.levels.items()}
    return replace(modality, columns=tuple(names.values()), levels=levels)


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
    those roles, as do `conversation`, `order` and `speaker`. A modality is any of these, joined
    by id:

        columns      audio_0, audio_1, ...  or  audio_pitch, audio_energy, ...
        files        a folder audio/ beside the table with <id>.npy, .csv or .mat, or a column
                     of their paths
        a table      audio.csv with an id column, when the source is the folder

    A table with none of these is typed column by column. Its numbers and categories are the
    modality `table`, and each column of text or of vectors is one by itself. In any table, so is
    each column or folder of images, sounds or videos.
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
        types: Annotated[
            dict[str, AskedType] | None, "the type of a column, which also makes it an input"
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
        self.types = types or {}
        named = (*self.columns.values(), *self.features.values())
        names = {name_key(name) for names in named for name in _as_list(names)}
        self.dialect = Dialect(encoding, multiline, names)

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return holds_tables(source)

    def _ignored(self, table: Sheet, sides: dict[str, Sheet], training: bool) -> set[str]:
        """The keys of the columns, tables and folders that `ignore` names."""
        folders = [name_key(path.name) for path in folders_beside(table)]
        ignored: set[str] = set()
        for pattern in self.ignore:
            found = {
                n
                for t in (table, *sides.values())
                for n in matching(t, [pattern], list(t.columns), False)
            }
            found |= set(column_groups(table.columns).get(name_key(pattern), ()))
            found |= {name_key(pattern), name_key(Path(pattern).stem)} & {*sides, *folders}
            if training and not found:
                raise unknown("name in --ignore:", pattern, [*table.columns, *sides, *folders])
            ignored |= found
        return ignored

    def _types(self, table: Sheet, ignored: set[str], training: bool) -> dict[str, AskedType]:
        """By the key of each column that `types` names."""
        types: dict[str, AskedType] = {}
        for pattern, kind in self.types.items():
            found = matching(table, [pattern], list(table.columns), False)
            if training and not found:
                raise unknown("column in data.types:", pattern, table.typed.values())
            types |= {name: kind for name in found if name not in ignored}
        return types

    def _roles(
        self, source: Source, table: Sheet, sides: dict[str, Sheet], hidden: set[str]
    ) -> Roles:
        """As the user says, or else as in training, or else by the usual names."""
        visible = replace(
            table,
            columns={key: column for key, column in table.columns.items() if key not in hidden},
            typed={key: name for key, name in table.typed.items() if key not in hidden},
        )
        known = {
            r: n
            for r, n in source.reading.get("roles", {}).items()
            if all(find_columns(visible, n))
        }
        shared = [name for side in sides.values() for name in side.columns]
        roles = find_roles(visible, known | dict(self.columns), shared)
        if not roles.id and "id" not in self.columns:
            key = joins.find_key(visible, roles.by_column, sides, folders_beside(table))
            roles = replace(roles, id=key)
        chosen = {"id": roles.id} | {role: [name] for role, name in roles.single.items()}
        typed = {
            r: [table.typed[n] for n in names if n in table.typed] for r, names in chosen.items()
        }
        source.reading.setdefault("roles", {role: names for role, names in typed.items() if names})
        return with_turns(visible, roles, self.columns, source.reading)

    def _survey(self, source: Source, training: bool) -> Survey:
        table, sides = main_and_sides(source, self.dialect, self.columns, self.ignore)
        ignored = self._ignored(table, sides, training)
        types = self._types(table, ignored, training)
        roles = self._roles(source, table, sides, ignored | _only_inputs(table, source.reading))
        for name in types.keys() & roles.labels.values():
            raise ZooError(
                f"{table.typed[name]} is a label, and data.types is for inputs. --head chooses "
                "between classification and regression."
            )
        ids = (
            joined(table, roles.id)
            if roles.id
            else np.arange(len(table)).astype(str).astype(object)
        )
        cells = Cells(table, ids, self.decimal, source.reading.get("decimal"))
        source.reading.setdefault("decimal", cells.style[0])
        return Survey(source, self.dialect, cells, roles, sides, ignored, types)

    def _modalities(
        self, gathering: Gathering, places: dict[str, Place], training: bool
    ) -> dict[str, Modality]:
        survey, reading, modalities = gathering.survey, gathering.source.reading, {}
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
            if name in self.features and self.features[name] != reading["features"].get(name):
                modality = _in_saved_order(modality, reading["places"].get(name, {}))
            modalities[name] = modality
        if not modalities:
            reasons = [f"{survey.table.typed[n]}: {why}" for n, why in survey.reasons.items()]
            raise ZooError(
                "No features were found among its columns "
                f"({listing(reasons or survey.table.columns, 12)}) or in folders beside it. "
                "Name one, as in --set data.types.COLUMN=number."
            )
        reading.setdefault("places", {name: saved(survey, places[name]) for name in modalities})
        return modalities

    def read(self, source: Source) -> Dataset:
        training = not source.reading
        survey = self._survey(source, training)
        table, cells, roles = survey.table, survey.cells, survey.roles
        unnamed = "data.features does not name it" if self.features else None
        unnamed = "the model does not take it" if "places" in source.reading else unnamed
        accounts = Accounts(survey, unnamed)
        gathering = Gathering(survey, accounts, self.decimal)

        places, summary = choose_places(survey, self.features)
        taken = {*roles.by_column, *survey.ignored}
        free = [name for name in table.columns if name not in taken and cells.is_flat(name)]
        # A column that is an input by its type alone may be a misspelt role.
        meant = {n for p in places.values() if unnamed or p.declared for n in p.columns}
        doubtful = [name for name in free if name not in meant and name not in survey.types]
        notes = check_roles(table, roles, self.columns, doubtful if training else [])
        modalities = self._modalities(gathering, places, training)
        accounts.write()

        free = [name for name in free if not accounts.is_input(name)]
        if training and not roles.labels and (likely := list(filter(may_be_the_label, free))):
            free = list(dict.fromkeys([*likely, *free]))
            names = listing((table.typed[name] for name in likely), 5)
            notes.append(f"There is no label column. Name it with --label; it may be {names}.")
        free += [name for role, name in roles.turns.items() if roles.by_column[name] == role]
        columns: dict[str, Array] = {name: cells.metadata(name) for name in free} | survey.labels
        spelt = {
            n: cells.spellings(roles.labels.get(n, n), values) for n, values in columns.items()
        }
        for role, name in roles.turns.items():
            if role not in survey.labels:
                columns[role] = cells.metadata(name) if role == "order" else table.strings(name)
                spelt.pop(role, None)
        texts = {role: table.strings(name) for role, name in roles.single.items()}
        dataset = Dataset(
            modalities,
            columns,
            [LabelSet(tuple(survey.labels))] if survey.labels else [],
            cells.ids,
            split=texts.get("split"),
            groups=texts.get("group"),
            transcripts=texts.get("transcript", texts.get("text")),
            notes=[*summary, *([] if source.every_row else notes), *gathering.notes],
            spellings={name: words for name, words in spelt.items() if words is not None},
        )
        return _without_unusable_rows(with_videos(dataset, source.reading), source.every_row)

    @classmethod
    def example(cls, folder: Path) -> Path:
        path = folder / "synthetic.csv"
        path.write_text("id,label,audio_0,audio_1\na,0.5,1,2\nb,1.5,3,4\n")
        return path
