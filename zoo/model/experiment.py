"""A config and its data, settled against each other: task, splits, and every default."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np

from zoo.config import Choice, Config, DataConfig, ModelConfig
from zoo.config.layering import ModelSource, as_choice, gather_config, merge
from zoo.data import accounts
from zoo.data.dataset import SPLITS, Dataset
from zoo.data.loading import DataSource, OpenSources, keys_and_content
from zoo.data.ranges import Ranges
from zoo.data.schema import Input
from zoo.data.splits import complete_split, separate
from zoo.errors import ZooError, listing, unknown, warn
from zoo.metrics import CONVENTIONS
from zoo.options import fill_options, validate
from zoo.plugins import Kind
from zoo.plugins.catalog import Catalog
from zoo.tasks.target import (
    Array,
    Target,
    Task,
    class_names,
    find_classes,
    find_offsets,
    has_label,
    rare_shares,
)


@dataclass(frozen=True, eq=False)
class Experiment:
    """`split` [N] names each row's split, and is empty for one that is left out."""

    config: Config
    dataset: Dataset
    target: Target
    split: Array
    catalog: Catalog

    @property
    def inputs(self) -> dict[str, Input]:
        return {name: Input.of(m) for name, m in self.dataset.modalities.items()}

    @cached_property
    def rows(self) -> dict[str, Array]:
        """The labelled rows of each split."""
        labelled = has_label(self.dataset.labels(self.target.names))
        return {name: np.flatnonzero(labelled & (self.split == name)) for name in SPLITS}

    def labels(self, split: str) -> Array:
        return self.target.encode(self.dataset.labels_for(self.target, self.rows[split]))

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
    fitted = labelled & ((split == "train") | (split == "valid"))
    task = task or label_set.task or (CONVENTIONS[metrics][0] if metrics else None)
    task = task or dataset.infer_task(names, fitted)
    target = Target(
        task, names, (), metrics if metrics and CONVENTIONS[metrics][0] == task else None
    )
    if config.metrics and not target.metrics:
        raise ZooError(
            f"data.metrics is {metrics}, which scores {CONVENTIONS[config.metrics][0]}, but the "
            f"task is {task}. Leave it out, or choose another --head."
        )
    if task == "classification":
        return replace(target, classes=find_classes(dataset.labels_for(target, fitted)))
    if task == "regression" and not target.metrics:
        return replace(target, offsets=find_offsets(dataset.labels(names, fitted)))
    return target


def _target_warnings(experiment: Experiment) -> list[str]:
    target, dataset = experiment.target, experiment.dataset
    if target.task == "regression":
        shift = "The labels differ too little for float32, so they are learned less their median."
        return accounts.label_warnings(dataset, target.names) + [shift] * bool(target.offsets)
    found = []
    if target.task == "classification":
        trained = experiment.labels("train")
        for split in ("valid", "test"):
            if len(rows := experiment.rows[split][~np.isin(experiment.labels(split), trained)]):
                names = np.unique(class_names(dataset.labels_for(target, rows)))
                found.append(
                    f"{len(rows):,} {split} row(s) have a class that no training row has "
                    f"({listing(names, 5)}), and count as errors."
                )
    return found


def _report(experiment: Experiment, gone: Mapping[str, str], leaks: list[str]) -> None:
    """Say what is left out or replaced, before any training."""
    dataset, names, rows = experiment.dataset, experiment.target.names, experiment.rows["train"]
    reasons = accounts.row_reasons(dataset, names, experiment.split)
    ledger = accounts.full_ledger(dataset, names, reasons, gone)
    ledger = [entry for entry in ledger if entry.detail != accounts.NOT_CHOSEN]  # as was asked
    bounded = experiment.config.data.outliers == "bound"
    ranges = {n: Ranges.of(m, rows) for n, m in dataset.modalities.items() if m.numeric and bounded}
    for warning in (
        *accounts.reading_warnings(dataset, ledger),
        *leaks,
        *accounts.value_warnings(dataset, ranges),
        *accounts.split_warnings(dataset),
        *_target_warnings(experiment),
    ):
        warn(warning)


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
    sources: OpenSources | None = None,
) -> Experiment:
    """Gather the config, read its data, and settle all that depends on both."""
    keys, content = keys_and_content(data)
    overrides = {"data": {}, **overrides}
    overrides["data"] = merge(keys, overrides["data"])
    config = gather_config(model, overrides, catalog)
    fusion = fill_choice("fusion", config.model.fusion, "model.fusion", catalog)
    if config.data.source is None and content is None:
        source = catalog.default("data")
        warn(f"No data was given, so this uses the synthetic set {source!r}.")
        config = config.model_copy(
            update={"data": config.data.model_copy(update={"source": source})}
        )
    # A config's reader gives way to other data, unless it is named along with that data.
    insist = data is None or "reader" in keys or "data.reader" in overrides
    whole, data_config = (sources or OpenSources()).open(config.data, content, catalog, insist)
    dataset = whole.with_inputs(data_config.modalities)
    _check_modality_names(config.model, list({**whole.modalities, **dataset.modalities}))

    split = complete_split(dataset, data_config)
    head = config.model.head
    task = catalog.load("head", str(head["name"])).task if "name" in head else None
    target = _find_target(dataset, data_config, split, task)
    dataset, gone, leaks = accounts.without_giveaways(
        dataset, target.names, np.flatnonzero(split == "train"), bool(data_config.modalities)
    )
    split = separate(dataset, split) if data_config.duplicates == "apart" else split
    if config.train.decision == "auto" and config.train.monitor != "accuracy":
        rows = has_label(dataset.labels(target.names)) & (split == "train")
        shares = rare_shares(target, target.encode(dataset.labels_for(target, rows)))
        target = replace(target, shares=shares)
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
    usual = catalog.load("head", head["name"]).monitor
    # With a rare class, accuracy rewards ignoring it, and the loss keeps probabilities honest.
    usual = "loss" if target.shares and usual == "accuracy" else usual
    filled["train"]["monitor"] = config.train.monitor or usual
    experiment = Experiment(validate(Config, filled), dataset, target, split, catalog)
    for name in SPLITS:
        experiment.labels(name)  # an unusable label is reported now, not after training
    _report(experiment, gone, leaks)
    return experiment
