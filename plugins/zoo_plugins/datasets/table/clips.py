"""Features that lie in one file for each sample."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array, Modality, Source
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.table import axes, clip_files, features, steps
from zoo_plugins.datasets.table.cells import Cells
from zoo_plugins.datasets.table.roles import JOINT, find_columns
from zoo_plugins.datasets.table.sheet import Dialect, Sheet

SUFFIXES = clip_files.SUFFIXES

_WORD = re.compile(r"\d+|[^\W\d_]+|.")
_SAMPLED_FILES = 200


def visible_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith("."))


def _numbers(name: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d{1,18}", name)))


def _common_starts(stems: Collection[str]) -> list[str]:
    """How most of `stems` begin, in whole words and numbers, from the shortest."""
    starts = Counter(stem[: word.start()] for stem in stems for word in _WORD.finditer(stem))
    return sorted((start for start, count in starts.items() if 2 * count > len(stems)), key=len)


def _without_affixes(by_stem: dict[str, Path], ids: set[str]) -> dict[str, Path]:
    """The files by what remains of names such as `<id>_mfcc`, where most share the addition."""
    sampled = list(by_stem)[:: 1 + len(by_stem) // _SAMPLED_FILES]
    suffixes = [end[::-1] for end in _common_starts([stem[::-1] for stem in sampled])]
    cuts = (
        {
            stem[len(prefix) : len(stem) - len(suffix)]: path
            for stem, path in by_stem.items()
            if stem.startswith(prefix) and stem.endswith(suffix)
        }
        for prefix in _common_starts(sampled)
        for suffix in suffixes
    )
    return max(cuts, key=lambda cut: len(cut.keys() & ids), default={})


def _spellings(sample: str) -> tuple[str, ...]:
    return sample, sample.replace(JOINT, "_"), re.sub(r"\.[A-Za-z]\w{1,3}$", "", sample)


def files_by_id(files: Sequence[Path], ids: Array) -> list[Path | None]:
    """Each id's file, found among `files`, so that an id is never used as a path. An id of several
    columns, such as 3 and 12, also finds `3_12` or `dia3_utt12`."""
    if all(map(clip_files.is_prose, files[:3])):
        return [None] * len(ids)
    by_stem = {path.stem: path for path in files}
    wanted = {name for sample in ids for name in _spellings(sample) if name}
    if not by_stem.keys() & wanted:
        by_stem = _without_affixes(by_stem, wanted)
    by_numbers: dict[tuple[int, ...], Path | None] = {}
    for path in files if any(JOINT in sample for sample in ids) else ():
        by_numbers[_numbers(path.stem)] = None if _numbers(path.stem) in by_numbers else path

    def find(sample: str) -> Path | None:
        found = next((by_stem[n] for n in _spellings(sample) if n and n in by_stem), None)
        numbered = JOINT in sample and sample.replace(JOINT, "").isdigit()
        return found or (by_numbers.get(_numbers(sample)) if numbered else None)

    return list(map(find, ids))


class _OtherColumns(ZooError):
    """A sound file from another extractor, which must not pass for an absent one."""


class Clips:
    """Reads one modality's files. `decided` holds what was guessed for it, or receives that.
    `notes` names the files that could not be read."""

    def __init__(
        self, source: Source, dialect: Dialect, decimal: str | None, decided: dict[str, Any]
    ) -> None:
        self.source, self.dialect, self.decimal, self.decided = source, dialect, decimal, decided
        self.left_out: dict[str, str] = {}
        self.notes: list[str] = []

    def _named_columns(self, cells: Cells, path: Path) -> list[str]:
        table = cells.table
        if "columns" not in self.decided:
            if not (names := steps.sort_columns(cells, ("id",), False)[0]):
                raise ZooError(f"{path} has no columns of numbers.")
            self.decided["columns"] = [table.typed[name] for name in names]
        found = find_columns(table, self.decided["columns"])
        if not all(found):
            lacking = (n for n, key in zip(self.decided["columns"], found, strict=True) if not key)
            raise _OtherColumns(f"{path} lacks the columns of features ({listing(lacking, 5)}).")
        keys = [key for key in found if key]
        if unused := table.columns.keys() - set(keys) - self.left_out.keys():
            reasons = steps.sort_columns(cells, keys, False)[1]
            self.left_out |= {n: reasons.get(n, "other files lack it") for n in sorted(unused)}
        return keys

    def _load(self, path: Path) -> Array:
        if not isinstance(table := clip_files.read_clip(path, self.dialect), Sheet):
            return table
        cells = Cells(table, np.full(len(table), path.stem), self.decimal)
        numbered = [name for name in table.columns if name.isdigit()]
        if keys := [name for name in numbered if cells.holds_numbers(name)]:
            if "columns" in self.decided:
                raise ZooError(f"{path} has no header, unlike the other files.")
            return cells.matrix(keys)
        values = cells.matrix(self._named_columns(cells, path))
        return np.asarray(values[steps.order_steps(cells, np.zeros(len(table)))[0]])

    def _load_all(self, paths: list[Path], origin: str) -> dict[Path, Array]:
        loaded, faults = {}, []
        missing = [path for path in paths if not self.source.watch(path).is_file()]
        for path in sorted(set(paths) - set(missing)):
            try:
                loaded[path] = self._load(path)
            except _OtherColumns:
                raise
            except (ZooError, OSError) as error:
                faults.append(str(error))
        faults += [f"{path} is missing." for path in missing]
        count = f"{len(faults):,} of the {len(paths):,} file(s) of {origin}"
        which = " ".join(faults[:5]) + " ..." * (len(faults) > 5)
        if len(faults) > len(loaded) and not (self._as_format_1 and len(faults) == len(missing)):
            raise ZooError(f"{count} cannot be read. {which} Correct them, or use --ignore.")
        self.notes += [f"{count} cannot be read, and count as absent. {which}"] * bool(faults)
        return loaded

    @property
    def _as_format_1(self) -> bool:
        return bool(self.source.reading.get("format") == 1)

    def _time_first(self, arrays: dict[Path, Array], origin: str) -> dict[Path, Array]:
        if "time_axis" not in self.decided and arrays:
            shapes = [array.shape for array in arrays.values()]
            # Text and MATLAB files have no arrays of one axis.
            flat = next(iter(arrays)).suffix.lower() in (".mat", ".csv", ".tsv", ".txt")
            if "columns" in self.decided:
                axis = None if all(shape[0] == 1 for shape in shapes) else -2
            else:
                axis = axes.find_time_axis(shapes, flat)
            self.decided["time_axis"] = axis
            if axis == -1:
                self.notes.append(f"In {origin}, the last axis is time, as its length varies.")
        return {p: axes.time_first(a, self.decided["time_axis"]) for p, a in arrays.items()}

    def read(self, paths: Sequence[Path | None], ids: Array, origin: str) -> Modality:
        loaded = self._load_all(sorted({path for path in paths if path}), origin)
        loaded = {path: array for path, array in loaded.items() if array.size}
        if not (self._as_format_1 and all(path.suffix.lower() == ".npy" for path in loaded)):
            loaded = self._time_first(loaded, origin)
        return features.from_arrays([loaded.get(p) if p else None for p in paths], ids, origin)
