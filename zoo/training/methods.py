"""Building the methods that a config names, around a model."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from zoo.data.dataset import Dataset
from zoo.errors import ZooError, listing
from zoo.interfaces import Head, Method, Setup
from zoo.io.arrays import Array
from zoo.model.budget import Budget
from zoo.model.composed import Model
from zoo.model.parts import build_head, build_part, seeded
from zoo.tasks import Target


def modality_label_columns(dataset: Dataset, target: Target) -> dict[str, str]:
    """The columns, such as `sentiment_audio`, that label one modality by itself."""
    names = {modality: f"{target.names[0]}_{modality}" for modality in dataset.modalities}
    return {
        m: name for m, name in names.items() if name in dataset.columns and not target.names[1:]
    }


def _modality_labels(
    dataset: Dataset, target: Target, rows: Array, labels: Array
) -> dict[str, Tensor]:
    """Encoded like the model's `labels`, which stand in where a row has none of its own."""
    found = {}
    for modality, name in modality_label_columns(dataset, target).items():
        (column,) = dataset.labels([name], rows, [name] * bool(target.typed)).values()
        known, own = np.flatnonzero(target.labelled({name: column})), labels.copy()
        encoded = target.encode({name: column[known]})
        own[known[target.learnable(encoded)]] = encoded[target.learnable(encoded)]
        found[modality] = torch.from_numpy(own)
    return found


def build_methods(
    model: Model, dataset: Dataset, rows: Array, labels: Array
) -> Mapping[str, Method]:
    """On the model's device. `rows` and `labels` are those of training."""
    config, catalog, device = model.config, model.catalog, model.device
    if not config.train.methods:
        return {}
    on_host = torch.from_numpy(labels)

    def new_head(width: int) -> Head:
        head = build_head(config, width, model.target, catalog)
        with torch.no_grad():
            head.prepare(on_host)
        return head

    by_modality = _modality_labels(dataset, model.target, rows, labels)
    setup = Setup(
        encoders=model.encoder_of,
        target=model.target,
        new_head=new_head,
        fusion=model.fusion,
        head=model.head,
        labels=on_host.to(device),
        modality_labels={name: own.to(device) for name, own in by_modality.items()},
        inputs={name: (spec.kind, spec.width) for name, spec in model.inputs.items()},
        epochs=config.train.epochs,
    )
    methods = {}
    with seeded(config.train.seed + 1), Budget.for_training():
        for name, options in config.train.methods.items():
            method = catalog.load("method", name)
            if model.target.task not in getattr(method, "tasks", [model.target.task]):
                raise ZooError(
                    f"The method {name!r} is for {listing(method.tasks)}, but the task is "
                    f"{model.target.task}. Leave it out, or choose another --head."
                )
            if len(model.inputs) < getattr(method, "min_modalities", 1):
                raise ZooError(
                    f"The method {name!r} needs at least {method.min_modalities} modalities."
                )
            methods[name] = build_part("method", {"name": name, **options}, (setup,), catalog).to(
                device
            )
    return methods
