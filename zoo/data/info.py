"""What a data set holds, and what is wrong with it."""

import os
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import accounts
from zoo.data.dataset import SPLITS, Dataset
from zoo.data.loading import load_data
from zoo.data.modality import MEDIA_KINDS, Modality
from zoo.data.ranges import Ranges
from zoo.data.sources import DataSource
from zoo.data.splits import overlaps, shared_rows
from zoo.errors import ZooError, listing
from zoo.io.arrays import is_text
from zoo.tasks.labels import class_names, has_label

_MAX_COUNTED_VALUES = 12


def _missing_files(modality: Modality) -> list[str]:
    files = modality.values if modality.kind in MEDIA_KINDS else ()
    return [Path(name).name for name in files if not os.path.isfile(name)]  # noqa: PTH113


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
        "columns": list(modality.columns),
        "categories": {column: len(levels) for column, levels in modality.levels.items()},
        "absent": int((modality.lengths == 0).sum()) + len(_missing_files(modality)),
        "non_finite": modality.non_finite,
    }


def _distribution(dataset: Dataset, name: str) -> dict[str, Any]:
    column = dataset.labels([name])[name]
    known = column[labelled := has_label({name: column})]
    summary: dict[str, Any] = {"missing": len(column) - len(known)}
    if is_text(known) or len(np.unique(known)) <= _MAX_COUNTED_VALUES:
        names = class_names(dataset.labels([name], labelled, [name]))
        return summary | {"counts": dict(Counter(names[np.argsort(known)]))}
    known = known.astype(np.float64)
    spread = {"min": known.min(), "mean": known.mean(), "std": known.std(), "max": known.max()}
    counts, edges = np.histogram(known, bins=10)
    histogram = {"edges": edges.tolist(), "counts": counts.tolist()}
    return summary | {key: float(value) for key, value in spread.items()} | {"histogram": histogram}


def _tasks(dataset: Dataset) -> list[dict[str, Any]]:
    tasks = []
    for label_set in dict.fromkeys(dataset.label_sets):
        names = label_set.columns
        try:
            found = (
                [label_set.task]
                if label_set.task
                else dataset.infer_tasks(names, np.ones(len(dataset), bool))
            )
        except ZooError:
            found = []
        apart = [(task, [name]) for task, name in zip(found, names, strict=False)]
        for task, own in (
            apart
            if len(set(found)) > 1 or "classification" in found[1:]
            else [(next(iter(found), None), list(names))]
        ):
            tasks.append({"task": task, "targets": own, "metrics": label_set.metrics})
    return tasks


def data_info(data: DataSource, **options: Any) -> dict[str, Any]:
    """Describe a data set. `options` are those of `load_data`."""
    dataset, split = load_data(data, extract=False, **options), None
    targets = dataset.label_sets[0].columns if dataset.label_sets else ()
    rows = np.arange(len(dataset))
    if dataset.split is not None:
        apart = options.get("duplicates") != "keep"
        split = np.where(apart & shared_rows(dataset, dataset.split), "", dataset.split)
        rows = rows[split == "train"]
    asked = bool(options.get("modalities"))
    dataset, gone, leaks = accounts.without_giveaways(dataset, targets, rows, asked)
    known = (
        [has_label({name: column}) for name, column in dataset.labels(targets).items()]
        if targets
        else []
    )
    reasons = accounts.row_reasons(dataset, np.any(known, axis=0) if known else None, split)
    ledger = accounts.full_ledger(dataset, targets, reasons, gone)
    ranges = {
        name: Ranges.of(m, rows)
        for name, m in dataset.modalities.items()
        if m.numeric and not m.levels
    }
    warnings = [
        *accounts.reading_warnings(dataset, ledger),
        *leaks,
        *(
            f"{name} lacks {len(missing):,} file(s) ({listing(missing, 3)})."
            for name, modality in dataset.modalities.items()
            if (missing := _missing_files(modality))
        ),
        *accounts.value_warnings(dataset, {} if options.get("outliers") == "keep" else ranges),
        *accounts.split_warnings(dataset),
    ]
    sizes = Counter(() if dataset.split is None else dataset.split)
    labels = dict.fromkeys(name for label_set in dataset.label_sets for name in label_set.columns)
    return {
        "layout": dataset.layout,
        "samples": len(dataset),
        "splits": {name: sizes[name] for name in SPLITS if sizes[name]},
        "groups": None if dataset.groups is None else len(set(dataset.groups) - {""}),
        "aligned": dataset.aligned,
        "modalities": {name: _modality(modality) for name, modality in dataset.modalities.items()},
        "tasks": _tasks(dataset),
        "labels": {name: _distribution(dataset, name) for name in labels},
        "metadata": dataset.metadata,
        "dropped": [{"id": sample, "reason": reason} for sample, reason in dataset.dropped],
        "overlaps": {
            "ids": overlaps(dataset.ids, dataset.split),
            "groups": overlaps(dataset.groups, dataset.split),
        },
        "ledger": [asdict(entry) | {"names": list(entry.names)} for entry in ledger],
        "warnings": warnings,
    }
