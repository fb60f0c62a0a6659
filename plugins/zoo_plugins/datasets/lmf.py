from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Dataset, Modality, Reader, Source, unpad
from zoo.errors import ZooError
from zoo_plugins.datasets import benchmarks, pickled
from zoo_plugins.datasets.accounting import ID, LABEL, account, as_inputs
from zoo_plugins.datasets.splits import Modalities, Parts, Settled

_MODALITIES = {"text": "glove", "audio": "covarep", "vision": "facet"}
_USES = as_inputs(_MODALITIES) | {"label": LABEL, "id": ID}


def _fits(content: Any) -> bool:
    return pickled.has_splits_with(content, lambda keys: bool(keys & set(_MODALITIES.values())))


def _emotion_keys(content: Any) -> dict[str, str]:
    """The key of each of IEMOCAP's emotions that has splits under it."""
    keys = {key.lower(): key for key, value in pickled.by_name(content).items() if _fits(value)}
    return {name: keys[name] for name in benchmarks.IEMOCAP if name in keys}


def _modalities(part: dict[str, Any], settled: Settled) -> Modalities:
    arrays = pickled.arrays_under(part, _MODALITIES)
    padded = {name: array for name, array in arrays.items() if array.ndim != 2}
    sequences = unpad(padded, usual="front", aligned=settled.aligned, saved=settled.sides)
    # A mean over no frames is stored as zeros.
    return {
        name: sequences[name]
        if name in sequences
        else Modality.from_vectors(array, np.asarray(array.any(axis=1)))
        for name, array in arrays.items()
    }


def _merge_emotions(emotions: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """One copy of the features, with the emotions' labels side by side."""
    (first, splits), merged = next(iter(emotions.items())), {}
    for name, other in emotions.items():
        if other.keys() != splits.keys():
            raise ZooError(f"The splits under {first} and {name} differ.")
    for split, part in splits.items():
        copies = {name: other[split] for name, other in emotions.items()}
        merged[split] = {key: value for copy in copies.values() for key, value in copy.items()}
        for key in merged[split].keys() & set(_MODALITIES.values()):
            for name, copy in copies.items():
                ours, theirs = pickled.as_array(part[key]), pickled.as_array(copy[key])
                if not np.array_equal(ours, theirs, equal_nan=True):
                    raise ZooError(f"The {split} features under {first} and {name} differ.")
        if "label" in merged[split]:
            labels = [pickled.as_array(copy["label"]) for copy in copies.values()]
            merged[split]["label"] = np.stack(labels, axis=1)
    return merged


class LMF(Reader):
    """The LMF authors' Python 2 pickles: CMU-MOSI, POM and IEMOCAP.

    Each split holds `glove` sequences, one `covarep` and one `facet` vector for each sample, and
    `label`. They become text, audio and vision. IEMOCAP's four copies become one data set.
    """

    slow = True

    @classmethod
    def recognises(cls, source: Source) -> bool:
        content = pickled.content_of(source)
        return _fits(content) or bool(_emotion_keys(content))

    def read(self, source: Source) -> Dataset:
        content = pickled.content_of(source)
        if keys := _emotion_keys(content):
            entries = pickled.by_name(content)
            splits = _merge_emotions({e: pickled.by_split(entries[key]) for e, key in keys.items()})
            account(source, entries, dict.fromkeys(keys.values(), LABEL), "top level")
            for key in keys.values():
                pickled.account_splits(source, entries[key], key)
        else:
            splits = pickled.by_split(content)
            pickled.account_splits(source, content)
        parts = Parts(source, splits, _modalities, usual="front")
        account(source, parts.keys, _USES)
        stored = parts.column("label", missing=np.nan)
        if stored is None:
            labels = benchmarks.Labels()
        elif keys:
            labels = benchmarks.iemocap(stored, list(keys), parts.training, source.reading)
        else:
            labels = benchmarks.by_width(benchmarks.as_matrix(stored), source.reading)
        return parts.dataset("LMF pickle", labels)

    @classmethod
    def example(cls, folder: Path) -> Path:
        part = {
            "glove": pickled.noise(4, 3, 2),
            "facet": pickled.noise(4, 2),
            "label": pickled.noise(4),
        }
        return pickled.write_example(folder, {"train": part})
