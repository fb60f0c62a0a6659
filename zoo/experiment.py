"""A config and its data, settled against each other: task, splits, and every default."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np

from zoo.catalog import Catalog
from zoo.config import Choice, Config, DataConfig, ModelConfig
from zoo.data.dataset import SPLITS, Dataset
from zoo.data.info import warnings_about
from zoo.data.loading import DataSource, Shelf, split_source
from zoo.data.splits import complete_split
from zoo.errors import ZooError, listing, unknown
from zoo.layering import ModelSource, as_choice, gather_config, merge
from zoo.metrics import CONVENTIONS
from zoo.new_data import Input
from zoo.options import fill_options, validate
from zoo.plugins import Kind
from zoo.target import Array, Target, Task, find_classes, has_label, infer_task

log = logging.getLogger("zoo")


@dataclass(frozen=True, eq=False)
class Experiment:
    """`split` [N] names each row's split, and `drawn` says whether the data lacked part of it."""

    config: Config
    dataset: Dataset
    target: Target
    split: Array
    drawn: bool
    catalog: Catalog

    @property
    def inputs(self) -> dict[str, Input]:
        return {name: Input(m.kind, m.width) for name, m in self.dataset.modalities.items()}

    @cached_property
    def rows(self) -> dict[str, Array]:
        """The labelled rows of each split."""
        labelled = has_label(self.dataset.labels(self.target.names))
        return {name: np.flatnonzero(labelled & (self.split == name)) for name in SPLITS}

    def labels(self, split: str) -> Array:
        return self.target.encode(self.dataset.labels(self.target.names, self.rows[split]))

    @cached_property
    def data_hash(self) -> str:
        """Of the inputs, labels and splits, whatever layout they were read from."""
        digest = sha256()
        for split, rows in self.rows.items():
            digest.update(split.encode() + self.dataset.digests[rows].tobytes())
            digest.update(self.labels(split).tobytes())
        return digest.hexdigest()


def fill_choice(kind: Kind, choice: Choice, where: str, catalog: Catalog) -> Choice:
    options = dict(choice)
    if not isinstance(name := options.pop("name", None), str):
        raise ZooError(f"{where} needs a name, one of: {listing(catalog.names(kind))}.")
    return {"name": name, **fill_options(catalog.load(kind, name), options, where)}


def _find_target(dataset: Dataset, config: DataConfig, split: Array, task: Task | None) -> Target:
    """Decided by the training and validation labels alone."""
    if config.metrics and config.metrics not in CONVENTIONS:
        raise unknown("data.metrics", config.metrics, CONVENTIONS)
    label_set = dataset.label_set(config.targets, config.metrics, task)
    names, metrics = label_set.columns, label_set.metrics
    if metrics and metrics not in CONVENTIONS:
        raise unknown("`metrics` in the data:", metrics, CONVENTIONS)
    if leaked := [
        name for name in names if name in dataset.metadata and name in dataset.modalities
    ]:
        raise ZooError(f"{listing(leaked)} cannot be both an input and a target.")
    labelled = has_label(dataset.labels(names))
    for name in ("train", "valid"):
        if not (labelled & (split == name)).any():
            raise ZooError(
                f"The {name} split has no labelled rows. Check the data's splits and labels."
            )
    if missing := int((~labelled).sum()):
        log.warning(
            "%d row(s) lack a finite label (%s), so they are not trained on or scored.",
            missing,
            listing(dataset.ids[~labelled], 3),
        )
    columns = dataset.labels(names, labelled & ((split == "train") | (split == "valid")))
    task = task or label_set.task or (CONVENTIONS[metrics][0] if metrics else infer_task(columns))
    return Target(
        task,
        names,
        find_classes(columns) if task == "classification" else (),
        metrics if metrics and CONVENTIONS[metrics][0] == task else None,
    )


def _fill_encoders(model: ModelConfig, dataset: Dataset, catalog: Catalog) -> dict[str, Choice]:
    standard = catalog.default("encoders")
    for key in model.default_encoders:
        if key.partition("/")[0] not in standard:
            raise unknown("kind of input in model.default_encoders:", key, standard)
    encoders = {}
    for name, modality in dataset.modalities.items():
        choice: Choice = {}
        for layer in (standard, model.default_encoders):
            for key in (modality.kind, f"{modality.kind}/{name}"):
                choice = merge(choice, as_choice(layer.get(key)))
        choice = merge(choice, model.encoders.get(name, {}))
        encoders[name] = fill_choice("encoder", choice, f"model.encoders.{name}", catalog)
    return encoders


def _check_modality_names(model: ModelConfig, known: list[str]) -> None:
    pool, anchor = model.adapter.pool, model.adapter.anchor
    mentions = {
        "encoders": list(model.encoders),
        "adapter.pool": list(pool) if isinstance(pool, dict) else [],
        "adapter.anchor": [anchor] if anchor else [],
    }
    for where, names in mentions.items():
        for name in names:
            if name not in known:
                raise unknown(f"modality in model.{where}:", name, known)


def prepare(
    model: ModelSource,
    data: DataSource | None,
    overrides: Mapping[str, Any],
    catalog: Catalog,
    shelf: Shelf | None = None,
) -> Experiment:
    """Gather the config, read its data, and settle all that depends on both."""
    keys, content = split_source(data)
    overrides = {"data": {}, **overrides}
    overrides["data"] = merge(keys, overrides["data"])
    config = gather_config(model, overrides, catalog)
    fusion = fill_choice("fusion", config.model.fusion, "model.fusion", catalog)
    if config.data.source is None and content is None:
        source = catalog.default("data")
        log.warning("No data was given, so this uses the synthetic set %r.", source)
        config = config.model_copy(
            update={"data": config.data.model_copy(update={"source": source})}
        )
    whole, data_config = (shelf or Shelf()).open(config.data, content, catalog)
    dataset = whole.with_inputs(data_config.modalities)
    _check_modality_names(config.model, list({**whole.modalities, **dataset.modalities}))
    for warning in warnings_about(dataset):
        log.warning("%s", warning)

    split, drawn = complete_split(dataset, data_config)
    head = config.model.head
    task = catalog.load("head", str(head["name"])).task if "name" in head else None
    target = _find_target(dataset, data_config, split, task)
    head = merge(as_choice(catalog.default("heads")[target.task]), head)

    encoders = _fill_encoders(config.model, dataset, catalog)
    advice: dict[str, Any] = {}
    for choice in encoders.values():
        advice |= catalog.load("encoder", choice["name"]).training_defaults(choice)
    if advice:
        config = gather_config(model, overrides, catalog, {"train": advice})

    filled = config.model_dump()
    filled["model"] |= {
        "encoders": encoders,
        "default_encoders": {},
        "fusion": fusion,
        "head": fill_choice("head", head, "model.head", catalog),
    }
    filled["data"] = data_config.model_dump() | {
        "modalities": list(dataset.modalities),
        "targets": list(target.names),
        "metrics": target.metrics,
    }
    filled["train"]["monitor"] = config.train.monitor or catalog.load("head", head["name"]).monitor
    experiment = Experiment(validate(Config, filled), dataset, target, split, drawn, catalog)
    for name in SPLITS:
        experiment.labels(name)  # an unusable label is reported now, not after training
    return experiment
