"""The tables of a source: the one of samples, and those of features beside it."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo.data import Source, name_key
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.table import files
from zoo_plugins.datasets.table.formats import frames
from zoo_plugins.datasets.table.roles import Asked, find_columns, find_roles
from zoo_plugins.datasets.table.sheet import Dialect, NoTable, Sheet, stack
from zoo_plugins.datasets.table.split_codes import SPLITS, is_split_word, spell_out, splits_of

_EXPORTS = (".csv", ".tsv", ".parquet")


def _stem(path: Path) -> str:
    return name_key(files.unpacked_name(path).stem)


def _is_export(path: Path) -> bool:
    """Where one lies beside a workbook or the like, it was probably made from that for reading."""
    return path.suffix.lower() in _EXPORTS


def table_paths(source: Source) -> list[Path]:
    if source.head:
        return [source.path] if files.is_table(source.path) else []
    paths = [p for p in source.files if files.suffix_of(p) in files.SUFFIXES]
    exports = [p for p in paths if _is_export(p) and files.is_table(p)]
    if exports and source.reading.get("format") == 1:
        return exports
    stems = set(map(_stem, exports))
    others = (p for p in paths if not _is_export(p) and _stem(p) not in stems)
    # An open workbook has a lock file beside it.
    return sorted([*exports, *(p for p in others if p.name[:2] != "~$" and files.is_table(p))])


def _may_be_samples(path: Path) -> bool:
    """JSON in a folder is as often settings or folds."""
    try:
        return files.suffix_of(path) != ".json" or bool(files.read_tables(path, Dialect()))
    except NoTable:
        return False


def holds_tables(source: Source) -> bool:
    """A table among other kinds of data file is more likely a note on them."""
    if frames.is_frame(source.content):
        return True
    others = any(path.suffix.lower() in (".csd", ".h5", ".pkl") for path in source.files)
    paths = [] if others else table_paths(source)
    return any(source.head or _may_be_samples(path) for path in paths)


def _families(paths: list[Path]) -> dict[str, dict[str, Path]]:
    """Files by name and split: `audio_train.csv` and `audio_dev.csv` are parts of `audio`."""
    parted: dict[str, list[tuple[str, Path]]] = defaultdict(list)
    for path in paths:
        words = re.split(r"[_.]", _stem(path))
        code = next(filter(is_split_word, words), "")
        parted["_".join(w for w in words if w != code)].append((code, path))
    families: dict[str, dict[str, Path]] = {}
    for name, members in parted.items():
        splits = splits_of(code for code, _ in members if code)
        by_split = not name or sum(bool(code) for code, _ in members) > 1
        if not splits and by_split:
            names = listing(path.name for _, path in members)
            raise ZooError(f"{names} are more than three splits. Keep train, valid and test.")
        for code, path in members:
            own, split = (name, splits[code]) if by_split and code else (_stem(path), "")
            if families.get(own) and (split in families[own] or not split or "" in families[own]):
                other = families[own].get(split) or next(iter(families[own].values()))
                raise ZooError(
                    f"{other.name} and {path.name} are one table twice. Keep one of them."
                )
            families.setdefault(own, {})[split] = path
    return families


def _tables(source: Source, dialect: Dialect) -> dict[str, Sheet]:
    if source.content is not None:
        return {"": frames.read(source.content)}
    if source.head:
        sheets, path = files.read_tables(source.path, dialect), source.path
        if len(sheets) == 1:
            return {"": sheets.popitem()[1]}
        return {
            name_key(name): replace(sheet, paths=[path.parent / f"{path.name}[{name}]"])
            if name
            else sheet
            for name, sheet in sheets.items()
        }
    read, refusals = {}, []
    for path in table_paths(source):
        try:
            read[path] = files.read_table(path, dialect)
        except NoTable as error:
            refusals.append(str(error))
    if not read:
        raise ZooError(" ".join(refusals[:3]) or "It holds no table.")
    return {
        name: read[parts[""]]
        if "" in parts
        else stack({split: read[parts[split]] for split in SPLITS if split in parts})
        for name, parts in _families(list(read)).items()
    }


def _spread(side: Sheet) -> Sheet:
    """A table with one column of lists, as numbered columns with a row for each step."""
    import pyarrow as pa
    from pyarrow import compute

    if len(nested := list(filter(side.is_nested, side.columns))) != 1:
        return side
    columns, typed = dict(side.columns), dict(side.typed)
    lists, name, rows = columns.pop(nested[0]), typed.pop(nested[0]), np.arange(len(side))
    if pa.types.is_struct(lists.type):
        return side
    if lists.type.field(0).type.num_fields:
        lists, rows = lists.flatten(), np.asarray(compute.list_parent_indices(lists))
    widths = np.asarray(compute.list_value_length(lists).fill_null(0))
    if len(set(widths) - {0}) != 1 or lists.type.field(0).type.num_fields:
        return side
    values = lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, widths.max())
    columns = {key: column.take(rows[widths > 0]) for key, column in columns.items()}
    for k, column in enumerate(values.T):
        columns[f"{nested[0]}_{k}"], typed[f"{nested[0]}_{k}"] = pa.array(column), f"{name}_{k}"
    return replace(side, columns=columns, typed=typed)


def _is_foreign(side: Sheet, table: Sheet) -> bool:
    """Whether it is JSON that only has a table's shape, with keys that are no samples."""
    if files.suffix_of(side.paths[0]) != ".json" or "id" not in side.columns:
        return False
    keys = set(side.strings("id"))
    own = find_roles(table, {}).id
    return len(own) == 1 and keys.isdisjoint(table.strings(own[0]))


def _main(source: Source, tables: dict[str, Sheet], asked: Asked) -> str:
    if len(tables) == 1:
        return next(iter(tables))
    labelled = [name for name, table in tables.items() if find_roles(table, asked).labels]
    labelled = [name for name in labelled if _is_export(tables[name].paths[0])] or labelled
    main = next((name for name in (source.reading.get("main"), "") if name in tables), None)
    if main is None and len(labelled) != 1:
        raise ZooError(
            f"Of the tables {listing(t.name for t in tables.values())}, exactly one must have a "
            "`label` column. Name it with --set data.columns.label=NAME, or give one as the source."
        )
    return labelled[0] if main is None else main


def _with_splits_spelt(
    source: Source, table: Sheet, asked: Asked, ignore: list[str], known: dict[str, str]
) -> Sheet:
    def keys(names: str | list[str]) -> list[str]:
        return [k for k in find_columns(table, [names] if isinstance(names, str) else names) if k]

    named = {role: keys(n if isinstance(n, str) else list(n)) for role, n in asked.items()}
    saved = keys(source.reading.get("roles", {}).get("split", []))
    split = next(iter(named.pop("split", saved)), None)
    taken = [key for found in (*named.values(), keys(ignore)) for key in found]
    return spell_out(table, split, taken, known, not source.every_row)


def main_and_sides(
    source: Source, dialect: Dialect, asked: Asked, ignore: list[str]
) -> tuple[Sheet, dict[str, Sheet]]:
    """The table with one row for each sample, and the others by name. The columns in `ignore`
    need not be understood."""
    tables, codes = _tables(source, dialect), dict(source.reading.get("split_codes", {}))
    main = _main(source, tables, asked)
    table = _with_splits_spelt(source, tables.pop(main), asked, ignore, codes)
    sides = {
        name: _spread(spell_out(side, None, (), dict(codes), False))
        for name, side in tables.items()
        if not _is_foreign(side, table)
    }
    if tables or source.files:
        source.reading["main"] = main
    if codes:
        source.reading.setdefault("split_codes", codes)
    return table, sides
