"""A real, tiny training run around one part, on synthetic data."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from zoo.data import Dataset, LabelSet, Modality
from zoo.errors import ZooWarning
from zoo.interfaces import Encoder, FittedFusion, Fusion, Streams
from zoo.metrics import Task
from zoo.model.checkpoint import load
from zoo.nn import vectors
from zoo.plugins import Component, Kind, hookimpl
from zoo.plugins.catalog import Catalog, Plugin
from zoo.tasks import Target
from zoo.tasks.predictions import read_scores
from zoo.testing.subject import TEXTS, WIDTHS, require
from zoo.training.folder import PREDICTIONS
from zoo.training.run import train

SUBJECT, JOIN = "under-test", "under-test-join"
SETTINGS = {"epochs": 2, "batch_size": 4, "device": "cpu", "default_methods": False}
# Training ends in a batch of one, and validation takes two batches.
_SPLIT = np.repeat(["train", "valid", "test"], [9, 18, 4])


class _Join(Fusion):
    concatenates = True

    def __init__(self, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.out_width = sum(widths.values())

    def forward(self, streams: Streams) -> Tensor:
        """{name: [B, 1, width]} → [B, sum of widths]"""
        return torch.cat(vectors(streams), dim=1)


def catalog_with(kind: Kind, part: type) -> Catalog:
    """What is installed, plus two classes that need not be importable by name."""
    classes: dict[tuple[Kind, str], type] = {(kind, SUBJECT): part, ("fusion", JOIN): _Join}

    class Extended(Catalog):
        def load(self, kind: Kind, name: str) -> Any:
            return classes.get((kind, name)) or super().load(kind, name)

    @hookimpl
    def zoo_components() -> list[Component]:
        return [Component(kind, name, "", f"{__name__}:catalog_with") for kind, name in classes]

    catalog, hooks = Extended.discover(), SimpleNamespace(zoo_components=zoo_components)
    catalog.register(Plugin(SUBJECT, SUBJECT, "0"), lambda: hooks)
    return catalog


def _modality(form: str, width: int, rng: np.random.Generator) -> Modality:
    """Of varying lengths, and absent from one sample."""
    lengths = rng.integers(1, 7, len(_SPLIT))
    lengths[width] = 0
    if form == "raw_text":
        return Modality.from_texts([" ".join(rng.choice(TEXTS, n)) for n in lengths])
    if form == "tokens":
        return Modality.from_tokens([rng.integers(1, 100, n) for n in lengths])
    if form == "vector":
        return Modality.from_vectors(3 + rng.normal(size=(len(lengths), width)), lengths > 0)
    return Modality.from_steps(3 + rng.normal(size=(lengths.sum(), width)), lengths)


def example_data(form: str, task: str) -> Dataset:
    """`form` is that of the modality `text`."""
    rng = np.random.default_rng(0)
    modalities = {
        name: _modality(form if name == "text" else "sequence", width, rng)
        for name, width in list(WIDTHS.items())[:3]
    }
    columns = Target.by_task[task].example(len(_SPLIT), np.random.default_rng(0))
    labels = LabelSet(tuple(columns), None if task == "joint" else cast(Task, task))
    return Dataset(modalities, columns, [labels], split=_SPLIT)


@contextmanager
def scratch() -> Iterator[Path]:
    """A folder for a while, in which zoo's warnings about the tiny data go unsaid."""
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        warnings.catch_warnings(action="ignore", category=ZooWarning),
    ):
        yield Path(folder)


def train_and_reload(config: Mapping[str, Any], data: Dataset, catalog: Catalog, what: str) -> None:
    with scratch() as folder:
        train(config, data=data, output=folder, catalog=catalog)
        model = load(folder, catalog=catalog)
        recorded = read_scores(folder / PREDICTIONS, model.head.target)
        again = model.predict(data, split="test").scores
    require(
        np.allclose(again, recorded, rtol=1e-3, atol=1e-4),
        f"on {what}, the saved model predicts otherwise than at the end of training",
    )


def rehearse_as_context(encoder: type, options: Mapping[str, Any]) -> None:
    """Train a model whose context is the encoder, on conversations of two speakers."""
    data, rows = example_data("sequence", "regression"), np.arange(len(_SPLIT))
    data = replace(data, groups=rows // 5, columns={**data.columns, "speaker": rows % 2})
    config = {"model": {"fusion": JOIN, "context": {"name": SUBJECT, **options}}, "train": SETTINGS}
    train_and_reload(config, data, catalog_with("encoder", encoder), "conversations")


def rehearse(part: Any, options: Mapping[str, Any]) -> None:
    """Train a model that has the part, once for each kind of input that it reads. A fusion that
    is fitted in one go gives the outputs itself, and so meets each task."""
    choice = {"name": SUBJECT, **options}
    forms: tuple[str, ...] = ("sequence",)
    parts: dict[str, Any] = {"fusion": JOIN}
    kind: Kind = "fusion" if issubclass(part, Fusion) else "head"
    if issubclass(part, Encoder):
        kind, forms, parts["encoders"] = "encoder", part.reads, {"text": choice}
    else:
        parts[kind] = choice
    config, catalog = {"model": parts, "train": SETTINGS}, catalog_with(kind, part)
    tasks = [part.task if kind == "head" else "regression"]
    for form, task in product(forms, Target.by_task if issubclass(part, FittedFusion) else tasks):
        train_and_reload(config, example_data(form, task), catalog, f"{form} input, for {task}")
