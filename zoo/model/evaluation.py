"""Scoring a model, and predicting with one."""

import logging
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from zoo.config import DataConfig
from zoo.data.dataset import SPLITS, Dataset
from zoo.data.sources import DataSource
from zoo.errors import ZooError, listing, unknown, warn
from zoo.io.arrays import Array
from zoo.io.files import PathLike
from zoo.metrics import Scores
from zoo.model import checkpoint
from zoo.model.composed import Model
from zoo.model.devices import choose_device
from zoo.model.ensemble import Ensemble
from zoo.model.inference import INFERENCE_BATCH
from zoo.model.new_data import given_options, open_for, select_rows
from zoo.model.predictor import Predictor
from zoo.model.saved import load
from zoo.model.targets import convention_for
from zoo.options import validate
from zoo.tasks import Classification, Joint, Target
from zoo.tasks.labels import class_names, has_label
from zoo.tasks.predictions import Predictions

log = logging.getLogger("zoo")


def open_predictor(saved: PathLike | Model | Ensemble, device: str | None) -> Model | Ensemble:
    if isinstance(saved, Model | Ensemble):
        return saved.to(choose_device(device)) if device else saved
    return load(saved).to(choose_device(device or "auto"))


def open_model(saved: PathLike | Model | Ensemble, device: str | None) -> Model:
    """For what cannot be done with an ensemble."""
    if isinstance(model := open_predictor(saved, device), Ensemble):
        raise checkpoint.not_one_model(model.origin or "The model")
    return model


def _label_names(target: Target, dataset: Dataset, options: Mapping[str, Any]) -> list[str]:
    """The data's columns that stand for the model's targets."""
    names = validate(DataConfig, options, "data").targets or list(target.names)
    own = dataset.label_sets[0].columns if dataset.label_sets else ()
    if "label" in (options.get("columns") or {}) and "targets" not in options:
        names = list(own)
    renamed = len(own) == 1 and "label" in (*own, *names) and "targets" not in options
    if renamed and not set(names) <= dataset.columns.keys():
        names = list(own)  # one layout's plain `label` is another's named target
    if len(names) != len(target.names):
        raise ZooError(f"The model predicts {listing(target.names)}; give as many data.targets.")
    return names


def _labelled(
    model: Predictor,
    dataset: Dataset,
    rows: Array,
    options: Mapping[str, Any],
    target: Target | None = None,
    needed: bool = True,
) -> tuple[Array, Array]:
    """Those of `rows` that have a label, and their labels as `target` or the model encodes them."""
    target, asked = target or model.target, validate(DataConfig, options, "data")
    names = _label_names(target, dataset, options)
    dataset = dataset.relabelled(asked.label_map or model.config.data.label_map, names)
    masked = model.config.data.missing_labels == "mask"
    labelled = (target.labelled if masked else has_label)(dataset.labels(names, rows))
    if len(rows) and not labelled.any() and needed:
        raise ZooError("None of the rows to score has a label. `zoo predict` needs none.")
    if len(lacking := dataset.ids[rows[~labelled]]):
        warn(f"{len(lacking):,} row(s) lack a label and are not scored ({listing(lacking, 3)}).")
    columns = dataset.labels_for(target.renamed(tuple(names)), rows[labelled]).values()
    labels = target.encode(dict(zip(target.names, columns, strict=True)))
    if foreign := (~target.learnable(labels)).sum():
        warn(f"{foreign:,} row(s) have a class that the model lacks, and count as errors.")
    return rows[labelled], labels


def scored_as(
    model: Model | Ensemble, data: DataSource, overrides: Mapping[str, Any] | None
) -> Model | Ensemble:
    """The model, or a shallow copy that is scored by the `data.metrics` that the user has set."""
    options, target = given_options(data, overrides), model.target
    if "metrics" not in options:
        return model
    metrics = validate(DataConfig, options, "data").metrics
    convention = convention_for(metrics, model.catalog)
    if isinstance(target, Joint) or (
        convention and (convention.task != target.task or target.offsets)
    ):
        raise ZooError(f"data.metrics is {metrics}, which cannot score this {target.task} model.")
    target = replace(target, metrics=metrics, convention=convention)
    if isinstance(model, Ensemble):
        (rescored := copy(model)).target = target
        return rescored
    other, head = copy(model), copy(model.head)
    head.target = target
    other._modules = model._modules | {"head": head}
    return other


def labelled_rows(
    model: Predictor, data: DataSource, split: str | None, overrides: Mapping[str, Any] | None
) -> tuple[Dataset, Array, Array, str]:
    """The data, the rows to score, their labels, and the name of their split."""
    dataset, rows, split = select_rows(model, data, split, overrides)
    rows, labels = _labelled(model, dataset, rows, given_options(data, overrides))
    log.info("Scoring %d rows (%s).", len(rows), split)
    return dataset, rows, labels, split


def labelled_splits(
    model: Predictor, data: DataSource, overrides: Mapping[str, Any] | None
) -> tuple[Dataset, dict[str, tuple[Array, Array]]]:
    """The data, and the rows and labels of each split that it has."""
    dataset, assigned = open_for(model, data, overrides)
    splits = {
        s: _labelled(
            model,
            dataset,
            np.flatnonzero(assigned() == s),
            given_options(data, overrides),
            needed=False,
        )
        for s in SPLITS
    }
    return dataset, {split: found for split, found in splits.items() if len(found[0])}


def _across_data_sets(
    target: Classification, dataset: Dataset, options: Mapping[str, Any]
) -> tuple[Classification, Array]:
    """A key of the label map that names no class of the data renames one of the model's."""
    columns = dataset.labels_for(target.renamed(tuple(_label_names(target, dataset, options))))
    own = set(class_names({name: column[has_label(columns)] for name, column in columns.items()}))
    others = {
        k: v for k, v in validate(DataConfig, options, "data").label_map.items() if k not in own
    }
    for key in others.keys() - set(target.classes):
        raise unknown("class in data.label_map:", key, [*sorted(own), *target.classes])
    return target.merged(others)


def evaluate(
    saved: PathLike | Model | Ensemble,
    data: DataSource,
    *,
    split: str | None = None,
    batch_size: int = INFERENCE_BATCH,
    device: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Scores:
    """Score a model on the test rows of `data`, or on all rows of new data without splits."""
    model = scored_as(open_predictor(saved, device), data, overrides)
    options = given_options(data, overrides)
    if not options.get("label_map") or not isinstance(model.target, Classification):
        dataset, rows, labels, _ = labelled_rows(model, data, split, overrides)
        return model.score_rows(dataset, rows, labels, batch_size)
    dataset, rows, _ = select_rows(model, data, split, overrides)
    target, sums = _across_data_sets(model.target, dataset, options)
    rows, labels = _labelled(model, dataset, rows, options, target)
    if target == model.target:
        return model.score_rows(dataset, rows, labels, batch_size)
    scores = target.score(labels, model.predict_rows(dataset, rows, batch_size) @ sums)
    return scores | {"loss": None, "samples": len(rows)}


def predict(
    saved: PathLike | Model | Ensemble,
    data: DataSource,
    *,
    split: str = "all",
    batch_size: int = INFERENCE_BATCH,
    device: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Predictions:
    """Predict the rows of `data`, which needs no labels."""
    model = open_predictor(saved, device)
    return model.predict(data, split=split, batch_size=batch_size, overrides=overrides)
