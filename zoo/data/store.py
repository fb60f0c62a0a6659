"""A data set as one safetensors file, which is read through a memory map."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from zoo.data.dataset import Dataset, LabelSet
from zoo.data.ledger import Entry
from zoo.data.modality import Extraction, Modality
from zoo.io import container
from zoo.io.arrays import Array, is_text

KIND = "data set"
_TEXTS = ("ids", "split", "groups", "transcripts")


def write_dataset(dataset: Dataset, path: Path, origin: Mapping[str, Any] | None = None) -> None:
    """`origin` is for the cache, which notes there what the data was read from."""
    arrays: dict[str, Array] = {f"columns/{name}": c for name, c in dataset.columns.items()}
    arrays |= {name: values for name in _TEXTS if (values := getattr(dataset, name)) is not None}
    arrays |= {f"spellings/{name}": column for name, column in dataset.spellings.items()}
    arrays["dropped"] = np.array(dataset.dropped, dtype=object)
    for name, modality in dataset.modalities.items():
        arrays |= {f"values/{name}": modality.values, f"lengths/{name}": modality.lengths}
    strings = [name for name, array in arrays.items() if is_text(array)]
    for name in strings:
        arrays[name] = np.frombuffer(json.dumps(arrays[name].tolist()).encode(), dtype=np.uint8)
    facts = {
        "modalities": [[name, m.kind, m.padding] for name, m in dataset.modalities.items()],
        "columns": list(dataset.columns),
        "label_sets": [asdict(label_set) for label_set in dataset.label_sets],
        "strings": strings,
        "layout": dataset.layout,
        "notes": list(dataset.notes),
        "ledger": [asdict(entry) for entry in dataset.ledger],
        "features": {name: m.columns for name, m in dataset.modalities.items() if m.columns},
        "levels": {name: m.levels for name, m in dataset.modalities.items() if m.levels},
        "extractions": {
            n: asdict(m.extraction) for n, m in dataset.modalities.items() if m.extraction
        },
        "readings": dataset.readings,
        "origin": origin,
    }
    container.write(path, KIND, arrays, facts)


class _Facts(BaseModel):
    """Format 1 lacks those with a default."""

    modalities: list[tuple[str, Any, str]]
    columns: list[str]
    label_sets: list[LabelSet]
    strings: list[str]
    layout: str
    notes: list[str]
    ledger: list[Entry] = []
    features: dict[str, tuple[str, ...]] = {}
    levels: dict[str, dict[str, tuple[str, ...]]] = {}
    extractions: dict[str, Extraction] = {}
    readings: dict[str, dict[str, Any]] = {}


def open_dataset(path: Path) -> Dataset:
    stated = container.read_facts(path, KIND)
    with container.reading(path, KIND):
        facts, arrays = _Facts.model_validate(stated), container.map_arrays(path)
        for name in facts.strings:
            arrays[name] = np.array(json.loads(arrays[name].tobytes()), dtype=object)
        return Dataset(
            modalities={
                name: Modality(
                    kind,
                    arrays[f"values/{name}"],
                    arrays[f"lengths/{name}"],
                    padding,
                    facts.features.get(name, ()),
                    facts.levels.get(name, {}),
                    extraction=facts.extractions.get(name),
                )
                for name, kind, padding in facts.modalities
            },
            columns={name: arrays[f"columns/{name}"] for name in facts.columns},
            label_sets=facts.label_sets,
            ids=arrays["ids"],
            split=arrays.get("split"),
            groups=arrays.get("groups"),
            transcripts=arrays.get("transcripts"),
            layout=facts.layout,
            dropped=[(sample, reason) for sample, reason in arrays["dropped"]],
            notes=facts.notes,
            ledger=facts.ledger,
            readings=facts.readings,
            spellings={
                c: arrays[key] for c in facts.columns if (key := f"spellings/{c}") in arrays
            },
        )
