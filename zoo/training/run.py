"""`zoo.train`: from a config to a finished run folder."""

import logging
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

import torch

from zoo.config import FORMAT_1_SETTINGS, Choice
from zoo.config.layering import ModelSource
from zoo.data.loading import DataSource, OpenSources
from zoo.data.schema import FORMAT_1, DataSchema
from zoo.errors import ZooError, warn
from zoo.io.files import PathLike, data_paths, write_json, write_text
from zoo.metrics import Scores
from zoo.model import checkpoint
from zoo.model.composed import Model
from zoo.model.composition import as_overrides, build
from zoo.model.evaluation import score_outputs
from zoo.model.experiment import Experiment, prepare
from zoo.plugins.catalog import Catalog, default_catalog
from zoo.tasks.predictions import Predictions, named, to_csv
from zoo.tasks.target import class_names
from zoo.training import folder as files
from zoo.training.folder import RunFolder
from zoo.training.loop import Record, Trainer
from zoo.training.turns import Job, finish
from zoo.training.world import ALONE, World, joined_world

log = logging.getLogger("zoo")


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run. `metrics` holds the `valid` and `test` scores of the selected `model`."""

    folder: Path
    model: Model
    metrics: dict[str, Scores]
    history: list[Record]
    provenance: dict[str, Any]


# Training needs gradients, even if the caller has switched them off.
@torch.inference_mode(False)
def make_trainer(experiment: Experiment, world: World = ALONE) -> Trainer:
    model = build(experiment).to(world.device(experiment.config.train.device))
    train, valid = ((experiment.rows[s], experiment.labels(s)) for s in ("train", "valid"))
    return Trainer(model, model.batcher(experiment.dataset, precompute=True), train, valid, world)


def _provenance(experiment: Experiment, model: Model) -> dict[str, Any]:
    device = model.device
    return {
        "versions": {"python": platform.python_version()}
        | {package: version(package) for package in ("fusion-zoo", "torch", "numpy")},
        "plugins": checkpoint.providers(model),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "threads": torch.get_num_threads(),
        "seed": experiment.config.train.seed,
        "layout": experiment.dataset.layout,
        "data_hash": experiment.data_hash,
        "samples": {split: len(rows) for split, rows in experiment.rows.items()},
        "non_finite": {name: m.non_finite for name, m in experiment.dataset.modalities.items()},
    }


def _conclude(experiment: Experiment, trainer: Trainer, folder: RunFolder) -> None:
    """Save the best checkpoint, and score the test split with it, once."""
    model, dataset, target = trainer.model.eval(), experiment.dataset, trainer.model.head.target
    checkpoint.save(model, folder.path / checkpoint.FILE_NAME, force=True)
    split = "test" if len(experiment.rows["test"]) else "valid"
    rows, labels = experiment.rows[split], experiment.labels(split)
    started = time.perf_counter()
    outputs = model.outputs(trainer.batcher, rows, trainer.inference_batch)
    epoch_seconds = statistics.median(record["seconds"] for record in trainer.history)
    cost = {
        "parameters": model.summary()["parameters"],
        "inference_rate": len(rows) / (time.perf_counter() - started),
        "training_rate": len(trainer.rows) / epoch_seconds,
        "training_seconds": sum(record["seconds"] for record in trainer.history),
        "processes": trainer.world.size,
        "graphs": trainer.graphs.refusal or len(trainer.graphs.captured),
    }
    metrics = {"valid": trainer.best["valid"], "test": {}}
    if split == "test":
        metrics["test"] = score_outputs(model.head, outputs, labels)
    else:
        warn("The data has no labelled test rows, so there is no test score.")
    scores = model.head.predict(outputs).detach().cpu().numpy()
    columns = Predictions(dataset.ids[rows], target.decode(scores), target).columns()
    if target.task == "classification":
        columns["label"] = class_names(dataset.labels_for(target, rows))
    else:
        columns |= named(
            "label",
            target,
            labels.astype(int) if target.task == "multilabel" else target.decode(labels),
        )
    write_text(folder.path / files.PREDICTIONS, to_csv(columns | {"split": experiment.split[rows]}))
    write_text(folder.path / files.SPLIT, to_csv({"id": dataset.ids, "split": experiment.split}))
    write_json(folder.path / files.HISTORY, trainer.history)
    selection = {
        "split": "valid",
        "metric": trainer.settings.monitor,
        "epoch": trainer.best["epoch"],
        "correction": target.correction,
    }
    folder.finish(model, metrics, {"selection": selection, "cost": cost})


def train(
    model: ModelSource | Model = None,
    *,
    fusion: str | Choice | None = None,
    head: str | Choice | None = None,
    encoders: Mapping[str, str | Choice] | None = None,
    data: DataSource | None = None,
    seed: int | None = None,
    epochs: int | None = None,
    device: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    resume: bool = False,
    force: bool = False,
    on_epoch: Callable[[Trainer], None] | None = None,
    catalog: Catalog | None = None,
) -> Run:
    """Train from fresh weights, and write a run folder: `output`, or a new one under `runs`.

    The first arguments are those of `compose`; a composed model stands for its config.
    `resume` continues the folder's run, and `force` replaces it once the new run is finished.
    """
    if resume and force:
        raise ZooError("--resume continues a run and --force replaces it. Pass only one.")
    catalog = catalog or (model.catalog if isinstance(model, Model) else default_catalog())
    folder = RunFolder(Path(output).expanduser()) if output else None
    sources = OpenSources()
    if folder:
        folder.check_free(resume, force)
        if resume and folder.latest.started:
            model = folder.latest.path / files.CONFIG if model is None else model
            if folder.latest.version == 1:
                overrides = FORMAT_1_SETTINGS | dict(overrides or {})
                sources = OpenSources(DataSchema({}, readings=FORMAT_1))
    overrides = as_overrides(
        overrides,
        fusion=fusion,
        head=head,
        encoders=encoders,
        seed=seed,
        epochs=epochs,
        device=device,
    )
    experiment = prepare(
        model.config if isinstance(model, Model) else model, data, overrides, catalog, sources
    )
    if folder:
        folder.check_free(resume, force, data_paths(experiment.config.data.model_dump()))
    with joined_world() as world:
        trainer = make_trainer(experiment, world)
        if not folder:
            config = trainer.model.config
            chosen = RunFolder.automatic(config, resume, catalog) if world.leads else None
            folder = cast(RunFolder, world.agree(chosen))
        try:
            return finish(execute(experiment, trainer, folder, resume, force, on_epoch))
        except KeyboardInterrupt:
            log.warning("Interrupted. Continue with `zoo train --resume -o %s`.", folder.path)
            raise
        finally:
            trainer.leave_world()


@torch.inference_mode(False)
def execute(
    experiment: Experiment,
    trainer: Trainer,
    folder: RunFolder,
    resume: bool,
    force: bool = False,
    on_epoch: Callable[[Trainer], None] | None = None,
) -> Job[Run]:
    """Carry a run through to its finished folder. Of several processes, only the leader writes."""
    world, model, state, run = trainer.world, trainer.model, None, folder
    with folder.locked() if world.leads else nullcontext():
        if world.leads:
            folder.check_free(resume, force)
            if resume and folder.latest.started:
                run = folder.resumable(model.config, experiment.data_hash, model.catalog)
                state = run.load_state()
            else:
                run = folder.begin(model.config, _provenance(experiment, model))
        if world.agree(run.finished):
            warn(f"{folder.path} is already finished.")
            saved = checkpoint.load(run.path, catalog=model.catalog) if world.leads else model
            weights, model.head.target = world.agree((saved.state_dict(), saved.head.target))
            model.load_state_dict(weights)
        else:
            if state := world.agree(state):
                state.restore(trainer)
            del state
            while not trainer.finished:
                yield from trainer.epoch()
                if world.leads:
                    run.save_state(trainer)
                if on_epoch:
                    on_epoch(trainer)
            trainer.load_best()
            if world.leads:
                _conclude(experiment, trainer, run)
        names = (files.METRICS, files.HISTORY, files.PROVENANCE) if world.leads else ()
        return Run(folder.path, model.eval(), *world.agree([run.read(name) for name in names]))
