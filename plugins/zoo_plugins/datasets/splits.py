"""Joining layouts that keep each split in a part of its own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from zoo.data import Array, Dataset, Modality, Side, Source, as_strings
from zoo.errors import ZooError, listing
from zoo_plugins.datasets import benchmarks
from zoo_plugins.datasets.benchmarks import Labels, videos_of
from zoo_plugins.datasets.pickled import as_array

Modalities = dict[str, Modality]


class Settled(NamedTuple):
    """What the training data or the first split has decided, to pass on to `unpad`."""

    aligned: bool | None
    sides: Mapping[str, str]


def _sides(modalities: Modalities, usual: Side, saved: Mapping[str, str]) -> dict[str, str]:
    """A sequence that shows no padding has the side of the others."""
    shown = {name: m.padding for name, m in modalities.items() if m.padding in ("front", "end")}
    other = next(iter(shown.values()), usual)
    return {
        n: shown.get(n, other if shown else saved.get(n, other))
        for n, m in modalities.items()
        if m.kind == "sequence"
    }


class Parts:
    """The parts by split name, in the order train, valid, test. An unnamed part has the key ''."""

    def __init__(
        self,
        source: Source,
        parts: Mapping[str, Any],
        read: Callable[[Any, Settled], Modalities],
        usual: Side = "end",
    ) -> None:
        """`read` gives one part's modalities. `usual` is the layout's padding side."""
        self.parts = {name: parts[name] for name in ("train", "valid", "test", "") if name in parts}
        self.reading = reading = source.reading
        if not self.parts:
            raise ZooError("It has no train, valid or test split with any sample.")
        found: list[Modalities] = []
        sides = {**source.padding, **reading.get("sides", {})}
        for name, part in self.parts.items():
            aligned = reading.get("aligned") if source.aligned is None else source.aligned
            try:
                found.append(read(part, Settled(aligned, sides)))
                first = Dataset(found[-1])
            except ZooError as error:
                raise ZooError(f"In the {name or 'only'} split: {error}") from error
            reading.setdefault("aligned", first.aligned if aligned is None else aligned)
            if len(found) == 1 and not benchmarks.is_first_format(reading):
                sides = _sides(found[0], usual, sides)
                reading.setdefault("sides", sides)
        if len({tuple(modalities) for modalities in found}) > 1:
            kinds = "; ".join(
                f"{n} has {listing(m)}" for n, m in zip(self.parts, found, strict=True)
            )
            raise ZooError(f"The splits differ in their modalities: {kinds}.")
        self.sizes = [len(next(iter(modalities.values()))) for modalities in found]
        self.split = np.repeat(list(self.parts), self.sizes)
        self.modalities = {
            name: Modality.concatenate(name, [modalities.pop(name) for modalities in found])
            for name in list(found[0])
        }

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for part in self.parts.values() for key in part))

    @property
    def widths(self) -> dict[str, int]:
        return {name: modality.width for name, modality in self.modalities.items()}

    @property
    def training(self) -> Array:
        """[N], true at the rows that a guess may rest on: no test rows, unless all are."""
        return np.asarray((self.split != "test") | (self.split == "test").all())

    def column(self, key: str, missing: Any = None) -> Array | None:
        """All parts' values under `key`, or None if none has it."""
        given = [as_array(part[key]) if key in part else None for part in self.parts.values()]
        known = [values for values in given if values is not None and len(values)]
        if not known:
            return None
        pieces = []
        for name, size, values in zip(self.parts, self.sizes, given, strict=True):
            if values is None and missing is None:
                raise ZooError(f"The {name} split lacks `{key}`, which another split has.")
            piece = np.full((size, *known[0].shape[1:]), missing) if values is None else values
            if len(piece) != size:
                raise ZooError(
                    f"The {name} split has {size:,} samples, but {len(piece):,} under `{key}`."
                )
            pieces.append(piece)
        return np.concatenate(pieces)

    def labels(self, key: str) -> Labels:
        """The labels under `key`, named by their shape and values."""
        stored = self.column(key, missing=np.nan)
        if stored is None:
            return Labels()
        if stored.shape[1:] == (4, 2):
            return benchmarks.iemocap(stored, benchmarks.IEMOCAP, self.training, self.reading)
        values = benchmarks.as_matrix(stored)
        return benchmarks.scores_or_binary(values, self.training, self.widths, self.reading)

    def _ids(self) -> tuple[Array, Array | None]:
        """Ids and videos. Under `id` are strings, or rows of a name, a start and an end."""
        stored = self.column("id")
        if stored is None:
            rows = [row for size in self.sizes for row in range(size)]
            names = zip(self.split, rows, strict=True)
            return np.array([f"{name or 'row'}_{row}" for name, row in names]), None
        fields = [as_strings(column) for column in stored.reshape(len(stored), -1).T]
        unique = len(set(fields[0])) == len(stored)
        # Names that were unique in training cannot be the ids of data in which they repeat.
        if len(fields) == 1 or (self.reading.setdefault("unique_names", unique) and unique):
            return fields[0], videos_of(fields[0])
        return as_strings(map("_".join, zip(*fields, strict=True))), fields[0]

    def dataset(
        self, layout: str, labels: Labels, transcripts: str = "", notes: Sequence[str] = ()
    ) -> Dataset:
        """`transcripts` is their key."""
        ids, videos = self._ids()
        return Dataset(
            self.modalities,
            labels.columns,
            labels.sets,
            ids,
            self.split,
            videos,
            self.column(transcripts, missing="") if transcripts else None,
            layout=layout,
            notes=[*labels.notes, *notes],
        )
