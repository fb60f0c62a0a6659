"""A weighted mean of several models' predictions."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from zoo.data.dataset import Dataset
from zoo.data.schema import Input
from zoo.errors import ZooError
from zoo.io.arrays import Array
from zoo.model.checkpoint import not_one_model
from zoo.model.composed import Model
from zoo.model.new_data import form_name
from zoo.model.predictor import Predictor
from zoo.model.sharpening import Sharpening
from zoo.tasks import Target

MAX_MEMBERS = 64


def _meaning(target: Target) -> object:
    parts = getattr(target, "parts", [target])
    return [(part.task, part.names, part.classes, part.offsets) for part in parts]


class Ensemble(Predictor):
    """Its members may read different modalities, or one modality in different forms: a text raw
    and extracted, say. `schema` holds each modality's first form, and `other_forms` the rest.
    `target` has the ensemble's own decision rule, and `sharpenings` one for each member."""

    origin: Path | None = None

    def __init__(
        self,
        members: Sequence[Model],
        weights: Sequence[float],
        target: Target,
        sharpenings: Sequence[Sharpening] = (),
    ) -> None:
        shares = np.array(weights, dtype=np.float64)
        if not 1 <= len(members) <= MAX_MEMBERS:
            raise ZooError(f"An ensemble has 1 to {MAX_MEMBERS} members, not {len(members):,}.")
        if shares.shape != (len(members),) or not (np.isfinite(shares) & (shares > 0)).all():
            raise ZooError("An ensemble needs one positive weight for each member.")
        if any(_meaning(member.target) != _meaning(target) for member in members):
            raise ZooError("The members of an ensemble must predict the same targets and classes.")
        self.sharpenings = list(sharpenings) or [Sharpening()] * len(members)
        if [own.suits(target) for own in self.sharpenings] != [True] * len(members):
            raise ZooError("An ensemble needs one fitting sharpening for each member, or none.")
        self.members, self.weights, self._target = list(members), shares / shares.sum(), target
        forms: list[dict[str, Input]] = [{} for _ in members]
        known: dict[str, list[str]] = {}
        self._names: list[dict[str, str]] = [{} for _ in members]
        for member, names in zip(members, self._names, strict=True):
            for name, spec in member.inputs.items():
                form, own = json.dumps(asdict(spec)), known.setdefault(name, [])
                own += [] if form in own else [form]
                forms[own.index(form)][name], names[name] = spec, form_name(name, own.index(form))
        first = members[0]
        self.schema, *others = (replace(first.schema, inputs=own) for own in forms if own)
        self.other_forms, self.catalog = others, first.catalog
        data = first.config.data.model_copy(update={"modalities": list(self.schema.inputs)})
        self.config = first.config.model_copy(update={"data": data})

    @property
    def target(self) -> Target:
        return self._target

    @target.setter
    def target(self, target: Target) -> None:
        self._target = target

    @property
    def device_name(self) -> str:
        return self.members[0].device_name

    @property
    def reads_turns(self) -> bool:
        return any(member.reads_turns for member in self.members)

    def __fspath__(self) -> str:
        """It stands for its file wherever a single model or a path is expected."""
        if self.origin is None:
            raise not_one_model("The model")
        return str(self.origin)

    def to(self, device: torch.device) -> Self:
        for member in self.members:
            member.to(device)
        return self

    def views(self, dataset: Dataset) -> Iterator[tuple[Model, Dataset]]:
        """Each member, and the data in the forms that it reads."""
        for member, names in zip(self.members, self._names, strict=True):
            modalities = {name: dataset.modalities[form] for name, form in names.items()}
            yield member, replace(dataset, modalities=modalities)

    def combine(self, predictions: Iterable[Array]) -> Array:
        """Each member's [N, K] → [N, K]"""
        total = sum(
            weight * sharpen(self.target, own).astype(np.float64)
            for weight, sharpen, own in zip(
                self.weights, self.sharpenings, predictions, strict=True
            )
        )
        return np.asarray(total, dtype=np.float32)

    def predict_rows(self, dataset: Dataset, rows: Array, batch_size: int) -> Array:
        # Only these rows are tokenised, since every member would do it for all.
        dataset, rows = self.excerpt(dataset, rows)
        return self.combine(m.predict_rows(own, rows, batch_size) for m, own in self.views(dataset))

    def warnings_about(self, dataset: Dataset) -> list[str]:
        """From the first member that reads each modality, as the others' ranges differ little."""
        found, checked = list[str](), set[str]()
        for member, own in self.views(dataset):
            if (unchecked := member.normaliser_of.keys() - checked) or member.context:
                found += member.warnings_about(own)
                checked |= unchecked
        return list(dict.fromkeys(found))

    def summary(self) -> dict[str, object]:
        """Each member's weight and its own summary."""
        pairs = zip(self.weights.tolist(), self.members, strict=True)
        return {"members": [{"weight": weight, **member.summary()} for weight, member in pairs]}
