"""One config from its layers: a registry entry, then a file, then flags, then `--set` keys."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

from zoo.config import FORMAT_1_SETTINGS, Config, DataConfig, ModelConfig, TrainConfig, as_chosen
from zoo.errors import ZooError, unknown, warn
from zoo.io.files import PathLike
from zoo.io.yamlio import MAX_DEPTH, read_yaml
from zoo.options import Schema, options_schema, validate
from zoo.plugins.catalog import Catalog

Layer = dict[str, Any]
ModelSource = PathLike | Mapping[str, Any] | Config | type | None

_SINGLE = {"fusion": "fusion", "context": "encoder", "head": "head"}
_BY_NAME = {"encoders": "encoder", "default_encoders": "encoder", "heads": "head"}
_SECTIONS: dict[str, type[Schema]] = {
    "model": ModelConfig,
    "data": DataConfig,
    "train": TrainConfig,
}
_FORMAT_1_TRAIN = {
    *("epochs", "batch_size", "lr", "seed", "optimizer", "weight_decay", "schedule", "warmup"),
    *("clip", "accumulate", "average", "patience", "monitor", "group_by_length"),
    *("drop_modalities", "graphs", "device"),
}


def as_choice(value: Any) -> Any:
    if isinstance(value, Mapping):
        return _plain_keys(value, ["name"])
    return {"name": value} if isinstance(value, str) else {} if value is None else value


def merge(base: Any, over: Any) -> Any:
    """Overlay mappings key by key. Naming another component discards the old one's options."""
    if not (isinstance(base, Mapping) and isinstance(over, Mapping)):
        return over
    if isinstance(over.get("name"), str) and base.get("name", over["name"]) != over["name"]:
        return over
    return {**base, **{key: merge(base.get(key), value) for key, value in over.items()}}


def _plain_keys(mapping: Mapping[str, Any], known: Iterable[str]) -> Layer:
    """With keys such as `Batch-Size` as they are known."""
    spelt = {key: str(key).strip().lower().replace("-", "_").replace(" ", "_") for key in mapping}
    known = set(known) - mapping.keys()
    return {spelt[key] if spelt[key] in known else key: value for key, value in mapping.items()}


def expand(layer: Mapping[str, Any]) -> Layer:
    """Write out the short forms, such as `fusion: lmf` and `data: mosi.pkl`."""
    layer = {k: v for k, v in _plain_keys(layer, _SECTIONS).items() if v is not None}
    for name, section in _SECTIONS.items():
        if isinstance(layer.get(name), Mapping):
            layer[name] = _plain_keys(layer[name], section.model_fields)
    if isinstance(layer.get("data"), str | os.PathLike):
        layer["data"] = {"source": os.fspath(layer["data"])}
    if isinstance(layer.get("data"), Mapping) and isinstance(
        own := layer["data"].get("extractors"), Mapping
    ):
        layer["data"]["extractors"] = {name: as_choice(choice) for name, choice in own.items()}
    for key in ("methods", "log") if isinstance(layer.get("train"), Mapping) else ():
        if layer["train"].get(
            key
        ):  # these add to an earlier layer's, and an empty list clears them
            layer["train"][key] = as_chosen(layer["train"][key])
    if isinstance(layer.get("model"), Mapping):
        if layer["model"].get("context", "") in (None, "none"):  # this undoes an earlier layer's
            layer["model"]["context"] = False
        model = layer["model"] = {k: v for k, v in layer["model"].items() if v is not None}
        for key, value in model.items():
            if key in _SINGLE:
                model[key] = as_choice(value)
            elif key in _BY_NAME and isinstance(value, Mapping):
                model[key] = {name: as_choice(choice) for name, choice in value.items()}
        if isinstance(by_kind := model.get("default_encoders"), dict) and "sequence" in by_kind:
            by_kind.setdefault("signal", by_kind["sequence"])  # or an earlier layer's would win
    return layer


def dotted(key: str, value: Any) -> Layer:
    """`a.b` and 1 → {a: {b: 1}}"""
    steps = key.split(".")
    if not all(steps) or len(steps) > MAX_DEPTH:
        raise ZooError(f"{key!r:.80} is not a config key. Write it as in train.lr=1e-3.")
    for step in reversed(steps):
        value = {step: value}
    return expand(value)


def _from_file(path: Path) -> Layer:
    layer = expand(read_yaml(path))
    data = layer.get("data")
    source = data.get("source") if isinstance(data, dict) else None
    if isinstance(source, str) and (path.parent / source).exists():
        layer["data"]["source"] = str(path.parent / source)
    init = layer["train"].get("init") if isinstance(layer.get("train"), dict) else None
    if isinstance(init, str) and (path.parent / init).exists():
        layer["train"]["init"] = str(path.parent / init)
    if isinstance(layer.get("train"), dict) and layer["train"].keys() == _FORMAT_1_TRAIN:
        warn(f"{path} was saved by zoo 0.1.0, so it runs with that version's defaults.")
        return dict(reduce(merge, [*(dotted(*item) for item in FORMAT_1_SETTINGS.items()), layer]))
    return layer


def _starting_layer(model: ModelSource, catalog: Catalog) -> Layer:
    if model is None:
        return {}
    assert not isinstance(model, type), "`gather` has given a class its name"
    if isinstance(model, Config):
        return model.model_dump()
    if isinstance(model, Mapping):
        return expand(model)
    name, path = os.fspath(model), Path(model).expanduser()
    if name in catalog.names("model"):
        return expand(catalog.entry(name).get("config", {}))
    if name in catalog.names("fusion"):
        return {"model": {"fusion": {"name": name}}}
    if path.suffix == ".safetensors" or path.is_dir():
        raise ZooError(f"{path} is not a config. Give a YAML file, such as a run's config.yaml.")
    if path.exists():
        return _from_file(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        raise ZooError(f"The config file {path} does not exist.")
    note = "".join(f" {failure}" for failure in catalog.failures())
    raise unknown("model", name, sorted(catalog.names("model")), f" Or give a YAML file.{note}")


def _respelt(layer: Layer, catalog: Catalog) -> Layer:
    """With components named in the letter case that they are registered in."""

    def respell(kind: str, choice: Any) -> Any:
        named = isinstance(choice, Mapping) and isinstance(choice.get("name"), str)
        return {**choice, "name": catalog.spelling(kind, choice["name"])} if named else choice

    if not isinstance(layer.get("model"), Mapping):
        return layer
    model = dict(layer["model"])
    for key, value in model.items():
        if key in _SINGLE:
            model[key] = respell(_SINGLE[key], value)
        elif key in _BY_NAME and isinstance(value, Mapping):
            model[key] = {name: respell(_BY_NAME[key], choice) for name, choice in value.items()}
    return layer | {"model": model}


def with_names(value: Any, catalog: Catalog) -> Any:
    """With each class that stands where a name goes adopted, and replaced by its name."""
    if isinstance(value, Mapping):
        return {with_names(k, catalog): with_names(v, catalog) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [with_names(item, catalog) for item in value]
    return catalog.adopt(value) if isinstance(value, type) else value


def entry_name(model: ModelSource, fusion: str, catalog: Catalog) -> str | None:
    """The registry entry that a model starts from: its own name, or else its fusion's."""
    return next((str(name) for name in (model, fusion) if name in catalog.names("model")), None)


@dataclass(frozen=True)
class Layers:
    """A registry `entry`, and what the `user` has written over it."""

    entry: Layer
    user: list[Layer]

    def config(self, advice: Layer | None = None) -> Config:
        """`advice` overrides the registry, and nothing that the user wrote."""
        return validate(Config, reduce(merge, [self.entry, advice or {}, *self.user]))


def _encoder_for(key: str, asked: ModelConfig, catalog: Catalog) -> str | None:
    """The name of the encoder that a kind of input gets, unless an entry names one."""
    choices = [asked.default_encoders.get(key)]
    if stepwise := catalog.default("stepwise_encoders").get(key):
        fusion = asked.fusion.get("name")
        takes_steps = fusion and catalog.load("fusion", fusion).takes != "vectors"
        choices += [stepwise] if takes_steps or asked.adapter.pool != "auto" else []
    choices.append(catalog.default("encoders").get(key))
    return next(filter(None, (as_choice(choice).get("name") for choice in choices)), None)


def _suited(entry: Layer, asked: ModelConfig, catalog: Catalog) -> Layer:
    """An entry's options for any encoder, less those that the encoder in use lacks."""
    usual = dict(entry.get("model", {}).get("default_encoders", {}))
    for key, options in usual.items():
        if "name" not in options and (name := _encoder_for(key, asked, catalog)):
            fields = options_schema(catalog.load("encoder", name)).model_fields.values()
            usual[key] = {f.alias: options[f.alias] for f in fields if f.alias in options}
    return entry | {"model": entry["model"] | {"default_encoders": usual}} if usual else entry


def gather(
    model: ModelSource,
    overrides: Mapping[str, Any],
    catalog: Catalog,
    saved_layer: Callable[[str, str | None], Layer] | None = None,
) -> Layers:
    """Layer dotted `overrides` onto a registry name, a YAML file or a mapping.

    Unless `model` is itself a registry name, the entry named after the fusion lies beneath.
    `saved_layer` gives the settings of any `train.init`, for the fusion that is named, if any.
    """
    model, overrides = with_names(model, catalog), with_names(overrides, catalog)
    if isinstance(model, str) and not Path(model).is_file():
        model = catalog.spelling("model", catalog.spelling("fusion", model))
    layers = [_starting_layer(model, catalog), *(dotted(*item) for item in overrides.items())]
    layers = [_respelt(layer, catalog) for layer in layers]
    asked = validate(Config, reduce(merge, layers))
    fusion, saved = asked.model.fusion.get("name"), []
    if asked.train.init and saved_layer:
        saved.append(saved_layer(asked.train.init, fusion))
        fusion = fusion or saved[0]["model"]["fusion"]["name"]
    if fusion is None:
        model = catalog.default("model")
        warn(f"No model was named, so this uses {model!r}. `zoo list models` shows the others.")
        layers.insert(0, _starting_layer(model, catalog))
    if model in catalog.names("model"):
        entry = layers.pop(0)
    else:
        entry = _starting_layer(entry_name(model, str(fusion), catalog), catalog)
    return Layers(_suited(entry, asked.model, catalog), [*saved, *layers])
