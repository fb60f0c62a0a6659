"""Settling what a model predicts, from its config and the training and validation labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from zoo.config import Choice, DataConfig, ModelConfig
from zoo.data.dataset import Dataset
from zoo.errors import ZooError, listing, unknown
from zoo.io.arrays import Array, is_text
from zoo.metrics import Convention, Task
from zoo.options import Schema
from zoo.plugins.catalog import Catalog
from zoo.tasks import Target
from zoo.tasks.labels import class_names, has_label, is_one_hot, numbers


class _SavedTarget(Schema):
    task: Task | Literal["joint"]
    names: tuple[str, ...]
    classes: tuple[str, ...] = ()
    metrics: str | None = None
    shares: tuple[float, ...] = ()
    correction: float = 0.0
    offsets: tuple[float, ...] = ()
    parts: tuple[dict[str, Any], ...] = ()


def convention_for(name: str | None, catalog: Catalog) -> Convention | None:
    return catalog.load("convention", name)() if name else None


def saved_target(facts: Mapping[str, Any], catalog: Catalog) -> Target:
    """The target that a checkpoint describes."""
    saved = dict(_SavedTarget.model_validate(facts, strict=False))
    if parts := saved.pop("parts"):
        saved["parts"] = tuple(saved_target(part, catalog) for part in parts)
    return Target.of(**saved, convention=convention_for(saved["metrics"], catalog))


def _task_of(head: Choice, catalog: Catalog) -> Task | None:
    return catalog.load("head", str(head["name"])).task if "name" in head else None


def _require_labels(labelled: Array, split: Array, what: str) -> None:
    for name in ("train", "valid"):
        if not (labelled & (split == name)).any():
            raise ZooError(f"The {name} split has no {what}. Check the data's splits and labels.")


def _check_label_map(dataset: Dataset, config: DataConfig) -> None:
    """`dataset` is as it was read."""
    names = config.targets or dataset.label_set(None, None).columns
    columns = dataset.labels(names, typed=names).items()
    known = {word for n, c in columns for word in class_names({n: c[has_label({n: c})]})}
    for key in config.label_map.keys() - known:
        raise unknown("class in data.label_map:", key, sorted(known))


def selected(whole: Dataset, config: DataConfig) -> Dataset:
    """The data with the config's inputs and names of classes."""
    if config.label_map:
        _check_label_map(whole, config)
    dataset = whole.with_targets(config.targets).relabelled(config.label_map, config.targets)
    return dataset.with_inputs(config.modalities)


def find_target(
    dataset: Dataset, config: DataConfig, model: ModelConfig, split: Array, catalog: Catalog
) -> Target:
    """Several columns are one task if they are of one kind and have their labels in the same
    rows. Otherwise each is a task of its own."""
    task = _task_of(model.head, catalog)
    label_set = dataset.label_set(config.targets or list(model.heads), config.metrics, task)
    names, convention = label_set.columns, convention_for(label_set.metrics, catalog)
    for name in model.heads.keys() - set(names):
        raise unknown("target in model.heads:", name, names)
    if leaked := [n for n in names if n in dataset.metadata and n in dataset.modalities]:
        raise ZooError(f"{listing(leaked)} cannot be both an input and a target.")
    columns, fitted = dataset.labels(names), (split == "train") | (split == "valid")
    known = np.stack([has_label({name: column}) for name, column in columns.items()])
    if config.missing_labels == "drop":
        known[:] = known.all(axis=0)
    for name, own in zip(names, known, strict=True):
        _require_labels(own, split, f"rows with the label {name}" if names[1:] else "labelled rows")
    task = task or label_set.task or (convention.task if convention else None)
    chosen = {name: _task_of(model.heads.get(name, {}), catalog) or task for name in names}
    if unsettled := [name for name in names if not chosen[name]]:
        chosen |= zip(unsettled, dataset.infer_tasks(unsettled, fitted), strict=True)

    def single(task: Task | None, names: tuple[str, ...]) -> Target:
        target, fits = Target.of(str(task), names), convention and convention.task == task
        return replace(target, metrics=label_set.metrics, convention=convention) if fits else target

    whole_rows = fitted & known.all(axis=0)
    alike = len(set(chosen.values())) == 1 and (known[:, fitted] == known[0, fitted]).all()
    if chosen[names[0]] == "classification" and names[1:]:  # one task only if they are one-hot
        alike &= not any(map(is_text, columns.values())) and is_one_hot(
            numbers(dataset.labels(names, whole_rows), "classification")
        )
    if names[1:] and (model.heads or not alike):
        parts = tuple(single(chosen[name], (name,)) for name in names)
        scored = next((part for part in parts if part.metrics), parts[0])
        target = Target.of(
            "joint", names, metrics=scored.metrics, convention=scored.convention, parts=parts
        )
    else:
        target = single(chosen[names[0]], names)
    if convention and config.metrics and not target.metrics:
        raise ZooError(
            f"data.metrics is {config.metrics}, which scores {convention.task}, but the task is "
            f"{target.task}. Leave it out, or choose another --head."
        )
    return target.fitted(dataset.labels_for(target, fitted & known.any(axis=0)))
