"""A model and some labelled rows, to be run again and again on altered inputs."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from zoo.data.dataset import Dataset
from zoo.data.modality import Modality
from zoo.interfaces import Stream, Streams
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

    def swapped(self, names: Collection[str], order: Array) -> Array:
        return self.predict(names, lambda model, name, modality: modality.take(order))


class _VectorMember(_Member):
    """Its fusion gets one vector from each modality of each row, which depends on nothing else. So
    one pass of the encoders serves every choice of modalities to change, and every swap."""

    _latest: tuple[Change, Streams] | None = None

    def _vectors(self, inputs: Mapping[str, Modality]) -> Streams:
        """[N, 1, D_m] each"""
        with self.model.evaluating():
            found = fusion_inputs(self.model, self.batcher(inputs), self.rows)
            batches, parts = zip(*found, strict=True)
        order = torch.from_numpy(np.concatenate(batches).argsort())
        pieces = {name: zip(*(part[name] for part in parts), strict=True) for name in inputs}
        return {n: Stream(*(torch.cat(p)[order] for p in own)) for n, own in pieces.items()}

    @cached_property
    def _own(self) -> Streams:
        return self._vectors(self.inputs)

    @cached_property
    def _plain(self) -> Batcher:
        return self.batcher(self.inputs)

    def _with(self, names: Collection[str], others: Streams) -> Array:
        model, streams = self.model, {n: (others if n in names else self._own)[n] for n in others}

        def run(rows: Array) -> Tensor:
            outputs: Tensor = model.head(model.fusion(_rows_of(streams, rows)))
            return outputs

        return predictions_of(model.head, infer(model, self._plain, self.rows, run=run))

    def predict(self, names: Collection[str], change: Change) -> Array:
        if self.inputs.keys().isdisjoint(names):
            return self.unchanged
        if not self._latest or self._latest[0] is not change:
            changed = {name: change(self.model, name, own) for name, own in self.inputs.items()}
            self._latest = change, self._vectors(changed)
        return self._with(names, self._latest[1])

    def swapped(self, names: Collection[str], order: Array) -> Array:
        untouched = self.inputs.keys().isdisjoint(names)
        return self.unchanged if untouched else self._with(names, _rows_of(self._own, order))


def _rows_of(streams: Streams, rows: Array) -> Streams:
    index = torch.from_numpy(rows)
    return {name: Stream(own.values[index], own.lengths[index]) for name, own in streams.items()}


def _member(model: Model, dataset: Dataset, rows: Array) -> _Member:
    apart = model.fusion.takes == "vectors" and len(rows) == len(dataset) and not model.reads_turns
    return (_VectorMember if apart else _Member)(model, dataset, rows)


def _absent(model: Model, name: str, modality: Modality) -> Modality:
    return keep_samples(modality, np.zeros(len(modality), dtype=bool))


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
        self._members = [_member(*view, self._scored) for view in self._ensemble.views(fed)]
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
        return self.predict(set(self.names) - set(names), _absent)

    def _swapped(self, names: Collection[str], order: Array) -> Array:
        return self._ensemble.combine(own.swapped(names, order) for own in self._members)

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
