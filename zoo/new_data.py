"""Opening data for a model that already exists, and checking that the two fit."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from zoo.config import DataConfig
from zoo.data.dataset import SPLITS, Dataset, split_name
from zoo.data.info import non_finite_warnings
from zoo.data.loading import DataSource, data_options, open_data, split_source
from zoo.data.modality import InputKind, Modality
from zoo.errors import ZooError, listing, unknown
from zoo.options import validate
from zoo.target import Array

if TYPE_CHECKING:
    from zoo.model import Model

log = logging.getLogger("zoo")


@dataclass(frozen=True)
class Input:
    """What a model expects of one modality."""

    kind: InputKind
    width: int

    @property
    def numeric(self) -> bool:
        return self.kind in ("vector", "sequence")

    def __str__(self) -> str:
        return (
            f"a {self.kind} of width {self.width}" if self.numeric else self.kind.replace("_", " ")
        )

    def absent(self, count: int) -> Modality:
        values = np.zeros((0, self.width), dtype=np.float32 if self.numeric else np.int64)
        kind = "tokens" if self.kind == "raw_text" else self.kind
        return Modality(kind, values, np.zeros(count, dtype=np.int64))

    def accept(self, name: str, modality: Modality) -> Modality:
        if not modality.lengths.any():
            return self.absent(len(modality))
        one_step = self.numeric and modality.numeric and modality.lengths.max() == 1
        if modality.width != self.width or not (modality.kind == self.kind or one_step):
            raise ZooError(
                f"The model takes {name} as {self}, but in this data it is "
                f"{Input(modality.kind, modality.width)}. Extract the features in the same way "
                "as for training."
            )
        return modality


def _fit_inputs(model: "Model", dataset: Dataset, given: list[str]) -> Dataset:
    for name in given:
        if name not in model.inputs:
            raise unknown("modality of this model:", name, model.inputs)
    if missing := [name for name in given if name not in (*dataset.modalities, *dataset.metadata)]:
        shared = ",".join(name for name in given if name not in missing)
        remedy = f" To treat it as absent, pass --set data.modalities={shared}." if shared else ""
        raise ZooError(
            f"The model needs {listing(missing)}, but this data has "
            f"{listing(dataset.modalities)}.{remedy}"
        )
    found = dataset.with_inputs(given).modalities
    modalities = {
        name: spec.accept(name, found[name]) if name in found else spec.absent(len(dataset))
        for name, spec in model.inputs.items()
    }
    return replace(dataset, modalities=modalities)


def _split_of(model: "Model", whole: Dataset) -> Array | None:
    saved = model.saved_split
    if saved is None:
        return whole.split
    known = [name for name in model.inputs if name in (*whole.modalities, *whole.metadata)]
    return saved.apply(whole.with_inputs(known), bool(model.config.data.cv_folds))


def open_for(
    model: "Model", data: DataSource, overrides: Mapping[str, Any] | None
) -> tuple[Dataset, Callable[[], Array | None]]:
    """Read `data` as the training data was read. Also returns what finds each row's split,
    which may take a pass over the data."""
    keys, content = split_source(data)
    settings = model.config.data.model_dump() | {"aligned": model.aligned}
    if settings["reader"] not in model.catalog.names("dataset"):
        settings = {key: settings[key] for key in DataConfig.model_fields} | {"reader": None}
    config = validate(DataConfig, settings | keys | data_options(overrides), "data")
    whole, _ = open_data(config, content, model.catalog)
    dataset = _fit_inputs(model, whole, config.modalities or list(model.inputs))
    for warning in non_finite_warnings(dataset):
        log.warning("%s", warning)
    for name, normaliser in model.normaliser_of.items():
        if normaliser.looks_foreign(dataset.modalities[name]):
            log.warning(
                "The values of %s are unlike those in training. Are they from another extractor?",
                name,
            )
    return dataset, cache(lambda: _split_of(model, whole))


def select_rows(
    model: "Model", data: DataSource, split: str | None, overrides: Mapping[str, Any] | None
) -> tuple[Dataset, Array, str]:
    """The data, the rows of `split`, and that split's name.

    By default those are the test rows, or all rows of data without splits.
    """
    dataset, find_split = open_for(model, data, overrides)
    wanted = "all" if split and split.lower() == "all" else split_name(split or "test")
    if not wanted:
        raise unknown("split", split, [*SPLITS, "all"])
    assigned = None if wanted == "all" else find_split()
    if wanted == "all" or (assigned is None and split is None):
        return dataset, np.arange(len(dataset)), "all"
    if assigned is None or wanted not in assigned:
        present = [] if assigned is None else sorted(set(assigned) - {""})
        raise ZooError(
            f"This data has no {wanted} rows. Choose --split from: {listing([*present, 'all'])}."
        )
    return dataset, np.flatnonzero(assigned == wanted), wanted
