"""One safetensors file with all that prediction needs. Nothing in it is pickled or imported."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import TypeAdapter

from zoo.config import Config, as_in_format_1
from zoo.data.schema import FORMAT_1, DataSchema
from zoo.data.seen import read_seen
from zoo.errors import ZooError, require_extra
from zoo.io import container
from zoo.io.files import PathLike, claim, data_paths, write_text
from zoo.io.yamlio import dump_yaml
from zoo.model.assembly import assemble
from zoo.model.budget import Budget
from zoo.model.composed import Model
from zoo.model.targets import saved_target
from zoo.model.weights import as_arrays, on_host, read_tensors, write_tensors
from zoo.options import validate
from zoo.plugins.catalog import UNPACKAGED, Catalog, default_catalog

KIND = "checkpoint"
FILE_NAME = "model.safetensors"
TRAINED, FROZEN = "trained.safetensors", "frozen.safetensors"
"""What a study's run has in its place, if much of the model is frozen."""
MEMBERS = "members"
"""The fact that only the checkpoint of an ensemble has."""
_EXTRAS = ("seen.", "split.", "assets")

# A constructor may make scratch tensors, but nothing far beyond what the file holds.
_SCRATCH_FACTOR, _SCRATCH_VALUES = 4, 1_000_000


def checksum(tensors: Mapping[str, torch.Tensor]) -> str:
    digest, arrays = sha256(), as_arrays(tensors)
    for name in sorted(arrays):
        digest.update(np.ascontiguousarray(arrays[name]).data)
    return digest.hexdigest()


def saved_state(model: Model) -> dict[str, torch.Tensor]:
    """The weights that fit the model as `assemble` builds it."""
    state = model.state_dict()
    parts = set(model.parts)
    for place, module in model.named_modules():
        if module in parts:
            state = {key: value for key, value in state.items() if not key.startswith(f"{place}.")}
            state |= {f"{place}.{key}": value for key, value in module.saved_state().items()}
    return state


def weights_digest(model: Model) -> str:
    return checksum(on_host(saved_state(model)))


def _stored(path: Path, facts: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    if not facts.get("frozen_apart"):
        return read_tensors(path)
    if not (beside := path.with_name(FROZEN)).is_file():
        raise ZooError(
            f"{path} is part of a model, and needs its run's {FROZEN} beside it. Copy that too, "
            f"or write one whole file with `zoo export RUN_FOLDER -o {FILE_NAME}`."
        )
    with container.reading(beside, KIND):
        frozen = read_tensors(beside)
    return read_tensors(path) | frozen


def saved_digest(path: Path) -> str:
    """The `weights_digest` of the model in a file."""
    tensors = _stored(path, container.read_facts(path, KIND))
    return checksum({k: v for k, v in tensors.items() if not k.startswith(_EXTRAS)})


def providers(model: Model) -> list[dict[str, str]]:
    """The package behind each of a model's components."""
    extractors = [key for key in model.config.components if key[0] == "extractor"]
    plugins = {
        key: model.catalog.provider(*key) for key in model.config.model.components + extractors
    }
    return [
        {"kind": kind, "name": name, "package": plugin.package, "version": plugin.version}
        for (kind, name), plugin in plugins.items()
    ]


def config_text(config: Config) -> str:
    return dump_yaml(config.model_dump(mode="json", exclude={"model": {"default_encoders"}}))


def contents(model: Model) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    """The tensors and the facts that `restore` needs, without the rows that it has seen."""
    tensors = on_host(saved_state(model))
    if assets := {place: a for place, part in model.named_parts.items() if (a := part.assets())}:
        tensors["assets"] = torch.tensor(np.frombuffer(json.dumps(assets).encode(), np.uint8))
    config = model.config.model_dump(mode="json")
    # A shipped file tells no folder names, nor where it was tracked.
    for section, key in (("data", "source"), ("train", "init")):
        config[section][key] = config[section][key] and Path(config[section][key]).name
    config["train"]["log"] = {}
    return tensors, {
        "config": config,
        "modalities": {name: asdict(spec) for name, spec in model.inputs.items()},
        "aligned": model.schema.aligned,
        "readings": model.schema.readings,
        "target": model.target.facts(),
        "plugins": providers(model),
    }


def contents_with_seen(model: Model) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    (tensors, facts), seen = contents(model), model.seen.arrays() if model.seen else {}
    return tensors | {name: torch.tensor(array) for name, array in seen.items()}, facts


def write(path: Path, tensors: dict[str, torch.Tensor], facts: Mapping[str, Any]) -> None:
    write_tensors(path, KIND, tensors, {**facts, "sha256": checksum(tensors)})


def save(model: Model, path: PathLike, *, force: bool = False) -> None:
    """Write a model as a `.safetensors` checkpoint, or only its filled config as `.yaml`."""
    path = claim(path, force, data_paths(model.config.data.model_dump()))
    if path.suffix.lower() in (".yaml", ".yml"):
        write_text(path, config_text(model.config))
        return
    if path.suffix.lower() != ".safetensors":
        raise ZooError(f"Cannot tell what to write to {path}. End it in .safetensors or .yaml.")
    write(path, *contents_with_seen(model))


def _download(address: str) -> Path:
    found = re.fullmatch(r"hf://([\w.-]+/[\w.-]+)(?:@([\w.-]+))?(?:/(.+))?/?", address)
    if not found:
        raise ZooError(
            f"Write {address!r} as hf://owner/name, with any @revision or /file after it."
        )
    hub = require_extra("huggingface_hub", "text", "Loading from Hugging Face")
    try:
        return Path(hub.hf_hub_download(found[1], found[3] or FILE_NAME, revision=found[2]))
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise ZooError(f"Cannot fetch {found[3] or FILE_NAME} from {found[1]}: {reason}") from error


def file_in(folder: Path) -> Path:
    whole, part = folder / FILE_NAME, folder / TRAINED
    return part if part.exists() and not whole.exists() else whole


def locate(saved: PathLike) -> Path:
    if str(saved).startswith("hf://"):
        return _download(str(saved))
    path = Path(saved).expanduser()
    if not path.exists():
        raise ZooError(f"{path} does not exist. Give a .safetensors file or a run folder.")
    if path.is_dir():
        container.run_version(path)
    if path.is_dir() and not file_in(path).exists():
        raise ZooError(
            f"{path} holds no {FILE_NAME}. If it is an interrupted run, finish it with "
            f"`zoo train --resume -o {path}`. If it is an interrupted `zoo auto`, repeat that."
        )
    return file_in(path) if path.is_dir() else path


def _require_plugins(path: Path, plugins: list[dict[str, Any]], catalog: Catalog) -> None:
    for used in plugins:
        if used["name"] not in catalog.names(used["kind"]) and used["kind"] != "extractor":
            remedy = (
                f"the package {used['package']} {used['version']}. Install that package."
                if used["version"] != UNPACKAGED
                else f"{used['package']}. Give its file with --plugin, or call zoo.add_plugin."
            )
            failures = " ".join(catalog.failures())
            raise ZooError(
                f"{path} needs the {used['kind']} {used['name']!r}, from {remedy} {failures}"
            )


def checked_tensors(path: Path, facts: Mapping[str, Any]) -> dict[str, torch.Tensor]:
    tensors = _stored(path, facts)
    if checksum(tensors) != facts["sha256"]:
        raise ValueError("the weights do not match their checksum")
    return tensors


def restore(
    path: Path, facts: Mapping[str, Any], tensors: dict[str, torch.Tensor], catalog: Catalog
) -> Model:
    """The model that a file's content describes. Call it within `container.reading`."""
    _require_plugins(path, facts["plugins"], catalog)
    stored = sum(tensor.numel() for tensor in tensors.values())
    extras = [name for name in tensors if name.startswith(_EXTRAS)]
    arrays = as_arrays({name: tensors.pop(name) for name in extras})
    budget = Budget(
        _SCRATCH_FACTOR * stored + _SCRATCH_VALUES,
        lambda _: f"the config in {path} asks for far more than the {stored:,} values it holds",
    )
    first = facts["format_version"] == 1
    schema = TypeAdapter(DataSchema).validate_python(
        {
            "inputs": facts["modalities"],
            "aligned": facts["aligned"],
            "readings": FORMAT_1 if first else facts["readings"],
        }
    )
    target = saved_target(facts["target"], catalog)
    assets = json.loads(arrays.pop("assets").tobytes()) if "assets" in arrays else {}
    config = validate(Config, facts["config"])
    try:
        model = assemble(
            as_in_format_1(config) if first else config, schema, target, catalog, budget, assets
        )
        model.seen = read_seen(arrays, {name: s.width for name, s in schema.inputs.items()})
        model.load_state_dict(tensors)
    except (RuntimeError, MemoryError) as error:
        raise ZooError(
            f"The weights in {path} do not fit its config. It is damaged, or a plugin has "
            f"changed since it was saved. {' '.join(str(error).split())[:400]}"
        ) from error
    return model.eval()


def not_one_model(what: object) -> ZooError:
    return ZooError(
        f"{what} is an ensemble, and this needs a single model. The report of `zoo auto` names "
        "each member's run folder: give one of those."
    )


def load(saved: PathLike, *, catalog: Catalog | None = None) -> Model:
    """As `zoo.load`, for what needs a single model."""
    path, catalog = locate(saved), catalog or default_catalog()
    if MEMBERS in (facts := container.read_facts(path, KIND)):
        raise not_one_model(path)
    with container.reading(path, KIND):
        model = restore(path, facts, checked_tensors(path, facts), catalog)
    model.origin = path.absolute()
    return model
