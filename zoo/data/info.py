"""What a data set holds, and what is wrong with it."""

from collections import Counter
from typing import Any

import numpy as np

from zoo.data.dataset import SPLITS, Dataset
from zoo.data.ledger import left_out
from zoo.data.loading import DataSource, load_data
from zoo.data.modality import Modality
from zoo.data.splits import overlaps
from zoo.errors import ZooError, listing
from zoo.target import Array, class_names, has_label, infer_task, is_text

_MAX_COUNTED_VALUES = 12


def _modality(modality: Modality) -> dict[str, Any]:
    lengths = modality.lengths[modality.lengths > 0]
    if modality.kind == "raw_text":
        lengths = np.array([len(text.split()) for text in modality.values])
    lengths = lengths if len(lengths) else np.zeros(1)
    return {
        "kind": modality.kind,
        "width": modality.width if modality.numeric else None,
        "lengths": {
            "min": int(lengths.min()),
            "mean": float(lengths.mean()),
            "max": int(lengths.max()),
        },
        "padding": modality.padding,
        "absent": int((modality.lengths == 0).sum()),
        "non_finite": modality.non_finite,
    }


def _distribution(column: Array) -> dict[str, Any]:
    known = column[has_label({"": column})]
    summary: dict[str, Any] = {"missing": len(column) - len(known)}
    if is_text(known) or len(np.unique(known)) <= _MAX_COUNTED_VALUES:
        return summary | {"counts": dict(Counter(class_names({"": known})[np.argsort(known)]))}
    known = known.astype(np.float64)
    spread = {"min": known.min(), "mean": known.mean(), "std": known.std(), "max": known.max()}
    counts, edges = np.histogram(known, bins=10)
    histogram = {"edges": edges.tolist(), "counts": counts.tolist()}
    return summary | {key: float(value) for key, value in spread.items()} | {"histogram": histogram}


def _tasks(dataset: Dataset) -> list[dict[str, Any]]:
    tasks = []
    for label_set in dataset.label_sets:
        known = has_label(dataset.labels(label_set.columns))
        try:
            task = label_set.task or infer_task(dataset.labels(label_set.columns, known))
        except ZooError:
            task = None
        tasks.append(
            {"task": task, "targets": list(label_set.columns), "metrics": label_set.metrics}
        )
    return tasks


def non_finite_warnings(dataset: Dataset) -> list[str]:
    return [
        f"{name} has {modality.non_finite:,} non-finite value(s). Each becomes the training mean."
        for name, modality in dataset.modalities.items()
        if modality.non_finite
    ]


def warnings_about(dataset: Dataset) -> list[str]:
    """What a user should know before trusting a score on this data."""
    found = [*dataset.notes, *left_out(dataset.ledger), *non_finite_warnings(dataset)]
    if dataset.dropped:
        found.append(f"{len(dataset.dropped):,} sample(s) were dropped; `zoo data info` says why.")
    if dataset.split is not None and (unused := int((dataset.split == "").sum())):
        found.append(f"{unused:,} row(s) have no split, so they are not trained on or scored.")
    if repeated := [sample for sample, count in Counter(dataset.ids).items() if count > 1]:
        found.append(f"{len(repeated):,} id(s) occur more than once ({listing(repeated, 3)}).")
    for what, keys in (("id", dataset.ids), ("group", dataset.groups)):
        if shared := overlaps(keys, dataset.split):
            found.append(
                f"{len(shared):,} {what}(s) occur in more than one split ({listing(shared, 3)}), "
                "which may flatter the scores."
            )
    return found


def data_info(data: DataSource, **options: Any) -> dict[str, Any]:
    """Describe a data set. `options` are those of `load_data`."""
    dataset = load_data(data, **options)
    split = Counter(() if dataset.split is None else dataset.split)
    labels = dict.fromkeys(name for label_set in dataset.label_sets for name in label_set.columns)
    return {
        "layout": dataset.layout,
        "samples": len(dataset),
        "splits": {name: split[name] for name in SPLITS if split[name]},
        "groups": None if dataset.groups is None else len(set(dataset.groups) - {""}),
        "aligned": dataset.aligned,
        "modalities": {name: _modality(modality) for name, modality in dataset.modalities.items()},
        "tasks": _tasks(dataset),
        "labels": {name: _distribution(dataset.columns[name]) for name in labels},
        "metadata": dataset.metadata,
        "dropped": [{"id": sample, "reason": reason} for sample, reason in dataset.dropped],
        "overlaps": {
            "ids": overlaps(dataset.ids, dataset.split),
            "groups": overlaps(dataset.groups, dataset.split),
        },
        "warnings": warnings_about(dataset),
    }
