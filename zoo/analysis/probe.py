"""A model and some labelled rows, to be run again and again on altered inputs."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from zoo.data.dataset import Dataset
from zoo.data.modality import Modality
from zoo.interfaces import Streams
from zoo.io.arrays import Array
from zoo.model.batching import Batcher
from zoo.model.composed import Model
from zoo.model.ensemble import Ensemble
from zoo.model.feeding import tokenised
from zoo.model.inference import fusion_inputs, infer, predictions_of

SWAPS = 8


def keep_steps(modality: Modality, kept: Array) -> Modality:
    """Only the steps where `kept` [steps] is true."""
    owners = np.repeat(np.arange(len(modality)), modality.lengths)
    return replace(
        modality,
        values=modality.values[kept],
        lengths=np.bincount(owners[kept], minlength=len(modality)),
    )


def keep_samples(modality: Modality, kept: Array) -> Modality:
    """Absent wherever `kept` [N] is false."""
    return keep_steps(modality, np.repeat(kept, modality.lengths))


Change = Callable[[Model, str, Modality], Modality]
"""Alters one of a model's inputs, which it is given by name and as the network is fed it."""


class _Member:
    def __init__(self, model: Model, dataset: Dataset, rows: Array) -> None:
        self.model, self.inputs = model, tokenised(model, dataset)
        self.rows, self.turns = rows, dataset.turns

    def batcher(self, inputs: Mapping[str, Modality]) -> Batcher:
        plain = Batcher(dict(inputs), self.model.adapter.anchor, self.model.device)
        return self.model.with_turns(plain, self.turns)

    def _predict(self, inputs: Mapping[str, Modality]) -> Array:
        return predictions_of(self.model.head, infer(self.model, self.batcher(inputs), self.rows))

    @cached_property
    def unchanged(self) -> Array:
        return self._predict(self.inputs)

    def predict(self, names: Collection[str], change: Change) -> Array:
        changed = {n: change(self.model, n, m) for n, m in self.inputs.items() if n in names}
        return self._predict(self.inputs | changed) if changed else self.unchanged


class Probe:
    """A single model counts as an ensemble of one. `kinds` holds the kinds in which the members
    are fed each modality. The ascending rows `scored` of the data are its `dataset`. Any others
    that the model reads along with them are altered too."""

    def __init__(
        self,
        model: Model | Ensemble,
        dataset: Dataset,
        labels: Array,
        seed: int,
        scored: Array | None = None,
    ) -> None:
        scored = np.arange(len(dataset)) if scored is None else scored
        fed, self._scored = model.excerpt(dataset, scored)
        self.dataset = fed if len(fed) == len(scored) else dataset.take(scored)
        self.target, self.labels = model.target, labels
        self._ensemble = Ensemble([model], [1], model.target) if isinstance(model, Model) else model
        self._members = [_Member(*view, self._scored) for view in self._ensemble.views(fed)]
        self.rows = np.arange(len(scored))
        self.kinds = {
            name: {own.inputs[name].kind for own in self._members if name in own.inputs}
            for name in model.schema.inputs
        }
        self.names, self.metric = list(self.kinds), model.target.main_metric
        self.sign = self._members[0].model.head.sign(self.metric)
        rng = np.random.default_rng(seed)
        self.orders = [rng.permutation(len(fed)) for _ in range(SWAPS)]
        self._by_subset: dict[frozenset[str], Array] = {}

    def predict(self, names: Collection[str], change: Change) -> Array:
        """[N, K], with these modalities changed."""
        return self._ensemble.combine(own.predict(names, change) for own in self._members)

    def alone(self, names: Collection[str]) -> Array:
        """[N, K], with all other modalities absent."""
        nowhere, others = np.zeros(len(self.orders[0]), dtype=bool), set(self.names) - set(names)
        return self.predict(others, lambda model, name, modality: keep_samples(modality, nowhere))

    def _swapped(self, names: Collection[str], order: Array) -> Array:
        return self.predict(names, lambda model, name, modality: modality.take(order))

    def given(self, names: Collection[str]) -> Array:
        """[N, K]: the expected prediction if only these modalities are known. The others come
        from random other samples, since making them absent can silence a product altogether."""
        if not names:
            return np.tile(self.given(self.names).mean(axis=0), (len(self.rows), 1))
        subset, others = frozenset(names), set(self.names) - set(names)
        if subset not in self._by_subset:
            orders = self.orders if others else self.orders[:1]
            self._by_subset[subset] = np.mean([self._swapped(others, o) for o in orders], axis=0)
        return self._by_subset[subset]

    def scores(self, predictions: Array) -> Array:
        """[N], whose mean is `metric`."""
        return self.target.by_sample(self.labels, predictions, self.metric)

    def fusion_inputs(self) -> Iterator[tuple[Array, Streams]]:
        """Each batch's rows, and what a single model's fusion gets for them. Use it in
        `model.evaluating()`."""
        (only,) = self._members
        for rows, streams in fusion_inputs(only.model, only.batcher(only.inputs), self._scored):
            yield np.searchsorted(self._scored, rows), streams
