"""Building a model from its config, with every width inferred."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from zoo.config import Choice, Config
from zoo.config.layering import ModelSource
from zoo.data.loading import DataSource
from zoo.data.schema import DataSchema, Input
from zoo.data.seen import Seen
from zoo.errors import ZooError, listing
from zoo.interfaces import Encoder, Fusion, Head, Part
from zoo.model.budget import Budget
from zoo.model.composed import Model
from zoo.model.experiment import Experiment, prepare
from zoo.nn.precision import without_denormals
from zoo.options import fill_options
from zoo.plugins import Kind
from zoo.plugins.catalog import Catalog, default_catalog
from zoo.tasks.target import Target

INTERFACES: dict[str, type[Part]] = {"encoder": Encoder, "fusion": Fusion, "head": Head}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's random state as it was."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


def build_part(kind: Kind, choice: Choice, arguments: tuple[Any, ...], catalog: Catalog) -> Any:
    options = dict(choice)
    name = options.pop("name")
    part = catalog.load(kind, name)
    if not (isinstance(part, type) and issubclass(part, INTERFACES[kind])):
        raise ZooError(f"The {kind} {name!r} must subclass zoo.interfaces.{kind.title()}.")
    if issubclass(part, Fusion) and len(arguments[0]) < part.min_modalities:
        raise ZooError(
            f"The fusion {name!r} needs at least {part.min_modalities} modalities, but has "
            f"{listing(arguments[0])}. See `zoo list fusions` for one that takes a single modality."
        )
    try:
        return part(*arguments, **fill_options(part, options, f"the {kind} {name}"))
    except MemoryError as error:
        raise ZooError(f"The {kind} {name!r} is too large: {error}. {part.if_too_large}") from error
    except (TypeError, ValueError, LookupError, AttributeError, RuntimeError) as error:
        raise ZooError(
            f"The {kind} {name!r} of the package {catalog.provider(kind, name).package} failed as "
            f"it was built ({type(error).__name__}: {error}). ZOO_TRACEBACK=1 shows where."
        ) from error


def _anchor(config: Config, inputs: Mapping[str, Input], encoders: Mapping[str, Encoder]) -> str:
    if config.model.adapter.anchor in inputs:
        return str(config.model.adapter.anchor)
    sequences = [n for n, spec in inputs.items() if spec.kind != "vector" and not encoders[n].pools]
    return "text" if "text" in sequences else next(iter(sequences or inputs))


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
        head = part("head", "head", config.model.head, fusion.out_width, target)
        adapter = config.model.adapter.model_copy(
            update={"anchor": _anchor(config, inputs, encoders)}
        )
        config = config.model_copy(
            update={"model": config.model.model_copy(update={"adapter": adapter})}
        )
        return Model(config, schema, encoders, fusion, head, catalog)


def build(experiment: Experiment) -> Model:
    """An untrained model, with its normalisation fitted on the training split."""
    dataset, budget = experiment.dataset, Budget.for_training()
    config, schema = experiment.config, DataSchema.of(dataset)
    model = assemble(config, schema, experiment.target, experiment.catalog, budget, {})
    bounded = config.data.outliers == "bound"
    for name, normaliser in model.normaliser_of.items():
        normaliser.fit(dataset.modalities[name], experiment.rows["train"], bounded)
    with torch.no_grad():
        model.head.prepare(torch.from_numpy(experiment.labels("train")))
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
