"""What a run and its numbers are called, alike in every tracker."""

import json
import re
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from zoo.interfaces import RunInfo
from zoo.metrics import Scores

_NOT_THE_MODEL = ("train.seed", "train.device", "train.log", "data.cv_fold", "data.source")


def settings(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """By dotted key, as `--set` takes them."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        nested = isinstance(value, Mapping) and value
        flat |= settings(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def model_name(run: RunInfo) -> str:
    """The fusion, any methods, its modality if it has only one, as a baseline does, and a hash of
    the settings that its seeds and folds share."""
    shared = {
        key: value
        for key, value in settings(run.config).items()
        if ".".join(key.split(".")[:2]) not in _NOT_THE_MODEL
    }
    digest = sha256(json.dumps(shared, sort_keys=True).encode()).hexdigest()
    parts = "+".join([run.config["model"]["fusion"]["name"], *run.config["train"]["methods"]])
    if len(modalities := run.config["data"]["modalities"] or []) == 1:
        parts += f"-{modalities[0]}"
    return re.sub(r"[^\w.+-]", "_", f"{parts}-{digest[:6]}")


def run_name(run: RunInfo) -> str:
    """Its folder's name, or in a study `MODEL/seedS` or `MODEL/seedS-foldF`."""
    if not run.study:
        return run.folder.resolve().name
    data = run.config["data"]
    fold = f"-fold{data['cv_fold']}" if data["cv_folds"] else ""
    return f"{model_name(run)}/seed{run.config['train']['seed']}{fold}"


def _defined(group: str, values: Mapping[str, float | None]) -> dict[str, float]:
    return {f"{group}/{name}": value for name, value in values.items() if value is not None}


def epoch_values(record: Mapping[str, Any]) -> dict[str, float]:
    train = {"loss": record["train_loss"], "lr": record["lr"], "seconds": record["seconds"]}
    terms = record.get("losses", {})
    return _defined("train", train) | _defined("losses", terms) | _defined("valid", record["valid"])


def final_values(metrics: Mapping[str, Scores]) -> dict[str, float]:
    groups = (_defined(f"final_{split}", scores) for split, scores in metrics.items())
    return {name: value for group in groups for name, value in group.items()}
