"""Joining layouts that keep each split in a part of its own."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from zoo.data import Array, Dataset, Modality, as_strings
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.benchmarks import Labels, videos_of

Modalities = dict[str, Modality]


class Parts:
    """The parts by split name, in the order train, valid, test. An unnamed part has the key ''."""

    def __init__(
        self,
        parts: Mapping[str, Any],
        read: Callable[[Any, bool | None], Modalities],
        aligned: bool | None,
    ) -> None:
        """`read(part, aligned)` gives one part's modalities. The first part settles `aligned`."""
        self.parts = {name: parts[name] for name in ("train", "valid", "test", "") if name in parts}
        found: list[Modalities] = []
        for name, part in self.parts.items():
            try:
                found.append(read(part, aligned))
                first = Dataset(found[-1])
            except ZooError as error:
                raise ZooError(f"In the {name or 'only'} split: {error}") from error
            aligned = first.aligned if aligned is None else aligned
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

    def column(self, key: str, missing: Any = None) -> Array | None:
        """All parts' values under `key`, or None if none has it."""
        given = [np.asarray(part[key]) if key in part else None for part in self.parts.values()]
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

    def dataset(
        self,
        layout: str,
        labels: Labels,
        ids: Array | None = None,
        notes: Sequence[str] = (),
        **more: Any,
    ) -> Dataset:
        if ids is None:
            rows = [row for size in self.sizes for row in range(size)]
            ids = np.array(
                [f"{name or 'row'}_{row}" for name, row in zip(self.split, rows, strict=True)]
            )
        else:
            more.setdefault("groups", videos_of(as_strings(ids)))
        return Dataset(
            self.modalities,
            labels.columns,
            labels.sets,
            ids,
            self.split,
            layout=layout,
            notes=[*labels.notes, *notes],
            **more,
        )
