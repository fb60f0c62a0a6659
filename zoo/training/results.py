"""What a run writes down: its provenance as it begins, and its results at the end."""

import platform
import statistics
import time
from importlib.metadata import version
from typing import Any

import torch

from zoo.io.arrays import to_csv
from zoo.io.files import write_json, write_text
from zoo.model import checkpoint, frozen_apart
from zoo.model.composed import Model
from zoo.model.experiment import Experiment
from zoo.model.inference import infer, predictions_of, score_outputs
from zoo.tasks.predictions import Predictions
from zoo.training import folder as files
from zoo.training.folder import RunFolder
from zoo.training.loop import Trainer

NO_TEST_SCORE = "The data has no labelled test rows, so there is no test score."


def provenance(experiment: Experiment, model: Model) -> dict[str, Any]:
    device = model.device
    return {
        "versions": {"python": platform.python_version()}
        | {package: version(package) for package in ("fusion-zoo", "torch", "numpy")},
        "plugins": checkpoint.providers(model),
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": model.config.train.precision,
        "threads": torch.get_num_threads(),
        "seed": experiment.config.train.seed,
        "layout": experiment.dataset.layout,
        "data_hash": experiment.data_hash,
        "samples": {split: len(rows) for split, rows in experiment.rows.items()},
        "non_finite": {name: m.non_finite for name, m in experiment.dataset.modalities.items()},
    }


def conclude(experiment: Experiment, trainer: Trainer, folder: RunFolder, in_study: bool) -> None:
    """Save the best checkpoint, and score the test split with it, once."""
    model, dataset, target = trainer.model.eval(), experiment.dataset, trainer.model.head.target
    if not (in_study and frozen_apart.save(model, folder.path)):
        checkpoint.save(model, folder.path / checkpoint.FILE_NAME, force=True)
    split = "test" if len(experiment.rows["test"]) else "valid"
    rows, labels = experiment.rows[split], experiment.labels(split)
    started = time.perf_counter()
    outputs = infer(model, trainer.batcher, rows, trainer.inference_batch)
    epoch_seconds = statistics.median(record["seconds"] for record in trainer.history)
    cost = {
        "parameters": model.summary()["parameters"],
        "inference_rate": len(rows) / (time.perf_counter() - started),
        "training_rate": len(trainer.rows) / epoch_seconds,
        "training_seconds": sum(record["seconds"] for record in trainer.history),
        "processes": trainer.world.size,
        "graphs": trainer.stepper.graph_count if trainer.in_steps else 0,
    }
    metrics = {"valid": trainer.best["valid"], "test": {}}
    if split == "test":
        metrics["test"] = score_outputs(model.head, outputs, labels)
    scores = target.decode(predictions_of(model.head, outputs))
    columns = Predictions(dataset.ids[rows], scores, target).columns()
    columns |= target.label_columns(dataset.labels_for(target, rows))
    write_text(folder.path / files.PREDICTIONS, to_csv(columns | {"split": experiment.split[rows]}))
    write_text(folder.path / files.SPLIT, to_csv({"id": dataset.ids, "split": experiment.split}))
    write_json(folder.path / files.HISTORY, trainer.history)
    selection = {
        "split": "valid",
        "metric": trainer.settings.monitor,
        "epoch": trainer.best["epoch"],
        "decision": target.decision,
    }
    selection |= {"chosen": trainer.best["chosen"]} if "chosen" in trainer.best else {}
    folder.finish(model, metrics, {"selection": selection, "cost": cost})
