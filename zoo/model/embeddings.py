"""`zoo.embed`: predictions together with the vectors that they were made from."""

import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from torch import Tensor

from zoo.data.dataset import Dataset
from zoo.data.sources import DataSource
from zoo.errors import ZooError, warn
from zoo.interfaces import FittedFusion
from zoo.io.arrays import Array
from zoo.io.authorship import EMBEDDINGS_MARK
from zoo.io.files import PathLike, atomic, claim, data_paths
from zoo.model.composed import Model
from zoo.model.ensemble import Ensemble
from zoo.model.evaluation import open_predictor
from zoo.model.inference import INFERENCE_BATCH, infer, predictions_of
from zoo.model.new_data import given_options, select_rows
from zoo.tasks import Joint, Target
from zoo.tasks.predictions import Predictions

FUSED = "fused"
_FIGURES = (".svg", ".pdf", ".png")


def check_name(path: PathLike, figure: bool) -> None:
    endings = _FIGURES if figure else (".npz",)
    if not str(path).lower().endswith(endings):
        what = "A figure's" if figure else "The embeddings'"
        raise ZooError(f"{what} file must end in {' or '.join(endings)}, and {path} does not.")


@dataclass(frozen=True, eq=False)
class Embeddings:
    """`vectors` holds `fused`, which the head reads, and each modality's pooled encoding: float32
    [N, D] each, in the order of `predictions`. A row that lacks a modality has zeros for it.
    `colours` [N] are what the plot shows of each row, and `meaning` says what that is."""

    predictions: Predictions
    vectors: dict[str, Array]
    colours: Array
    meaning: str

    def save(self, path: PathLike, *, force: bool = False) -> None:
        """As an `.npz` file of `id` and the vectors, which NumPy opens without pickling."""
        check_name(path, figure=False)
        arrays = {"id": self.predictions.ids.astype(str)} | self.vectors
        path = claim(path, force, self.predictions.sources)
        # `np.savez` would take a modality called `file` for its own argument.
        with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
            archive.comment = EMBEDDINGS_MARK
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, array, allow_pickle=False)

    def plot(self, path: PathLike, *, force: bool = False) -> None:
        """Each kind of vector in two dimensions, as an `.svg`, `.pdf` or `.png` file."""
        from zoo.reports.projection import projected

        check_name(path, figure=True)
        path = claim(path, force, self.predictions.sources)
        content = projected(self.vectors, self.colours, self.meaning).file(path.name[-3:].lower())
        with atomic(path) as scratch:
            scratch.write_bytes(content)


def _colours(target: Target, dataset: Dataset, rows: Array, scores: Array) -> tuple[Array, str]:
    """The first target's labels if every row has a usable one, and else its predictions."""
    first = target.parts[0] if isinstance(target, Joint) else target
    values, meaning = target.answers(scores).reshape(len(rows), -1)[:, 0], "prediction"
    with suppress(ZooError):
        if first.labelled(columns := dataset.labels_for(first, rows)).all():
            values, meaning = next(iter(first.label_columns(columns).values())), "label"
    name = first.names[0]
    if first.task == "multilabel":
        return np.where(values.astype(float) > 0, name, f"not {name}"), meaning
    if first.classes:
        return values.astype(str), meaning
    return values.astype(float), f"{meaning} of {name}" if target.names[1:] else meaning


def _of_network(
    model: Model, dataset: Dataset, rows: Array, batch_size: int
) -> tuple[Array, dict[str, Array]]:
    """Its predictions and its vectors, from one pass."""
    batcher, vectors = model.batcher(dataset), dict[str, Array]()

    def run(batch: Array) -> Tensor:
        stages, _, features = model.trace(*batcher.take(batch))
        found = {FUSED: features}
        for name, values in model.adapter.pooled(stages.encoded).items():
            found[f"modality.{name}" if name in ("id", FUSED) else name] = values
        for name, values in found.items():
            if name not in vectors:
                vectors[name] = np.empty((len(rows), values.shape[1]), np.float32)
            vectors[name][np.searchsorted(rows, batch)] = values.float().numpy(force=True)
        outputs: Tensor = model.head(features)
        return outputs

    return predictions_of(model.head, infer(model, batcher, rows, batch_size, run)), vectors


def _of_ensemble(
    ensemble: Ensemble, dataset: Dataset, rows: Array, batch_size: int
) -> tuple[Array, dict[str, Array]]:
    """The members' vectors stand side by side. Where a network has some, a fit's are left out."""
    each, learned, fitted = [], dict[str, list[Array]](), dict[str, list[Array]]()
    dataset, rows = ensemble.excerpt(dataset, rows)
    for member, own in ensemble.views(dataset):
        predictions, vectors = _of_network(member, own, rows, batch_size)
        each.append(predictions)
        for name, values in vectors.items():
            (fitted if _is_fitted(member) else learned).setdefault(name, []).append(values)
    joined = {name: np.hstack(own) for name, own in (fitted | learned).items()}
    return ensemble.combine(each), joined


def _is_fitted(model: Model) -> bool:
    return isinstance(model.fusion, FittedFusion)


def embed_rows(
    model: Model | Ensemble, dataset: Dataset, rows: Array, batch_size: int
) -> Embeddings:
    """Of ascending rows of data that fits the model's schema."""
    if all(map(_is_fitted, model.members if isinstance(model, Ensemble) else [model])):
        warn(
            f"A model that is fitted in one go learns no embeddings, so {FUSED} holds its outputs, "
            "and each modality the mean of its inputs."
        )
    if isinstance(model, Ensemble):
        outputs, vectors = _of_ensemble(model, dataset, rows, batch_size)
    else:
        outputs, vectors = _of_network(model, dataset, rows, batch_size)
    scores = model.target.decode(outputs)
    predictions = Predictions(dataset.ids[rows], scores, model.target)
    return Embeddings(predictions, vectors, *_colours(model.target, dataset, rows, scores))


def embed(
    saved: PathLike | Model | Ensemble,
    data: DataSource,
    *,
    split: str = "all",
    batch_size: int = INFERENCE_BATCH,
    device: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Embeddings:
    """Predict as `predict` does, and keep the fused vector and each modality's."""
    model = open_predictor(saved, device)
    dataset, rows, _ = select_rows(model, data, split, overrides, scoring=False)
    found = embed_rows(model, dataset, rows, batch_size)
    sources = data_paths(given_options(data, overrides))
    return replace(found, predictions=replace(found.predictions, sources=sources))
