"""The tables of a source: the one of samples, and those of features beside it."""

import re
from collections import defaultdict
from pathlib import Path

from zoo.data import Source, name_key, split_name
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.table.files import SUFFIXES, Dialect, Sheet, is_table, read_table, stack
from zoo_plugins.datasets.table.roles import Asked, find_roles


def table_paths(source: Source) -> list[Path]:
    paths = (
        [source.path] if source.head else [p for p in source.files if p.suffix.lower() in SUFFIXES]
    )
    return [path for path in paths if is_table(path)]


def holds_tables(source: Source) -> bool:
    """A table among other kinds of data file is more likely a note on them."""
    others = any(path.suffix.lower() in (".csd", ".h5", ".pkl") for path in source.files)
    return not others and bool(table_paths(source))


def _families(paths: list[Path]) -> dict[str, dict[str, Path]]:
    """Files by name and split: `audio_train.csv` and `audio_dev.csv` are parts of `audio`."""
    parted: dict[str, list[tuple[str, Path]]] = defaultdict(list)
    for path in paths:
        words = re.split(r"[_.]", name_key(path.stem))
        split = next((word for word in words if split_name(word)), "")
        parted["_".join(w for w in words if w != split)].append((split_name(split) or "", path))
    families: dict[str, dict[str, Path]] = {}
    for name, members in parted.items():
        by_split = not name or sum(bool(split) for split, _ in members) > 1
        for split, path in members:
            own, split = (name, split) if by_split and split else (name_key(path.stem), "")
            if families.get(own) and (split in families[own] or not split or "" in families[own]):
                other = families[own].get(split) or next(iter(families[own].values()))
                raise ZooError(
                    f"{other.name} and {path.name} are one table twice. Keep one of them."
                )
            families.setdefault(own, {})[split] = path
    return families


def main_and_sides(
    source: Source, dialect: Dialect, asked: Asked
) -> tuple[Sheet, dict[str, Sheet]]:
    """The table with one row for each sample, and the others by name."""
    if source.head:
        return read_table(source.path, dialect), {}
    tables = {}
    for name, parts in _families(table_paths(source)).items():
        read: dict[str, Sheet] = {
            s: read_table(parts[s], dialect) for s in ("", "train", "valid", "test") if s in parts
        }
        tables[name] = read[""] if "" in read else stack(read)
    labelled = [name for name, table in tables.items() if find_roles(table, asked).labels]
    main = next(
        (name for name in (source.reading.get("main"), "") if name in tables),
        next(iter(tables)) if len(tables) == 1 else labelled[0] if len(labelled) == 1 else None,
    )
    if main is None:
        raise ZooError(
            f"Of the tables {listing(t.name for t in tables.values())}, exactly one must have a "
            "`label` column. Name it with --set data.columns.label=NAME, or give one as the source."
        )
    source.reading["main"] = main
    return tables.pop(main), tables
