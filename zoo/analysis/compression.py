"""`zoo.compress`: replace a trained fusion by a smaller one. That fusion's plugin knows how."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from zoo.config import TrainConfig
from zoo.data.sources import DataSource
from zoo.errors import ZooError, listing, warn
from zoo.interfaces import Compressed, Fusion
from zoo.io.arrays import Array
from zoo.io.files import PathLike, claim
from zoo.model import checkpoint
from zoo.model.assembly import assemble
from zoo.model.batching import Batcher
from zoo.model.budget import Budget
from zoo.model.checkpoint import saved_state
from zoo.model.composed import Model
from zoo.model.evaluation import labelled_splits, open_model
from zoo.model.inference import fusion_inputs, infer, score_outputs
from zoo.model.parts import fill_choice
from zoo.options import validate
from zoo.training.folder import files_read
from zoo.training.loop import Trainer
from zoo.training.turns import finish

CURVE = (0.05, 0.1, 0.2, 0.3, 0.4)
FIT_SAMPLES = 8192

Labelled = tuple[Array, Array]


@dataclass(frozen=True)
class Compression:
    """`results` describes the `original`, the `compressed` model, and a `curve` of alternatives."""

    model: Model
    results: dict[str, Any]


def _compressor(model: Model) -> str:
    catalog, fusions = model.catalog, {}
    for name in catalog.names("fusion"):
        try:
            fusion = catalog.load("fusion", name)
        except ZooError as error:
            warn(f"The fusion {name!r} is passed over. {error}")
        else:
            if isinstance(fusion, type) and issubclass(fusion, Fusion):
                fusions[name] = fusion
    for name, fusion in fusions.items():
        if type(model.fusion) in fusion.compresses:
            return name
    sources = [
        name
        for name, f in fusions.items()
        if any(f in other.compresses for other in fusions.values())
    ]
    raise ZooError(
        f"No installed fusion can compress {model.config.model.fusion['name']!r}. "
        f"These can be compressed: {listing(sources)}."
    )


def _rebuild(model: Model, name: str, compressed: Compressed, train: TrainConfig) -> Model:
    choice = fill_choice("fusion", {"name": name, **compressed.options}, "fusion", model.catalog)
    parts = model.config.model.model_copy(update={"fusion": choice})
    config = model.config.model_copy(update={"model": parts, "train": train})
    assets = {place: own for place, part in model.named_parts.items() if (own := part.assets())}
    new = assemble(
        config, model.schema, model.head.target, model.catalog, Budget.for_training(), assets
    )
    kept = {k: v for k, v in saved_state(model).items() if not k.startswith("fusion.")}
    new.load_state_dict(kept | {f"fusion.{key}": value for key, value in compressed.state.items()})
    new.seen = model.seen
    return new.to(model.device).eval()


def _measure(model: Model, batcher: Batcher, splits: Mapping[str, Labelled]) -> dict[str, Any]:
    facts: dict[str, Any] = {
        "fusion_parameters": sum(t.numel() for t in model.fusion.state_dict().values())
    }
    rates = []
    for split, (rows, labels) in splits.items():
        for _ in range(3):
            started = time.perf_counter()
            outputs = infer(model, batcher, rows)
            rates.append(len(rows) / (time.perf_counter() - started))
        facts[split] = score_outputs(model.head, outputs, labels)
    return facts | {"inference_rate": float(np.median(rates)) if rates else None}


def _fine_tune(model: Model, batcher: Batcher, train: Labelled, valid: Labelled) -> bool:
    """Keeps the weights as they were unless validation improves. Returns whether it did."""
    before = {key: value.clone() for key, value in model.state_dict().items()}
    scores = score_outputs(model.head, infer(model, batcher, valid[0]), valid[1])
    target, trainer = model.head.target, Trainer(model, batcher, train, valid)
    finish(trainer.run())
    improved = trainer.rank(trainer.best["valid"]) < trainer.rank(scores)
    if improved:
        trainer.load_best()
    else:
        model.load_state_dict(before)
        model.head.target = target
    model.eval()
    return improved


@torch.inference_mode(False)
def compress(
    saved: PathLike | Model,
    data: DataSource,
    *,
    error: float | None = None,
    ranks: int | Mapping[str, int] | None = None,
    epochs: int = 0,
    curve: Sequence[float] = CURVE,
    output: PathLike | None = None,
    force: bool = False,
    device: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Compression:
    """Compress to an `error` rate or to `ranks`, fitted on the training rows of `data`, and then
    fine-tune for `epochs`. The error rates in `curve` are scored too, on validation only."""
    if (error is None) == (ranks is None) or not 0 <= (error or 0) < 1 or epochs < 0:
        raise ZooError("Give either --error, from 0 up to 1, or --ranks; and no negative --epochs.")
    path = claim(output, force, files_read(saved, data, overrides)) if output else None
    if path and path.suffix != ".safetensors":
        raise ZooError(f"The compressed model is a checkpoint, so {path} must end in .safetensors.")
    model = open_model(saved, device)
    name = _compressor(model)
    dataset, splits = labelled_splits(model, data, overrides)
    if missing := [
        split for split in ("train", "valid")[: 1 + bool(epochs)] if split not in splits
    ]:
        raise ZooError(f"The data has no labelled {listing(missing)} rows. Give the training data.")
    train, batcher = splits.pop("train"), model.batcher(dataset, precompute=True)
    sample = np.random.default_rng(0).permutation(train[0])[:FIT_SAMPLES]
    with model.evaluating():
        batches = [streams for _, streams in fusion_inputs(model, batcher, sample)]
    settings = model.config.train
    tuning = (
        validate(TrainConfig, settings.model_dump() | {"epochs": epochs, "lr": settings.lr / 2})
        if epochs
        else settings
    )

    def shrink(
        error: float | None, ranks: int | Mapping[str, int] | None = None
    ) -> tuple[Model, dict[str, Any]]:
        with model.evaluating():
            compressed = model.catalog.load("fusion", name).compress(
                model.fusion, batches, error, ranks
            )
        return _rebuild(model, name, compressed, tuning), dict(compressed.facts)

    small, facts = shrink(error, ranks)
    facts["fine_tuned"] = bool(epochs) and _fine_tune(small, batcher, train, splits["valid"])
    valid = {split: splits[split] for split in splits.keys() & {"valid"}}
    results = {
        "metric": settings.monitor,
        "original": _measure(model, batcher, splits),
        "compressed": facts | _measure(small, batcher, splits),
        "curve": [own | _measure(other, batcher, valid) for other, own in map(shrink, curve)],
    }
    if path:
        checkpoint.save(small, path, force=force)
    return Compression(small, results)
