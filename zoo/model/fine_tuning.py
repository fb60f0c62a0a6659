"""Starting from a saved model: its settings, its weights, and the rows that it has seen."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from zoo.config import DataConfig, ModelConfig
from zoo.config.layering import Layer
from zoo.data.dataset import SPLITS, Dataset
from zoo.data.reader import stamp
from zoo.data.schema import Input
from zoo.data.scratch import cache_folder
from zoo.data.seen import TEST, TRAIN, VALID, Seen
from zoo.errors import ZooError, listing, unknown, warn
from zoo.interfaces import Part
from zoo.io.arrays import Array
from zoo.io.files import PathLike
from zoo.model import checkpoint
from zoo.model.composed import Model
from zoo.plugins.catalog import Catalog
from zoo.tasks import Target

_loaded: WeakValueDictionary[str, Model] = WeakValueDictionary()


def as_address(start: PathLike | Model) -> str:
    """What a config can hold. A model that differs from its file is kept in the cache."""
    if not isinstance(start, Model):
        return (
            str(start)
            if str(start).startswith("hf://")
            else str(Path(start).expanduser().absolute())
        )
    digest = checkpoint.weights_digest(start)
    if start.origin and start.origin.is_file() and checkpoint.saved_digest(start.origin) == digest:
        return str(start.origin)
    path = cache_folder() / "starting-weights" / f"{digest[:32]}.safetensors"
    checkpoint.save(start, path, force=True)
    return str(path)


def starting_model(address: str, catalog: Catalog) -> Model:
    """Loaded once for all the experiments that start from it, and never changed."""
    path = checkpoint.locate(address)
    key = f"{path.absolute()} {stamp(path)} {id(catalog)}"
    return _loaded.get(key) or _loaded.setdefault(key, checkpoint.load(path, catalog=catalog))


def saved_layer(start: Model, fusion: str | None, with_source: bool) -> Layer:
    """Its settings, to lie beneath the user's. Another `fusion` takes only its encoders."""
    config = start.config
    encoders = {f"{s.kind}/{n}": config.model.encoders[n] for n, s in start.inputs.items()}
    of_this_data = {
        "modalities",
        "targets",
        "metrics",
        "label_map",
        *([] if with_source else ["source"]),
    }
    data = config.data.model_dump(exclude=of_this_data)
    made = {name: spec.extraction for name, spec in start.inputs.items() if spec.extraction}
    data["extractors"] = {
        n if e.source != n else f"{e.kind}/{n}": e.choice for n, e in made.items()
    }
    if fusion not in (None, config.model.fusion["name"]):
        learned = {
            key: own
            for key, own in encoders.items()
            if list(start.encoder_of[key.partition("/")[2]].parameters())
        }
        return {"model": {"default_encoders": learned}, "data": data}
    adapter = config.model.adapter.model_dump(exclude={"anchor"})
    parts = config.model.model_dump(include={"fusion", "context", "turns"})
    return {
        "model": {"default_encoders": encoders, "adapter": adapter, **parts},
        "data": data,
        "train": config.train.model_dump(
            exclude={"init", "freeze", "monitor", "device", "precision", "log"}
        ),
    }


def as_before(
    start: Model, whole: Dataset, config: DataConfig, model: ModelConfig
) -> tuple[DataConfig, ModelConfig]:
    """With its modalities, targets and heads, where the data has them and the user is silent."""
    saved, found = start.config, dict[str, Any]()
    if not config.modalities and set(start.inputs) <= {*whole.modalities, *whole.metadata}:
        found["modalities"] = list(start.inputs)
        anchor = str(saved.model.adapter.anchor)
        # Choosing it anew would fetch the pretrained network that the saved model already holds.
        same = start.encoder_of[anchor].assets() and "name" not in model.encoders.get(anchor, {})
        if same and not model.adapter.anchor and model.fusion["name"] == saved.model.fusion["name"]:
            adapter = model.adapter.model_copy(update={"anchor": anchor})
            model = model.model_copy(update={"adapter": adapter})
    names = start.target.names
    if tuple(config.targets or names) == names and set(names) <= whole.columns.keys():
        found["targets"] = list(names)
        labels = whole.labels_for(start.target)
        if not (model.head or model.heads) and start.target.could_learn(labels):
            model = model.model_copy(update={"head": saved.model.head, "heads": saved.model.heads})
            found["metrics"] = config.metrics or saved.data.metrics
    return config.model_copy(update=found), model


def _shared_inputs(start: Model, inputs: Mapping[str, Input]) -> list[str]:
    """The modalities that have the same features for both."""
    return [
        name
        for name, spec in inputs.items()
        if (old := start.inputs.get(name)) == spec
        and old is not None
        and len({own.extraction.weights for own in (old, spec) if own.extraction}) < 2
        and (old.columns == spec.columns or not (old.columns and spec.columns))
    ]


def earlier_rows(start: Model, dataset: Dataset) -> Seen | None:
    """What it has seen, in the modalities that this data shares with it."""
    shared = _shared_inputs(start, {n: Input.of(m) for n, m in dataset.modalities.items()})
    return start.seen.of_modalities(shared) if isinstance(start.seen, Seen) and shared else None


def unseen_split(start: Model, dataset: Dataset, split: Array) -> Array:
    """The split, with no row held out that the starting weights were fitted or selected on."""
    if not (seen := earlier_rows(start, dataset)):
        return split
    codes, names = seen.recognise(dataset), np.array([*SPLITS, "", ""], dtype=object)
    moved = ((codes == TRAIN) & np.isin(split, SPLITS[1:])) | ((codes == VALID) & (split == "test"))
    if moved.any():
        warn(
            f"{moved.sum():,} held-out row(s) were used in training the starting model, and go "
            f"back to that split ({listing(dataset.ids[moved], 3)})."
        )
    # Rows that were held out before stay so, if the split is drawn anew.
    drawn = (dataset.split is None) & (codes <= TEST)
    return np.where(moved | drawn, names[codes], split)


def _same_target(old: Target, new: Target) -> bool:
    """Whether a head's outputs mean the same for both."""
    parts = [getattr(target, "parts", [target]) for target in (old, new)]
    described = [
        [(p.task, p.names[1:] and p.names, p.classes, p.offsets) for p in own] for own in parts
    ]
    return described[0] == described[1]


def reusable_places(
    start: Model, config: ModelConfig, inputs: Mapping[str, Input], target: Target
) -> list[str]:
    """The parts that are the same component for the same purpose, as in `Model.named_parts`."""
    old = start.config.model
    places = [
        f"encoders.{name}"
        for name in _shared_inputs(start, inputs)
        if old.encoders[name]["name"] == config.encoders[name]["name"]
        and old.encoders[name].get("model") == config.encoders[name].get("model")
    ]
    if old.fusion["name"] == config.fusion["name"] and list(start.inputs) == list(inputs):
        places.append("fusion")
        heads = [[choice["name"] for choice in own.head_choices] for own in (old, config)]
        places += ["head"] * (heads[0] == heads[1] and _same_target(start.target, target))
    return places


def take_weights(start: Model, model: Model, places: list[str]) -> list[str]:
    """Copy those of `places` whose shapes agree, and say which parts are new."""

    def shapes(part: Part) -> dict[str, Any]:
        return {key: value.shape for key, value in part.state_dict().items()}

    taken = [p for p in places if shapes(start.named_parts[p]) == shapes(model.named_parts[p])]
    taken = [place for place in taken if place != "head" or "fusion" in taken]
    if not any(shapes(model.named_parts[place]) for place in taken):
        raise ZooError(
            f"No part of {model.config.train.init} fits this model and data, so there is nothing "
            "to start from. Use the same components, sizes and features."
        )
    for place in taken:
        model.named_parts[place].load_state_dict(start.named_parts[place].state_dict())
    for name, normaliser in model.normaliser_of.items():
        if f"encoders.{name}" in taken:
            normaliser.load_state_dict(start.normaliser_of[name].state_dict())
    if new := [p for p, part in model.named_parts.items() if p not in taken and shapes(part)]:
        warn(f"These parts differ from the starting model's, and begin anew: {listing(new)}.")
        if frozen := [place for place in new if place in model.frozen]:
            raise ZooError(
                f"{listing(frozen)} would be frozen with new weights. Leave it out of --freeze."
            )
    return taken


def frozen_places(asked: list[str] | None, model: ModelConfig) -> list[str] | None:
    """`encoders`, a modality, `fusion`, `context` or `head` → names as in `Model.named_parts`"""
    encoders = {name: [f"encoders.{name}"] for name in model.encoders}
    known = encoders | {own[0]: own for own in encoders.values()}
    known |= {"context": ["context"]} if model.context else {}
    known |= {
        "encoders": [own[0] for own in encoders.values()],
        "fusion": ["fusion"],
        "head": ["head"],
    }
    for name in asked or ():
        if name not in known:
            raise unknown("part to freeze:", name, known)
    return list(dict.fromkeys(place for name in asked for place in known[name])) if asked else None
