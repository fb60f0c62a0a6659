"""Opening data for a model that already exists, and checking that the two fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, Protocol

import numpy as np

from zoo.config import Config, DataConfig
from zoo.data import accounts
from zoo.data.dataset import SPLITS, Dataset, split_name
from zoo.data.extraction import Extractors
from zoo.data.loading import SPLIT_KEYS, open_data
from zoo.data.schema import DataSchema
from zoo.data.seen import DrawnSplit, Seen
from zoo.data.sources import DataSource, data_options, keys_and_content
from zoo.errors import ZooError, listing, unknown, warn
from zoo.io.arrays import Array
from zoo.options import validate
from zoo.plugins.catalog import Catalog

_SET_IN_TRAINING = {*SPLIT_KEYS, "outliers", "missing_labels", "transcribe"}


class Trained(Protocol):
    """What a model remembers of its data."""

    config: Config
    schema: DataSchema
    catalog: Catalog
    seen: Seen | DrawnSplit | None
    other_forms: Sequence[DataSchema]

    @property
    def device_name(self) -> str: ...

    def warnings_about(self, dataset: Dataset) -> list[str]: ...


def _data_config(model: Trained, given: Mapping[str, Any], scoring: bool) -> DataConfig:
    for key in given.keys() & (
        _SET_IN_TRAINING | (set() if scoring else {"targets", "metrics", "label_map"})
    ):
        when = "in training" if key in _SET_IN_TRAINING else "to scores"
        raise ZooError(f"data.{key} applies {when}, and would have no effect here. Leave it out.")
    settings = model.config.data.model_dump() | {"aligned": model.schema.aligned}
    if settings["reader"] not in model.catalog.names("dataset"):
        settings = {key: settings[key] for key in DataConfig.model_fields} | {"reader": None}
    if isinstance(given.get("columns"), Mapping):  # one role leaves the others as they were
        roles: Any = settings.get("columns") or {}
        given = {**given, "columns": {**roles, **given["columns"]}}
    return validate(DataConfig, settings | dict(given), "data")


def given_options(data: DataSource, overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    """The keys of `data` that the user has set for a saved model."""
    keys, options = keys_and_content(data)[0], data_options(overrides)
    if "source" in options:
        raise ZooError("The data is given twice. Leave data.source out, and use --data.")
    return keys | options


def form_name(modality: str, number: int) -> str:
    """Under which a data set holds a modality in its first form, or in one of the others."""
    return f"{modality} (form {number + 1})" if number else modality


def _with_features(
    schema: DataSchema,
    whole: Dataset,
    wanted: Sequence[str],
    extractors: Extractors,
    asked: Mapping[str, Any],
) -> Dataset:
    """Raw modalities go through the extractors of training."""
    plan = {}
    for name, spec in schema.inputs.items():
        raw = whole.modalities.get(spec.extraction.source) if spec.extraction else None
        fits = spec.extraction and raw and raw.kind == spec.extraction.kind and not raw.extraction
        if spec.extraction and fits and name in wanted:
            plan[name] = extractors.as_saved(name, spec.extraction, asked)
    return extractors.apply(whole, plan)


def as_inputs(
    model: Trained,
    whole: Dataset,
    extractors: Extractors,
    wanted: Sequence[str] | None = None,
    asked: Mapping[str, Any] | None = None,
) -> Dataset:
    """Data as it was read → in every form that the model reads. Modalities that are not `wanted`
    are absent. `asked` is the user's `data.extractors`."""
    wanted = wanted or list(model.schema.inputs)
    whole = whole.with_targets(model.config.data.targets)

    def fitted(schema: DataSchema, names: Sequence[str]) -> Dataset:
        return schema.fit(_with_features(schema, whole, names, extractors, asked or {}), names)

    dataset, more = fitted(model.schema, wanted), {}
    for number, schema in enumerate(model.other_forms, 1):
        names = [name for name in schema.inputs if name in wanted]
        found = fitted(schema, names).modalities if names else {}
        for name, spec in schema.inputs.items():
            more[form_name(name, number)] = found[name] if names else spec.absent(len(whole))
    return replace(dataset, modalities={**dataset.modalities, **more}) if more else dataset


def open_for(
    model: Trained, data: DataSource, overrides: Mapping[str, Any] | None, scoring: bool = True
) -> tuple[Dataset, Callable[[], Array | None]]:
    """Read `data` by the model's schema, and say what is left out. Also returns what finds each
    row's split, which takes a pass over the data."""
    given, content = given_options(data, overrides), keys_and_content(data)[1]
    config = _data_config(model, given, scoring)
    whole, _ = open_data(
        config, content, model.catalog, model.schema, not scoring, "reader" in given
    )
    extractors = Extractors(model.catalog, model.device_name)
    dataset = as_inputs(model, whole, extractors, config.modalities, given.get("extractors"))
    ledger = accounts.full_ledger(dataset, config.targets or ())
    found = accounts.reading_warnings(dataset, ledger) + model.warnings_about(dataset)
    if len(empty := dataset.ids[sum(m.lengths for m in dataset.modalities.values()) == 0]):
        found.append(f"{len(empty):,} row(s) have none of the modalities ({listing(empty, 3)}).")
    for warning in found:
        warn(warning)

    def find_split() -> Array | None:
        if model.seen is None:
            return dataset.split
        return model.seen.apply(dataset, bool(config.cv_folds), config.duplicates == "apart")

    return dataset, cache(find_split)


def select_rows(
    model: Trained,
    data: DataSource,
    split: str | None,
    overrides: Mapping[str, Any] | None,
    scoring: bool = True,
) -> tuple[Dataset, Array, str]:
    """The data, the rows of `split`, and that split's name.

    By default those are the test rows, or all rows of new data without splits.
    """
    wanted = "all" if split and split.lower() == "all" else split_name(split or "test")
    if not wanted:
        raise unknown("split", split, [*SPLITS, "all"])
    dataset, find_split = open_for(model, data, overrides, scoring)
    everything = np.arange(len(dataset))
    if wanted == "all" and not scoring:
        return dataset, everything, "all"
    assigned = find_split()
    if assigned is None and (split is None or wanted == "all"):
        return dataset, everything, "all"
    fitted = np.zeros(len(dataset), bool) if assigned is None else np.isin(assigned, SPLITS[:2])
    if wanted == "all":
        if fitted.any():
            warn(f"{fitted.sum():,} of these rows are training or validation rows, not test rows.")
        return dataset, everything, "all"
    seen = fitted & (dataset.split is None or dataset.split == "test")
    known = (
        f"{seen.sum():,} row(s) are the model's training or validation rows, or share a group "
        f"with them ({listing(dataset.ids[seen], 3)}), so they are no test rows. "
    ) * bool(wanted == "test" and seen.any())
    if assigned is None or wanted not in assigned:
        present = [] if assigned is None else sorted(set(assigned) - {""})
        raise ZooError(
            f"This data has no {wanted} rows. {known}"
            f"Choose --split from: {listing([*present, 'all'])}."
        )
    if known:
        warn(known.strip())
    return dataset, np.flatnonzero(assigned == wanted), wanted
