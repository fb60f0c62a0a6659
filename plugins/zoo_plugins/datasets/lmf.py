from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Dataset, Modality, Reader, Source, unpad
from zoo.errors import ZooError
from zoo_plugins.datasets import benchmarks, pickled
from zoo_plugins.datasets.splits import Modalities, Parts

_MODALITIES = {"text": "glove", "audio": "covarep", "vision": "facet"}
_EMOTIONS = ("neutral", "happy", "sad", "angry")


def _fits(content: Any) -> bool:
    return pickled.has_splits_with(content, lambda keys: bool(keys & set(_MODALITIES.values())))


def _by_emotion(content: Any) -> dict[str, dict[str, Any]]:
    entries = {key.lower(): value for key, value in pickled.by_name(content).items()}
    return {name: pickled.by_split(entries[name]) for name in _EMOTIONS if _fits(entries.get(name))}


def _modalities(part: dict[str, Any], aligned: bool | None) -> Modalities:
    arrays = pickled.arrays_under(part, _MODALITIES)
    sequences = unpad(
        {n: a for n, a in arrays.items() if a.ndim != 2}, usual="front", aligned=aligned
    )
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
    for split, part in splits.items():
        for name, other in emotions.items():
            for key in part.keys() & set(_MODALITIES.values()):
                if not np.array_equal(part[key], other[split][key], equal_nan=True):
                    raise ZooError(f"The {split} features under {first} and {name} differ.")
        labels = [other[split]["label"] for other in emotions.values()]
        merged[split] = part | {"label": np.stack(labels, axis=1)}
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
        return _fits(content) or bool(_by_emotion(content))

    def read(self, source: Source) -> Dataset:
        content = pickled.content_of(source)
        emotions = _by_emotion(content)
        splits = _merge_emotions(emotions) if emotions else pickled.by_split(content)
        parts = Parts(splits, _modalities, source.aligned)
        stored = parts.column("label", missing=np.nan)
        if stored is None:
            labels = benchmarks.Labels()
        elif emotions:
            labels = benchmarks.iemocap(stored, list(emotions), parts.split == "train")
        else:
            labels = benchmarks.by_width(benchmarks.as_matrix(stored))
        return parts.dataset("LMF pickle", labels)

    @classmethod
    def example(cls, folder: Path) -> Path:
        part = {
            "glove": pickled.noise(4, 3, 2),
            "facet": pickled.noise(4, 2),
            "label": pickled.noise(4),
        }
        return pickled.write_example(folder, {"train": part})
