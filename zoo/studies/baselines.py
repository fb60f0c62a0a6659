"""The rows that a comparison adds: each modality alone, and the simple baselines."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from zoo.config.layering import ModelSource, gather
from zoo.model.experiment import Experiment
from zoo.model.parts import build_part, seeded
from zoo.model.schedule import settled_training
from zoo.plugins.catalog import Catalog
from zoo.studies.results import Row
from zoo.studies.study import Study
from zoo.training.fitting import plain_head


def _leaves_the_sequence_to_the_fusion(first: Experiment, name: str) -> bool:
    """Whether the modality's encoder has no weights because the fusion models the steps."""
    model, modality = first.config.model, first.dataset.modalities[name]
    if first.catalog.load("fusion", model.fusion["name"]).takes == "vectors":
        return False
    if not modality.numeric:
        return False
    with seeded(0):
        encoder = build_part("encoder", model.encoders[name], (modality.width,), first.catalog)
    return not list(encoder.parameters())


def alone(
    first: Experiment, model: ModelSource, overrides: Mapping[str, Any], name: str
) -> dict[str, Any]:
    """The overrides that give one modality the data, encoder, head and training of `first`,
    which was prepared from `model` and `overrides`."""
    config, catalog = first.config, first.catalog
    choice, pool = config.model.encoders[name], config.model.adapter.pool
    # The short schedule that one modality's pretrained encoder asks for would starve another's.
    train = settled_training(
        gather(model, overrides, catalog),
        config.model.model_copy(update={"encoders": {name: choice}}),
        [first.inputs[name].kind],
        first.target,
        len(first.rows["train"]),
        catalog,
    )
    methods = {
        n: own for n, own in train.methods.items() if catalog.load("method", n).min_modalities == 1
    }
    frozen = [place for place in config.train.freeze or () if place == f"encoders.{name}"]
    return {
        "data": config.data.model_dump(),
        "data.modalities": [name],
        "model.encoders": {} if _leaves_the_sequence_to_the_fusion(first, name) else {name: choice},
        "model.adapter.pool": pool.get(name, "auto") if isinstance(pool, dict) else pool,
        "model.context": config.model.context,
        "model.turns": config.model.turns.model_dump(),
        "model.head": config.model.head,
        "model.heads": config.model.heads,
        "train": train.model_dump() | {"methods": methods, "freeze": frozen or None},
        # Named one by one, so that a search leaves them alone here too.
        **{
            key: value
            for key, value in overrides.items()
            if key.startswith("train.") and not key.startswith(("train.methods", "train.freeze"))
        },
    }


def simple_names(catalog: Catalog) -> list[str]:
    return list(catalog.default("simple_baselines"))


def _alike(study: Study, name: str, first: Experiment) -> Experiment:
    """The registry's model `name`, on the very rows of `first`, and selected as it is."""
    model, train = first.config.model, first.config.train
    kept = train.model_dump(include={"seed", "monitor", "decision", "device", "log"})
    overrides = {
        "data": first.config.data.model_dump(),
        "model.head": model.head and plain_head(model.head, study.catalog),
        "model.heads": {key: plain_head(own, study.catalog) for key, own in model.heads.items()},
        "train": kept,
    }
    return replace(first, config=study.prepare(name, overrides).config)


def simple_rows(study: Study, first: Row, models: Sequence[ModelSource]) -> list[Row]:
    """Those that the user has not named among `models`."""
    named = {study.catalog.spelling("model", model) for model in models if isinstance(model, str)}
    return [
        Row(name, "baseline", [_alike(study, name, own) for own in first.experiments], entry=name)
        for name in simple_names(study.catalog)
        if name not in named
    ]
