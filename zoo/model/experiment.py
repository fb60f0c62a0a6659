"""A config and its data, settled against each other: task, splits, and every default."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any

import numpy as np

from zoo.config import Config, DataConfig, ModelConfig, TrainConfig
from zoo.config.layering import Layer, ModelSource, gather, merge
from zoo.data import accounts
from zoo.data.categories import with_categories_of
from zoo.data.dataset import SPLITS, Dataset
from zoo.data.extraction import SPOKEN, extracted
from zoo.data.loading import OpenSources
from zoo.data.ranges import Ranges
from zoo.data.schema import Input
from zoo.data.sources import DataSource, keys_and_content
from zoo.data.splits import complete_split, separate
from zoo.data.turns import Turns
from zoo.errors import unknown, warn
from zoo.io.arrays import Array
from zoo.model import fine_tuning
from zoo.model.checkpoint import weights_digest
from zoo.model.composed import Model
from zoo.model.defaults import default_monitor, fill_model
from zoo.model.parts import fill_choice, fill_chosen
from zoo.model.schedule import settled_training
from zoo.model.targets import find_target, selected
from zoo.plugins.catalog import Catalog
from zoo.tasks import Target
from zoo.tasks.labels import has_label


def _with_categories(dataset: Dataset, split: Array, start: Model | None) -> Dataset:
    known = {name: spec.vocabulary for name, spec in start.inputs.items()} if start else {}
    return with_categories_of(dataset, np.flatnonzero(split == "train"), known)


@dataclass(frozen=True, eq=False)
class Experiment:
    """`split` [N] names each row's split, and is empty for one that is left out."""

    config: Config
    dataset: Dataset
    target: Target
    split: Array
    catalog: Catalog

    @classmethod
    def again(
        cls, config: Config, whole: Dataset, target: Target, split: Array, catalog: Catalog
    ) -> "Experiment":
        """One that another process has prepared, from its data as it was read."""
        dataset = selected(extracted(whole, config.data, catalog, config.train.device), config.data)
        found = cls(config, dataset, target, split, catalog)
        return replace(found, dataset=_with_categories(dataset, split, found.start))

    @property
    def inputs(self) -> dict[str, Input]:
        return {name: Input.of(m) for name, m in self.dataset.modalities.items()}

    @cached_property
    def start(self) -> Model | None:
        """The model whose weights it starts from."""
        init = self.config.train.init
        return fine_tuning.starting_model(init, self.catalog) if init else None

    @cached_property
    def labelled(self) -> Array:
        columns = self.dataset.labels(self.target.names)
        masked = self.config.data.missing_labels == "mask"
        return self.target.labelled(columns) if masked else has_label(columns)

    @cached_property
    def rows(self) -> dict[str, Array]:
        """The labelled rows of each split."""
        return {name: np.flatnonzero(self.labelled & (self.split == name)) for name in SPLITS}

    @property
    def turns(self) -> Turns:
        """By its own split, wherever that may cut a conversation."""
        own = self.dataset.turns
        if self.config.data.whole_conversations and not self.start:
            return own
        given = self.split if own.split is None else own.split
        return replace(own, split=np.where(self.split == "", given, self.split))

    def labels(self, split: str) -> Array:
        return self.target.encode(self.dataset.labels_for(self.target, self.rows[split]))

    @cached_property
    def data_hash(self) -> str:
        """Of the inputs, labels and splits, whatever their layout, and any starting weights."""
        digest = sha256()
        for split, rows in self.rows.items():
            digest.update(split.encode() + self.dataset.digests[rows].tobytes())
            digest.update(self.labels(split).tobytes())
        if self.config.model.reads_turns:
            turns, rows = self.turns, np.arange(len(self.dataset))
            around = [self.dataset.digests, turns.earlier(1, rows), turns.later(1, rows)]
            digest.update(np.column_stack(around).tobytes() + ascii(list(turns.speakers)).encode())
        digest.update(weights_digest(self.start).encode() if self.start else b"")
        return digest.hexdigest()


def _report(experiment: Experiment, gone: Mapping[str, str], leaks: list[str]) -> None:
    """Say what is left out or replaced, before any training."""
    dataset, names, rows = experiment.dataset, experiment.target.names, experiment.rows["train"]
    # This also reports an unusable label now, and not after training.
    target, (trained, *_) = experiment.target, list(map(experiment.labels, SPLITS))
    reasons = accounts.row_reasons(dataset, experiment.labelled, experiment.split)
    if experiment.config.model.reads_turns:
        reasons[(reasons != "") & (dataset.turns.conversations != "")] += ", and is only context"
    ledger = accounts.full_ledger(dataset, names, reasons, gone)
    ledger = [entry for entry in ledger if entry.detail != accounts.NOT_CHOSEN]  # as was asked
    bounded = experiment.config.data.outliers == "bound"
    ranges = {n: Ranges.of(m, rows) for n, m in dataset.modalities.items() if m.numeric and bounded}
    for warning in (
        *accounts.reading_warnings(dataset, ledger),
        *leaks,
        *accounts.value_warnings(dataset, ranges),
        *accounts.split_warnings(dataset),
        *(accounts.turn_warnings(dataset, False) if experiment.config.model.context else ()),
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
    return sources.open(config, content, catalog, insist)


def _fill_train(train: TrainConfig, parts: ModelConfig, draft: Experiment) -> TrainConfig:
    catalog = draft.catalog
    for name in train.task_weights.keys() - parts.heads.keys():
        raise unknown(
            "task in train.task_weights:", name, parts.heads, " Set model.heads for some."
        )
    filled = {
        "monitor": train.monitor or default_monitor(parts, draft.target, catalog),
        "methods": fill_chosen("method", train.methods, "train.methods", catalog),
        "log": fill_chosen("logger", train.log, "train.log", catalog),
        "init": train.init and fine_tuning.as_address(train.init),
        "freeze": fine_tuning.frozen_places(train.freeze, parts),
    }
    return train.model_copy(update=filled)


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
    starts: list[Model] = []

    def saved_layer(address: str, fusion: str | None) -> Layer:
        starts.append(fine_tuning.starting_model(address, catalog))
        return fine_tuning.saved_layer(starts[0], fusion, with_source=data is None)

    layers = gather(
        model, overrides | {"data": merge(keys, overrides["data"])}, catalog, saved_layer
    )
    asked = layers.config()
    fill_choice("fusion", asked.model.fusion, "model.fusion", catalog)  # before any slow reading
    # A config's reader gives way to other data, unless it is named along with that data.
    insist = data is None or "reader" in keys or "data.reader" in overrides
    whole, data_config = _open(asked.data, data, insist, catalog, sources or OpenSources())
    parts, start = asked.model, next(iter(starts), None)
    if start:
        data_config, parts = fine_tuning.as_before(start, whole, data_config, parts)

    # Mistaken labels are reported before anything is extracted.
    dataset = selected(whole, data_config.model_copy(update={"modalities": None}))
    split = complete_split(dataset, data_config)
    find_target(dataset, data_config, parts, split, catalog)
    dataset = selected(extracted(whole, data_config, catalog, asked.train.device), data_config)
    if start:
        split = fine_tuning.unseen_split(start, _with_categories(dataset, split, start), split)
    target = find_target(dataset, data_config, parts, split, catalog)
    dataset, gone, leaks = accounts.without_giveaways(
        dataset, target.names, np.flatnonzero(split == "train"), bool(data_config.modalities)
    )
    split = separate(dataset, split) if data_config.duplicates == "apart" else split
    dataset = _with_categories(dataset, split, start)
    draft = Experiment(
        asked.model_copy(update={"data": data_config}), dataset, target, split, catalog
    )
    if asked.train.decision == "auto" and asked.train.monitor != "accuracy":
        target = target.with_shares(draft.labels("train"))

    rows, kinds = draft.rows["train"], [m.kind for m in dataset.modalities.values()]
    parts = fill_model(parts, dataset, rows, target, catalog)
    train = settled_training(layers, parts, kinds, target, len(rows), catalog)
    chosen: dict[str, Any] = {"modalities": list(dataset.modalities), "targets": list(target.names)}
    made = {name: m.extraction for name, m in dataset.modalities.items() if m.extraction}
    if words := next((own.words for own in made.values() if own.words), None):
        made[SPOKEN] = words
    chosen["extractors"] = {
        name: own.choice
        for name, own in made.items()
        if own.source in whole.modalities and not whole.modalities[own.source].extraction
    }
    config = Config(
        model=parts,
        data=data_config.model_copy(update=chosen | {"metrics": target.metrics}),
        train=_fill_train(train, parts, replace(draft, target=target)),
    )
    experiment = Experiment(config, dataset, target, split, catalog)
    _report(experiment, gone, leaks)
    return experiment
