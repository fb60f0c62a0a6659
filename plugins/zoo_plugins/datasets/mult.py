from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array, Dataset, LabelSet, Reader, Source, as_strings, unpad
from zoo_plugins.datasets import benchmarks, pickled
from zoo_plugins.datasets.benchmarks import Labels
from zoo_plugins.datasets.splits import Modalities, Parts

_MODALITIES = {name: name for name in ("text", "audio", "vision")}
_IEMOCAP = ("neutral", "happy", "sad", "angry")
_HUMOUR_WIDTHS = {"audio": 81, "vision": 371}


def _modalities(part: dict[str, Any], aligned: bool | None) -> Modalities:
    return unpad(pickled.arrays_under(part, _MODALITIES), usual="front", aligned=aligned)


def _labels(parts: Parts) -> Labels:
    stored = parts.column("labels", missing=np.nan)
    if stored is None:
        return Labels()
    if stored.shape[1:] == (4, 2):
        return benchmarks.iemocap(stored, _IEMOCAP, parts.split == "train")
    values = benchmarks.as_matrix(stored)
    widths = {name: modality.width for name, modality in parts.modalities.items()}
    two_valued = set(values[parts.split != "test", 0]) in ({0, 1}, {-1, 1})
    if _HUMOUR_WIDTHS.items() <= widths.items() or (two_valued and values.shape[1] == 1):
        positive = np.where(np.isnan(values[:, 0]), np.nan, values[:, 0] >= 1)
        return Labels({"label": positive}, [LabelSet(("label",), "classification")])
    return benchmarks.by_width(values)


def _ids(stored: Array | None) -> tuple[Array | None, Array | None]:
    """Ids and videos, from strings or from rows of a name, a start and an end."""
    if stored is None:
        return None, None
    fields = [as_strings(column) for column in stored.reshape(len(stored), -1).T]
    if len(fields) == 1 or len(set(fields[0])) == len(stored):
        return fields[0], benchmarks.videos_of(fields[0])
    return as_strings(map("_".join, zip(*fields, strict=True))), fields[0]


class MulT(Reader):
    """Pickles of MulT and MultiBench: CMU-MOSI, CMU-MOSEI, IEMOCAP, MUStARD and UR-FUNNY.

    Each split holds `text`, `audio` and `vision`, padded at the front, and `labels`. Labels of
    shape [N, 4, 2] are IEMOCAP's four emotions, and seven columns are MOSEI's sentiment and
    emotions. Sarcasm and humour are 1 against 0 or -1.
    """

    slow = True

    @classmethod
    def recognises(cls, source: Source) -> bool:
        def fits(keys: set[str]) -> bool:
            return bool(keys & _MODALITIES.keys()) and (
                "labels" in keys or keys <= {*_MODALITIES, "id"}
            )

        return pickled.has_splits_with(pickled.content_of(source), fits)

    def read(self, source: Source) -> Dataset:
        parts = Parts(pickled.by_split(pickled.content_of(source)), _modalities, source.aligned)
        ids, videos = _ids(parts.column("id"))
        return parts.dataset("MulT or MultiBench pickle", _labels(parts), ids, groups=videos)

    @classmethod
    def example(cls, folder: Path) -> Path:
        part = {"audio": pickled.noise(4, 3, 2), "labels": pickled.noise(4, 1, 1)}
        return pickled.write_example(folder, {"train": part})
