"""A model and some labelled rows, to be run again and again on altered inputs."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from zoo.data.dataset import Dataset
from zoo.data.modality import Modality
from zoo.interfaces import Streams
from zoo.io.arrays import Array
from zoo.model.batching import Batcher
from zoo.model.composed import Model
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


class Probe:
    def __init__(self, model: Model, dataset: Dataset, labels: Array, seed: int) -> None:
        self.model, self.dataset, self.labels = model, dataset, labels
        self.inputs, self.rows = tokenised(model, dataset), np.arange(len(dataset))
        self.metric = model.target.main_metric
        rng = np.random.default_rng(seed)
        self.orders = [rng.permutation(self.rows) for _ in range(SWAPS)]
        self._by_subset: dict[frozenset[str], Array] = {}

    def _batcher(self, changes: Mapping[str, Modality]) -> Batcher:
        return Batcher(self.inputs | dict(changes), self.model.adapter.anchor, self.model.device)

    def predict(self, changes: Mapping[str, Modality]) -> Array:
        """[N, K], with some modalities replaced."""
        outputs = infer(self.model, self._batcher(changes), self.rows)
        return predictions_of(self.model.head, outputs)

    def alone(self, names: Collection[str]) -> Array:
        """[N, K], with all other modalities absent."""
        nowhere = np.zeros(len(self.rows), dtype=bool)
        return self.predict(
            {n: keep_samples(m, nowhere) for n, m in self.inputs.items() if n not in names}
        )

    def given(self, names: Collection[str]) -> Array:
        """[N, K]: the expected prediction if only these modalities are known. The others come
        from random other samples, since making them absent can silence a product altogether."""
        if not names:
            return np.tile(self.given(self.inputs).mean(axis=0), (len(self.rows), 1))
        subset, others = frozenset(names), self.inputs.keys() - set(names)
        if subset not in self._by_subset:
            draws = [
                self.predict({name: self.inputs[name].take(order) for name in others})
                for order in (self.orders if others else self.orders[:1])
            ]
            self._by_subset[subset] = np.mean(draws, axis=0)
        return self._by_subset[subset]

    def scores(self, predictions: Array) -> Array:
        """[N], whose mean is `metric`."""
        return self.model.target.by_sample(self.labels, predictions, self.metric)

    def fusion_inputs(self) -> Iterator[tuple[Array, Streams]]:
        """Each batch's rows, and what the fusion gets for them. Use it in `model.evaluating()`."""
        return fusion_inputs(self.model, self._batcher({}), self.rows)
