"""The training settings that a config leaves open, chosen for the model and the data."""

import math
from collections.abc import Iterable
from typing import Any

from zoo.config import ModelConfig, TrainConfig
from zoo.config.layering import Layers, merge
from zoo.interfaces import FittedFusion
from zoo.plugins.catalog import Catalog
from zoo.tasks import Target

MOST_EPOCHS, FEWEST_EPOCHS = 200, 10
MOST_BUDGETS, MANY_CLASSES = 5, 5
LARGEST_BATCH, MOST_BATCHES = 256, 256


def budgeted(train: TrainConfig, rows: int, written: Iterable[str]) -> TrainConfig:
    """With `train.updates` to five times as many updates, by the keys that are not `written`."""
    free = {"batch_size", "epochs", "patience", "average"} - set(written)
    size = train.batch_size
    while "batch_size" in free and 2 * size <= LARGEST_BATCH and rows > MOST_BATCHES * size:
        size *= 2
    needed = train.updates / math.ceil(math.ceil(rows / size) / train.accumulate)
    epochs = max(train.epochs, min(math.ceil(needed), MOST_EPOCHS))
    epochs = min(epochs, max(math.ceil(MOST_BUDGETS * needed), FEWEST_EPOCHS))
    factor = epochs / train.epochs if "epochs" in free else 1
    found = {
        "batch_size": size,
        "epochs": epochs,
        "patience": math.ceil(train.patience * factor),
        "average": round(train.average * factor, 2),
    }
    return train.model_copy(update={key: found[key] for key in free})


def settled_training(
    layers: Layers,
    model: ModelConfig,
    kinds: Iterable[str],
    target: Target,
    rows: int,
    catalog: Catalog,
) -> TrainConfig:
    """For a filled `model` with inputs of these `kinds`, and this many training `rows`.

    From the bottom: the default methods, the registry's entry, what the encoders ask for, the
    budget in updates, and what the user wrote.
    """
    advice: dict[str, Any] = {}
    for choice in model.encoders.values():
        advice |= catalog.load("encoder", choice["name"]).training_defaults(choice)
    train = layers.config({"train": advice}).train
    if issubclass(catalog.load("fusion", model.fusion["name"]), FittedFusion):
        return train.model_copy(update={"default_methods": False})
    if train.default_methods:
        many = target.task == "classification" and target.outputs >= MANY_CLASSES
        traits, suited = [*kinds, *["many_classes"] * many], catalog.default("methods")
        names = [name for trait in traits for name in suited.get(trait, ())]
        usual: dict[str, Any] = {n: {} for n in names if n not in map(str.lower, train.methods)}
        beneath = Layers(merge({"train": {"methods": usual}}, layers.entry), layers.user)
        methods = train.methods | beneath.config({"train": advice}).train.methods
        train = train.model_copy(update={"methods": methods})
    written = {key for layer in layers.user for key in layer.get("train", ())}
    train = budgeted(train, rows, written) if train.updates else train
    return train.model_copy(update={"default_methods": False})
