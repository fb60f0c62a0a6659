"""A model and some labelled rows, to be run again and again on altered inputs."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from zoo import metrics
from zoo.data.dataset import Dataset
from zoo.data.modality import Modality
from zoo.interfaces import Streams
from zoo.model.batching import Batcher
from zoo.model.composed import INFERENCE_BATCH, Model
from zoo.tasks.target import Array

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
        self.inputs, self.rows = model.tokenised(dataset), np.arange(len(dataset))
        self.metric = metrics.main_metric(model.head.target)
        rng = np.random.default_rng(seed)
        self.orders = [rng.permutation(self.rows) for _ in range(SWAPS)]
        self._by_subset: dict[frozenset[str], Array] = {}

    def _batcher(self, changes: Mapping[str, Modality]) -> Batcher:
        return Batcher(self.inputs | dict(changes), self.model.adapter.anchor, self.model.device)

    def predict(self, changes: Mapping[str, Modality]) -> Array:
        """[N, K], with some modalities replaced."""
        outputs = self.model.outputs(self._batcher(changes), self.rows)
        return self.model.head.predict(outputs).numpy(force=True)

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
        return metrics.by_sample(self.model.head.target, self.labels, predictions, self.metric)

    def fusion_inputs(self) -> Iterator[tuple[Array, Streams]]:
        """Each batch's rows, and what the fusion gets for them. Use it in `model.evaluating()`."""
        batcher = self._batcher({})
        for rows in batcher.by_length(self.rows, INFERENCE_BATCH):
            yield rows, self.model.encode(*batcher.take(rows))
