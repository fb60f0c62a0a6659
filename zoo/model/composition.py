"""`zoo.compose`: a model that is ready to train on some data."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from zoo.config import Given
from zoo.config.layering import ModelSource
from zoo.data.schema import DataSchema
from zoo.data.seen import Seen
from zoo.data.sources import DataSource
from zoo.interfaces import Head
from zoo.model import fine_tuning
from zoo.model.assembly import assemble
from zoo.model.budget import Budget
from zoo.model.composed import Model
from zoo.model.experiment import Experiment, prepare
from zoo.model.parts import seeded
from zoo.plugins.catalog import Catalog, default_catalog


def _heads_in(module: torch.nn.Module) -> Iterator[Head]:
    """The part itself if it is a head, or else any that it has made."""
    if isinstance(module, Head):
        yield module
    else:
        for child in module.children():
            yield from _heads_in(child)


def build(experiment: Experiment) -> Model:
    """With its normalisation fitted on the training split, and any starting model's weights."""
    config, dataset, start = experiment.config, experiment.dataset, experiment.start
    schema, target, budget = DataSchema.of(dataset), experiment.target, Budget.for_training()
    places = (
        fine_tuning.reusable_places(start, config.model, schema.inputs, target) if start else []
    )
    if start and start.context and "fusion" in places:
        before, now = (own.model.context.get("name") for own in (start.config, config))
        places += ["context"] * (before == now)
    assets = {
        place: own for place in places if start and (own := start.named_parts[place].assets())
    }
    model = assemble(config, schema, target, experiment.catalog, budget, assets)
    bounded = config.data.outliers == "bound"
    for name, normaliser in model.normaliser_of.items():
        normaliser.fit(dataset.modalities[name], experiment.rows["train"], bounded)
    model.freeze(config.train.freeze or [])
    taken = fine_tuning.take_weights(start, model, places) if start else []
    with torch.no_grad(), seeded(config.train.seed):
        for place, part in model.named_parts.items():
            if place not in model.frozen:
                part.before_training()
            for head in () if place in taken and place in model.frozen else _heads_in(part):
                head.prepare(torch.from_numpy(experiment.labels("train")))
    model.seen = Seen.of(
        dataset, experiment.split, fine_tuning.earlier_rows(start, dataset) if start else None
    )
    return model


def as_overrides(overrides: Mapping[str, Any] | None, **flags: Any) -> dict[str, Any]:
    """Dotted keys for the flags that were given, followed by `overrides`, which win."""
    section = {"fusion": "model", "head": "model", "encoders": "model"}
    keys = {f"{section.get(k, 'train')}.{k}": v for k, v in flags.items() if v is not None}
    return keys | dict(overrides or {})


def compose(
    model: ModelSource = None,
    *,
    fusion: Given | None = None,
    head: Given | None = None,
    encoders: Mapping[str, Given] | None = None,
    data: DataSource | None = None,
    overrides: Mapping[str, Any] | None = None,
    catalog: Catalog | None = None,
) -> Model:
    """Build an untrained model for some data.

    `model` is a registry name, a YAML file or a config as a mapping. The other arguments
    override it, and `overrides` reaches any key, as in `{"model.fusion.ranks": 4}`.
    """
    overrides = as_overrides(overrides, fusion=fusion, head=head, encoders=encoders)
    return build(prepare(model, data, overrides, catalog or default_catalog()))
