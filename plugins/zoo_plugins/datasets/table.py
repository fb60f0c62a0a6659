import re
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from zoo.data import Array, Dataset, LabelSet, Modality, Reader, Source, split_name
from zoo.errors import ZooError, listing, unknown
from zoo_plugins.datasets import table_features as features
from zoo_plugins.datasets.table_cells import Cells
from zoo_plugins.datasets.table_files import ROLES, SUFFIXES, Table, is_table, normalise, read_table

Role = Literal["id", "label", "split", "group", "text", "transcript"]

_LABEL_PREFIX = re.compile(r"(?:label|target)[_.](.+)")
_TIME_COLUMNS = ("time", "timestamp", "frame", "step", "start", "end")


def _tables(source: Source) -> list[Path]:
    paths = (
        [source.path] if source.head else [p for p in source.files if p.suffix.lower() in SUFFIXES]
    )
    return [path for path in paths if is_table(path)]


def _stack_splits(tables: dict[str, Table]) -> Table:
    import pyarrow as pa

    names = dict.fromkeys(name for table in tables.values() for name in table.columns)
    kinds = {
        name: column.type for table in tables.values() for name, column in table.columns.items()
    }
    columns = {
        name: pa.concat_arrays(
            [
                t.columns[name] if name in t.columns else pa.nulls(len(t), kinds[name])
                for t in tables.values()
            ]
        )
        for name in names
    }
    split = pa.array(np.repeat(list(tables), [len(table) for table in tables.values()]).tolist())
    return Table(
        next(iter(tables.values())).path.with_name("+".join(tables)), columns | {"split": split}
    )


class TableReader(Reader):
    """Your own CSV, TSV or Parquet table, or a folder of them, with one row for each sample.

    Columns named `id`, `label` (or `label_<name>` for several), `split`, `group` and `text` have
    those roles. A modality is any of these, joined by id:

        columns      audio_0, audio_1, ...  or  audio_pitch, audio_energy, ...
        .npy files   a folder audio/ beside the table with <id>.npy, or a column of their paths
        a table      audio.csv with an id column, when the source is the folder
        lists        a Parquet column of vectors or of sequences

    Other columns are metadata, and are input only if `features` or `data.modalities` names them.
    """

    slow = True

    def __init__(
        self,
        *,
        columns: Annotated[
            dict[Role, str] | None, "the column for a role, if named otherwise"
        ] = None,
        features: Annotated[
            dict[str, str | list[str]] | None,
            "each modality's columns (a list, or a pattern such as `mfcc*`), folder or table",
        ] = None,
        decimal: Annotated[
            Literal["point", "comma"] | None, "the decimal mark; by default detected"
        ] = None,
        encoding: Annotated[str, "the encoding of a text file"] = "utf-8-sig",
    ) -> None:
        self.columns, self.features = {str(k): v for k, v in (columns or {}).items()}, features
        self.decimal, self.encoding = decimal, encoding

    @classmethod
    def recognises(cls, source: Source) -> bool:
        # A table among other kinds of data file is more likely a note on them.
        others = any(path.suffix.lower() in (".csd", ".h5", ".pkl") for path in source.files)
        return not others and bool(_tables(source))

    def _roles(self, table: Table) -> dict[str, str]:
        roles = {}
        for role, names in ROLES.items():
            names = (normalise(self.columns[role]),) if role in self.columns else names
            if found := [n for n in names if n in table.columns and not table.is_nested(n)]:
                roles[role] = found[0]
        return roles

    def _labels(self, table: Table) -> dict[str, str]:
        """The label columns by target name."""
        single = {column: column} if (column := self._roles(table).get("label")) else {}
        return single or {
            found[1]: name for name in table.columns if (found := _LABEL_PREFIX.fullmatch(name))
        }

    def _cells(self, table: Table) -> Cells:
        if column := self._roles(table).get("id"):
            ids = table.strings(column)
        elif {"video_id", "clip_id"} <= table.columns.keys():
            ids = table.strings("video_id") + "$_$" + table.strings("clip_id")
        else:
            ids = np.arange(len(table)).astype(str).astype(object)
        return Cells(table, ids, self.decimal)

    def _main_and_sides(self, source: Source) -> tuple[Table, list[Table]]:
        tables = [read_table(path, self.encoding) for path in _tables(source)]
        splits = {name: t for t in tables if source.files and (name := split_name(t.path.stem))}
        sides = [table for table in tables if not any(table is other for other in splits.values())]
        if splits:
            return _stack_splits(
                {n: splits[n] for n in ("train", "valid", "test") if n in splits}
            ), sides
        labelled = (
            tables if len(tables) == 1 else [table for table in tables if self._labels(table)]
        )
        if len(labelled) != 1:
            raise ZooError(
                f"Of the tables {listing(t.path.name for t in tables)}, exactly one must have a "
                "`label` column. Or give one of them as the source."
            )
        return labelled[0], [table for table in tables if table is not labelled[0]]

    def _side(self, table: Table, ids: Array) -> Modality:
        cells, roles = self._cells(table), self._roles(table)
        if "id" not in roles and "clip_id" not in table.columns:
            raise ZooError(f"{table.path.name} has no id column, so it cannot be joined.")
        names = [n for n in table.columns if n not in (*roles.values(), *_TIME_COLUMNS)]
        return features.from_side_table(
            cells, features.in_natural_order(filter(features.may_be_input, names)), ids
        )

    def _chosen(
        self, place: str | list[str], cells: Cells, source: Source
    ) -> tuple[Modality, list[str]]:
        """A modality from where `features` says it is, and the columns that it uses."""
        table, ids = cells.table, cells.ids
        taken = {
            *self._labels(table).values(),
            *(c for r, c in self._roles(table).items() if r != "text"),
        }
        if isinstance(place, str) and (path := table.path.parent / place).exists():
            if source.watch(path).is_dir():
                return features.from_files(features.npy_files(path, ids), ids, place, source), []
            return self._side(read_table(path, self.encoding), ids), []
        names: list[str] = []
        for pattern in [place] if isinstance(place, str) else place:
            found = [
                n for n in table.columns if n not in taken and fnmatchcase(n, normalise(pattern))
            ]
            if not found:
                raise unknown(
                    "folder, table or input column", pattern, table.columns.keys() - taken
                )
            names += features.in_natural_order(found)
        single = self._single_column(names[0], cells, source) if len(names) == 1 else None
        return single or features.from_columns(cells, names), names

    def _single_column(self, name: str, cells: Cells, source: Source) -> Modality | None:
        """The modality in a column of lists, of .npy paths or of text, if it is one."""
        table, column = cells.table, cells.table.columns[name]
        if table.is_nested(name):
            arrays = [
                None if row is None else np.array(row, np.float64) for row in column.to_pylist()
            ]
            return features.from_arrays(arrays, cells.ids, f"the column {name}")
        if name == self._roles(table).get("text"):
            return Modality.from_texts(table.strings(name))
        first = next((cell for cell in column.slice(0, 100).to_pylist() if cell), "")
        if not str(first).lower().endswith(".npy"):
            return None
        paths = [
            table.path.parent / c.replace("\\", "/") if c else None for c in table.strings(name)
        ]
        return features.from_files(paths, cells.ids, f"the column {name}", source)

    def _find_places(
        self, cells: Cells, sides: list[Table], source: Source
    ) -> dict[str, str | list[str]]:
        table, roles = cells.table, self._roles(cells.table)
        free = [name for name in table.columns if name not in roles.values()]
        places: list[tuple[str, str | list[str]]] = (
            [("text", [roles["text"]])] if "text" in roles else []
        )
        paths = []
        for name in filter(features.may_be_input, list(free)):
            head = str(table.columns[name].slice(0, 100).to_pylist()).lower()
            if table.is_nested(name) or ".npy'" in head:
                paths.append(name)
                places.append((re.sub(r"_(path|file|npy)$", "", name), [name]))
        places += features.column_groups(name for name in free if name not in paths).items()
        if not paths:
            for folder in sorted(source.watch(table.path.parent).glob("[!.]*/")):
                if features.may_be_input(folder.name) and any(
                    features.npy_files(source.watch(folder), cells.ids)
                ):
                    places.append((folder.name.lower(), folder.name))
        places += [
            (normalise(s.path.stem), s.path.name)
            for s in sides
            if features.may_be_input(s.path.stem)
        ]
        # Features of the text take its name, and the words remain as the transcript.
        places = (
            places[1:]
            if [name for name, _ in places].count("text") == 2 and "text" in roles
            else places
        )
        if len(dict(places)) < len(places):
            raise ZooError(
                f"Some of {listing(n for n, _ in places)} occur twice. Choose with data.features."
            )
        return dict(sorted(places, key=lambda place: (place[0] != "text", place[0])))

    def read(self, source: Source) -> Dataset:
        table, sides = self._main_and_sides(source)
        cells, roles, labels = self._cells(table), self._roles(table), self._labels(table)
        for role in self.columns.keys() - roles.keys():
            # New rows may lack these three, but a misspelt one must not pass for absent.
            misspelt = get_close_matches(normalise(self.columns[role]), table.columns, cutoff=0.75)
            if misspelt or role not in ("label", "split", "group"):
                raise unknown(f"{role} column", self.columns[role], table.columns)
        modalities, used, notes = {}, {*roles.values(), *labels.values()}, []
        notes += [
            f"There is no {r} column {self.columns[r]!r}."
            for r in self.columns.keys() - roles.keys()
        ]
        for name, place in (self.features or self._find_places(cells, sides, source)).items():
            modalities[name], columns = self._chosen(place, cells, source)
            used.update(columns)
            if len(absent := cells.ids[modalities[name].lengths == 0]):
                notes.append(f"{name} is absent for {len(absent):,} id(s): {listing(absent, 10)}.")
        if not modalities:
            raise ZooError(
                f"No features were found among its columns ({listing(table.columns, 12)}) or in "
                "folders of <id>.npy beside it. Name them, as in "
                "--set 'data.features.audio=[f0, energy]'."
            )
        texts = {role: table.strings(name) for role, name in roles.items() if role != "label"}
        nested = list(filter(table.is_nested, table.columns))
        dataset = Dataset(
            modalities,
            {name: cells.metadata(name) for name in table.columns if name not in {*used, *nested}}
            | {target: cells.label(column) for target, column in labels.items()},
            [LabelSet(tuple(labels))] if labels else [],
            cells.ids,
            split=texts.get("split"),
            groups=texts.get("group"),
            transcripts=texts.get("transcript", texts.get("text")),
            notes=notes,
        )
        reasons = np.full(len(dataset), "", dtype=object)
        reasons[sum(modality.lengths for modality in modalities.values()) == 0] = (
            "it has none of the modalities"
        )
        reasons[cells.ids == ""] = "it has no id"
        reasons[[sample.lower() in ("total", "grand total") for sample in cells.ids]] = (
            "it is a row of totals"
        )
        dropped = [
            (cells.ids[row] or f"row {row + 1}", reasons[row]) for row in np.flatnonzero(reasons)
        ]
        return (
            replace(dataset.take(np.flatnonzero(reasons == "")), dropped=dropped)
            if dropped
            else dataset
        )

    @classmethod
    def example(cls, folder: Path) -> Path:
        path = folder / "synthetic.csv"
        path.write_text("id,label,audio_0,audio_1\na,0.5,1,2\nb,1.5,3,4\n")
        return path
