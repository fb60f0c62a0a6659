"""The rows that show what each modality gives alone."""

from collections.abc import Mapping
from typing import Any

from zoo.config.layering import ModelSource, gather
from zoo.model.experiment import Experiment
from zoo.model.parts import build_part, seeded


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
    advice = catalog.load("encoder", choice["name"]).training_defaults(choice)
    train = gather(model, overrides, catalog).config({"train": advice}).train
    methods = {
        n: own
        for n, own in config.train.methods.items()
        if catalog.load("method", n).min_modalities == 1
    }
    frozen = [place for place in config.train.freeze or () if place == f"encoders.{name}"]
    return {
        "data": config.data.model_dump(),
        "data.modalities": [name],
        "model.encoders": {} if _leaves_the_sequence_to_the_fusion(first, name) else {name: choice},
        "model.adapter.pool": pool.get(name, "auto") if isinstance(pool, dict) else pool,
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
