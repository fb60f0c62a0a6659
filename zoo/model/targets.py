"""Settling what a model predicts, from its config and the training and validation labels."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from zoo.config import DataConfig
from zoo.data.dataset import Dataset
from zoo.errors import ZooError, listing
from zoo.io.arrays import Array
from zoo.metrics import Convention, Task
from zoo.options import Schema
from zoo.plugins.catalog import Catalog
from zoo.tasks import Target
from zoo.tasks.labels import has_label


class _SavedTarget(Schema):
    task: Task
    names: tuple[str, ...]
    classes: tuple[str, ...] = ()
    metrics: str | None = None
    shares: tuple[float, ...] = ()
    correction: float = 0.0
    offsets: tuple[float, ...] = ()


def convention_for(name: str | None, catalog: Catalog) -> Convention | None:
    return catalog.load("convention", name)() if name else None


def saved_target(facts: Mapping[str, Any], catalog: Catalog) -> Target:
    """The target that a checkpoint describes."""
    saved = _SavedTarget.model_validate(facts, strict=False)
    return Target.of(**dict(saved), convention=convention_for(saved.metrics, catalog))


def find_target(
    dataset: Dataset, config: DataConfig, split: Array, task: Task | None, catalog: Catalog
) -> Target:
    """`task` is that of the head, if one is chosen."""
    label_set = dataset.label_set(config.targets, config.metrics, task)
    names, convention = label_set.columns, convention_for(label_set.metrics, catalog)
    if leaked := [n for n in names if n in dataset.metadata and n in dataset.modalities]:
        raise ZooError(f"{listing(leaked)} cannot be both an input and a target.")
    labelled = has_label(dataset.labels(names))
    for name in ("train", "valid"):
        if not (labelled & (split == name)).any():
            raise ZooError(
                f"The {name} split has no labelled rows. Check the data's splits and labels."
            )
    fitted = labelled & ((split == "train") | (split == "valid"))
    task = task or label_set.task or (convention.task if convention else None)
    target = Target.of(task or dataset.infer_task(names, fitted), names)
    if convention and convention.task == target.task:
        target = replace(target, metrics=label_set.metrics, convention=convention)
    elif convention and config.metrics:
        raise ZooError(
            f"data.metrics is {config.metrics}, which scores {convention.task}, but the task is "
            f"{target.task}. Leave it out, or choose another --head."
        )
    return target.fitted(dataset.labels_for(target, fitted))
