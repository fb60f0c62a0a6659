"""`zoo.train`: from a config to a finished run folder."""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from zoo.config import FORMAT_1_SETTINGS, Given
from zoo.config.layering import ModelSource
from zoo.data.loading import OpenSources
from zoo.data.schema import FORMAT_1, DataSchema
from zoo.data.sources import DataSource
from zoo.errors import ZooError, warn
from zoo.interfaces import RunInfo
from zoo.io.files import PathLike, data_paths
from zoo.metrics import Scores
from zoo.model import checkpoint
from zoo.model.composed import Model
from zoo.model.composition import as_overrides, build
from zoo.model.ensemble import Ensemble
from zoo.model.experiment import Experiment, prepare
from zoo.model.feeding import make_batcher
from zoo.model.fine_tuning import as_address
from zoo.plugins.catalog import Catalog, default_catalog
from zoo.training import folder as files
from zoo.training.fitting import Fitter, check_settings, fitted_fusion
from zoo.training.folder import RunFolder
from zoo.training.loop import Record, Trainer
from zoo.training.methods import build_methods
from zoo.training.pace import with_forecast
from zoo.training.precision import settle_precision
from zoo.training.results import NO_TEST_SCORE, conclude, provenance
from zoo.training.saving import MANY_WEIGHTS, Saver
from zoo.training.state import State
from zoo.training.tracking import Tracking
from zoo.training.turns import Job, finish
from zoo.training.world import ALONE, World, joined_world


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
    if in_one_go := fitted_fusion(experiment.config, experiment.catalog):
        check_settings(experiment)
    model = build(experiment).to(world.device(experiment.config.train.device))
    settle_precision(model, experiment.config.train.precision)
    train, valid = ((experiment.rows[s], experiment.labels(s)) for s in ("train", "valid"))
    batcher = make_batcher(model, experiment.dataset, precompute=True, turns=experiment.turns)
    batcher = model.with_turns(batcher, experiment.turns)
    if in_one_go:
        return Fitter(model, batcher, train, valid, world)
    methods = build_methods(model, experiment.dataset, *train)
    return Trainer(model, batcher, train, valid, world, methods)


def train(
    model: ModelSource | Model = None,
    *,
    fusion: Given | None = None,
    head: Given | None = None,
    encoders: Mapping[str, Given] | None = None,
    data: DataSource | None = None,
    seed: int | None = None,
    epochs: int | None = None,
    init: PathLike | Model | None = None,
    freeze: str | Sequence[str] | None = None,
    methods: Sequence[Given] | None = None,
    log: Sequence[Given] | None = None,
    device: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    resume: bool = False,
    force: bool = False,
    on_epoch: Callable[[Trainer], None] | None = None,
    catalog: Catalog | None = None,
) -> Run:
    """Train a model, and write a run folder: `output`, or a new one under `runs`.

    The first arguments are those of `compose`. A model from `load` or from a run goes on from its
    weights, as with `init`; one that is only composed stands for its config. `resume` continues
    the folder's run, and `force` replaces it once the new run is finished.
    """
    if resume and force:
        raise ZooError("--resume continues a run and --force replaces it. Pass only one.")
    for ensemble in (m for m in (model, init) if isinstance(m, Ensemble)):
        raise checkpoint.not_one_model(ensemble.origin or "The model")
    given = next((m for m in (model, init) if isinstance(m, Model)), None)
    catalog = catalog or (given.catalog if given else default_catalog())
    if isinstance(model, Model):
        model, init = (None, model) if model.origin else (model.config, init)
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
        init=as_address(init) if init else None,
        freeze=freeze,
        methods=methods,
        log=log,
        device=device,
    )
    experiment = prepare(model, data, overrides, catalog, sources)
    if folder:
        start = [experiment.start.origin] if experiment.start and experiment.start.origin else []
        folder.check_free(resume, force, data_paths(experiment.config.data.model_dump()) + start)
    with joined_world() as world:
        trainer = make_trainer(experiment, world)
        if world.leads and not len(experiment.rows["test"]):
            warn(NO_TEST_SCORE)
        if not folder:
            config = trainer.model.config
            chosen = RunFolder.automatic(config, resume, catalog) if world.leads else None
            folder = world.from_leader(chosen)
        try:
            return finish(execute(experiment, trainer, folder, resume, force, on_epoch))
        except KeyboardInterrupt:
            logging.getLogger("zoo").warning(
                "Interrupted. Continue with `zoo train --resume -o %s`.", folder.path
            )
            raise


def _begin(
    experiment: Experiment, model: Model, folder: RunFolder, resume: bool, force: bool
) -> tuple[RunFolder, State | None]:
    """Where the run grows, and any state to go on from."""
    folder.check_free(resume, force)
    if resume and folder.latest.started:
        if experiment.config.train.precision == "auto":  # as it was settled, on whichever machine
            settle_precision(model, folder.latest.config().train.precision)
        run = folder.resumable(model.config, experiment.data_hash, model.catalog)
        return run, run.load_state()
    return folder.begin(model.config, provenance(experiment, model)), None


def _reopen(run: RunFolder, model: Model, world: World) -> None:
    """Give the model a finished run's weights."""
    saved = checkpoint.load(run.path, catalog=model.catalog) if world.leads else model
    weights, model.head.target = world.agree((saved.state_dict(), saved.target))
    model.load_state_dict(weights)


@torch.inference_mode(False)
def execute(
    experiment: Experiment,
    trainer: Trainer,
    folder: RunFolder,
    resume: bool,
    force: bool = False,
    on_epoch: Callable[[Trainer], None] | None = None,
    study: Path | None = None,
) -> Job[Run]:
    """Carry a run through to its finished folder. Of several processes, only the leader writes."""
    world, model = trainer.world, trainer.model
    tracking = Tracking(model.config, model.catalog)

    def save() -> None:
        if world.leads and trainer.in_steps:  # a fit in one go is resumed by doing it again
            run.save_state(trainer)

    on_gpu = model.device.type == "cuda"
    sparing = on_gpu or bool(study) or model.summary()["parameters"] > MANY_WEIGHTS
    saver = Saver(save, lambda: trainer.busy_seconds, sparing, promptly=not on_gpu)

    def after_epoch(trainer: Trainer) -> None:
        with saver.epoch_ends():
            if world.leads:
                tracking.epoch(trainer.history[-1])
            if on_epoch:
                on_epoch(trainer)

    with (
        closing(trainer),
        closing(tracking),
        folder.locked() if world.leads else nullcontext(),
    ):
        begun = _begin(experiment, model, folder, resume, force) if world.leads else None
        run, state = world.from_leader(begun)
        if (precision := world.agree(model.config.train.precision)) != model.config.train.precision:
            settle_precision(model, precision)
        if world.agree(run.finished):
            warn(f"{folder.path} is already finished.")
            _reopen(run, model, world)
        else:
            if state:
                state.restore(trainer)
            del begun, state
            if world.leads:
                facts = model.config.model_dump(mode="json"), run.read(files.PROVENANCE)
                tracking.start(RunInfo(folder.path, *facts, list(trainer.history), study))
            yield from with_forecast(trainer.run(after_epoch), trainer)
            trainer.load_best()
            if world.leads:
                conclude(experiment, trainer, run, in_study=bool(study))
                tracking.end(run.read(files.METRICS))
        model.origin = checkpoint.file_in(folder.path).absolute()
        names = (files.METRICS, files.HISTORY, files.PROVENANCE) if world.leads else ()
        return Run(folder.path, model.eval(), *world.agree([run.read(name) for name in names]))
