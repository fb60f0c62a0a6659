"""A config and its data, settled against each other: task, splits, and every default."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np

from zoo.config import Config, DataConfig
from zoo.config.layering import ModelSource, gather, merge
from zoo.data import accounts
from zoo.data.dataset import SPLITS, Dataset
from zoo.data.loading import OpenSources
from zoo.data.ranges import Ranges
from zoo.data.schema import Input
from zoo.data.sources import DataSource, keys_and_content
from zoo.data.splits import complete_split, separate
from zoo.errors import warn
from zoo.interfaces import Head
from zoo.io.arrays import Array
from zoo.model.defaults import fill_model, training_advice
from zoo.model.parts import fill_choice, fill_chosen
from zoo.model.targets import find_target
from zoo.plugins.catalog import Catalog
from zoo.tasks import Target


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
        labelled = self.target.labelled(self.dataset.labels(self.target.names))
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


def _report(experiment: Experiment, gone: Mapping[str, str], leaks: list[str]) -> None:
    """Say what is left out or replaced, before any training."""
    dataset, names, rows = experiment.dataset, experiment.target.names, experiment.rows["train"]
    # This also reports an unusable label now, and not after training.
    target, (trained, *_) = experiment.target, list(map(experiment.labels, SPLITS))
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
        *(
            warning
            for split, own in experiment.rows.items()
            for warning in target.warnings(split, dataset.labels_for(target, own), trained)
        ),
    ):
        warn(warning)


def _open(
    config: DataConfig,
    data: DataSource | None,
    insist: bool,
    catalog: Catalog,
    sources: OpenSources,
) -> tuple[Dataset, DataConfig]:
    content = keys_and_content(data)[1]
    if config.source is None and content is None:
        config = config.model_copy(update={"source": catalog.default("data")})
        warn(f"No data was given, so this uses the synthetic set {config.source!r}.")
    whole, config = sources.open(config, content, catalog, insist)
    return whole.with_inputs(config.modalities), config


def _monitor(head: type[Head], target: Target) -> str:
    # With a rare class, accuracy rewards ignoring it, and the loss keeps probabilities honest.
    return "loss" if target.shares and head.monitor == "accuracy" else head.monitor


def prepare(
    model: ModelSource,
    data: DataSource | None,
    overrides: Mapping[str, Any],
    catalog: Catalog,
    sources: OpenSources | None = None,
) -> Experiment:
    """Gather the config, read its data, and settle all that depends on both. The result's config
    is final."""
    keys = keys_and_content(data)[0]
    overrides = {"data": {}, **overrides}
    layers = gather(model, overrides | {"data": merge(keys, overrides["data"])}, catalog)
    asked = layers.config()
    fill_choice("fusion", asked.model.fusion, "model.fusion", catalog)  # before any slow reading
    # A config's reader gives way to other data, unless it is named along with that data.
    insist = data is None or "reader" in keys or "data.reader" in overrides
    dataset, data_config = _open(asked.data, data, insist, catalog, sources or OpenSources())

    split, head = complete_split(dataset, data_config), asked.model.head
    task = catalog.load("head", str(head["name"])).task if "name" in head else None
    target = find_target(dataset, data_config, split, task, catalog)
    dataset, gone, leaks = accounts.without_giveaways(
        dataset, target.names, np.flatnonzero(split == "train"), bool(data_config.modalities)
    )
    split = separate(dataset, split) if data_config.duplicates == "apart" else split
    if asked.train.decision == "auto" and asked.train.monitor != "accuracy":
        target = target.with_shares(
            Experiment(asked, dataset, target, split, catalog).labels("train")
        )

    parts = fill_model(asked.model, dataset, target, catalog)
    train = layers.config({"train": training_advice(parts, catalog)}).train
    monitor = train.monitor or _monitor(catalog.load("head", parts.head["name"]), target)
    methods = fill_chosen("method", train.methods, "train.methods", catalog)
    log = fill_chosen("logger", train.log, "train.log", catalog)
    chosen = {"modalities": list(dataset.modalities), "targets": list(target.names)}
    config = Config(
        model=parts,
        data=data_config.model_copy(update=chosen | {"metrics": target.metrics}),
        train=train.model_copy(update={"monitor": monitor, "methods": methods, "log": log}),
    )
    experiment = Experiment(config, dataset, target, split, catalog)
    _report(experiment, gone, leaks)
    return experiment
