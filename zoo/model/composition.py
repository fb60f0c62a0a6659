"""Building a model from its config, with every width inferred."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import torch

from zoo.config import Choice, Config
from zoo.config.layering import ModelSource
from zoo.data.schema import DataSchema
from zoo.data.seen import Seen
from zoo.data.sources import DataSource
from zoo.errors import ZooError
from zoo.interfaces import Encoder, Head, Wiring
from zoo.model.budget import Budget
from zoo.model.composed import Model
from zoo.model.experiment import Experiment, prepare
from zoo.model.parts import build_head, build_part, seeded
from zoo.nn.precision import without_denormals
from zoo.plugins import Kind
from zoo.plugins.catalog import Catalog, default_catalog
from zoo.tasks import Target


def assemble(
    config: Config,
    schema: DataSchema,
    target: Target,
    catalog: Catalog,
    budget: Budget,
    assets: Mapping[str, Mapping[str, str]],
) -> Model:
    """Build the parts that a filled config names, with any `assets` that they saved."""

    def part(kind: Kind, place: str, choice: Choice, *arguments: Any) -> Any:
        saved = (assets[place],) if place in assets else ()
        return build_part(kind, choice, arguments + saved, catalog)

    inputs = schema.inputs
    with without_denormals(), seeded(config.train.seed), budget:
        encoders: dict[str, Encoder] = {}
        for name, spec in inputs.items():
            choice = config.model.encoders[name]
            if spec.kind not in catalog.load("encoder", choice["name"]).reads:
                raise ZooError(
                    f"{name} is {spec}, which the encoder {choice['name']!r} does not read. "
                    f"Leave its encoder out to get a fitting one, or see `zoo list encoders`."
                )
            encoders[name] = part("encoder", f"encoders.{name}", choice, spec.width)
        widths = {name: encoder.out_width for name, encoder in encoders.items()}
        fusion = part("fusion", "fusion", config.model.fusion, widths)
        new_head = partial(build_head, config.model, target=target, catalog=catalog)
        fusion.connect(Wiring(encoders, target, new_head))
        saved = [assets["head"]] if "head" in assets else []
        head = build_head(config.model, fusion.out_width, target, catalog, *saved)
        return Model(config, schema, encoders, fusion, head, catalog)


def _heads_in(module: torch.nn.Module) -> Iterator[Head]:
    """The model's head, and any that its fusion has made."""
    for child in module.children():
        yield from [child] if isinstance(child, Head) else _heads_in(child)


def build(experiment: Experiment) -> Model:
    """An untrained model, with its normalisation fitted on the training split."""
    dataset, budget = experiment.dataset, Budget.for_training()
    config, schema = experiment.config, DataSchema.of(dataset)
    model = assemble(config, schema, experiment.target, experiment.catalog, budget, {})
    bounded = config.data.outliers == "bound"
    for name, normaliser in model.normaliser_of.items():
        normaliser.fit(dataset.modalities[name], experiment.rows["train"], bounded)
    with torch.no_grad():
        for head in _heads_in(model):
            head.prepare(torch.from_numpy(experiment.labels("train")))
    model.seen = Seen.of(dataset, experiment.split)
    return model


def as_overrides(overrides: Mapping[str, Any] | None, **flags: Any) -> dict[str, Any]:
    """Dotted keys for the flags that were given, followed by `overrides`, which win."""
    section = {"fusion": "model", "head": "model", "encoders": "model"}
    keys = {f"{section.get(k, 'train')}.{k}": v for k, v in flags.items() if v is not None}
    return keys | dict(overrides or {})


def compose(
    model: ModelSource = None,
    *,
    fusion: str | Choice | None = None,
    head: str | Choice | None = None,
    encoders: Mapping[str, str | Choice] | None = None,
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
