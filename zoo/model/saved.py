"""`zoo.load` and `zoo.save`: a checkpoint holds one model, or a whole ensemble."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter

from zoo.data.seen import read_seen
from zoo.errors import ZooError
from zoo.io import container
from zoo.io.files import PathLike, claim, data_paths
from zoo.model import checkpoint
from zoo.model.checkpoint import KIND, MEMBERS
from zoo.model.composed import Model
from zoo.model.ensemble import MAX_MEMBERS, Ensemble
from zoo.model.sharpening import Sharpening
from zoo.model.targets import saved_target
from zoo.model.weights import as_arrays
from zoo.plugins.catalog import Catalog, default_catalog


def _write_ensemble(ensemble: Ensemble, path: Path) -> None:
    """A tensor that several members have, as a frozen network's, is stored once."""
    seen = ensemble.seen.arrays() if ensemble.seen else {}
    stored = {name: torch.tensor(array) for name, array in seen.items()}
    places: dict[object, str] = {}
    members = []
    for member, weight, sharpening in zip(
        ensemble.members, ensemble.weights.tolist(), ensemble.sharpenings, strict=True
    ):
        tensors, facts = checkpoint.contents(member)
        names, repeats = {}, Counter[object]()
        for name, tensor in tensors.items():
            content = (tensor.dtype, tensor.shape, checkpoint.checksum({name: tensor}))
            repeats[content] += 1  # so that no member unfolds to more than the file holds
            names[name] = places.setdefault((content, repeats[content]), f"shared.{len(places)}")
            stored[names[name]] = tensor
        members.append(
            facts | {"weight": weight, "sharpening": asdict(sharpening), "tensors": names}
        )
    checkpoint.write(path, stored, {MEMBERS: members, "target": ensemble.target.facts()})


def _read_ensemble(path: Path, facts: dict[str, Any], catalog: Catalog) -> Ensemble:
    with container.reading(path, KIND):
        if len(facts[MEMBERS]) > MAX_MEMBERS:
            raise ValueError(f"it has more than {MAX_MEMBERS} members")
        stored, members = checkpoint.checked_tensors(path, facts), []
        for own in facts[MEMBERS]:
            if MEMBERS in own or len(set(own["tensors"].values())) < len(own["tensors"]):
                raise ValueError("a member is not a plain model")
            tensors = {name: stored[place] for name, place in own["tensors"].items()}
            own |= {"format_version": facts["format_version"]}
            members.append(checkpoint.restore(path, own, tensors, catalog))
        weights = [own["weight"] for own in facts[MEMBERS]]
        sharpenings = TypeAdapter(list[Sharpening]).validate_python(
            [own["sharpening"] for own in facts[MEMBERS]]
        )
        try:
            ensemble = Ensemble(
                members, weights, saved_target(facts["target"], catalog), sharpenings
            )
        except ZooError as error:
            raise ValueError(error) from error
        seen = as_arrays({name: t for name, t in stored.items() if name.startswith("seen.")})
        ensemble.seen = read_seen(seen, {n: s.width for n, s in ensemble.schema.inputs.items()})
    ensemble.origin = path.absolute()
    return ensemble


def save(model: Model | Ensemble, path: PathLike, *, force: bool = False) -> None:
    """Write a model as a `.safetensors` checkpoint, or only its filled config as `.yaml`."""
    if isinstance(model, Model):
        checkpoint.save(model, path, force=force)
        return
    path = claim(path, force, data_paths(model.config.data.model_dump()))
    if path.suffix.lower() != ".safetensors":
        raise ZooError(f"An ensemble is saved whole, so {path} must end in .safetensors.")
    _write_ensemble(model, path)


def load(saved: PathLike, *, catalog: Catalog | None = None) -> Model | Ensemble:
    """Open a checkpoint, a folder with one or `hf://owner/name`, on the CPU and in evaluation
    mode."""
    path = checkpoint.locate(saved)
    if MEMBERS in (facts := container.read_facts(path, KIND)):
        return _read_ensemble(path, facts, catalog or default_catalog())
    return checkpoint.load(path, catalog=catalog)
