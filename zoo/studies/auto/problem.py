"""What all candidates share: the data as it was read, the target, and the validation folds."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from zoo.config import Choice, Config
from zoo.config.layering import Layer, dotted, gather, merge, with_names
from zoo.data import accounts
from zoo.data.dataset import Dataset
from zoo.data.sources import keys_and_content
from zoo.data.splits import complete_split, fold_numbers, separate, shared_rows, units
from zoo.errors import ZooError, unknown, warn
from zoo.io.arrays import Array
from zoo.metrics import Scores
from zoo.model.experiment import Experiment
from zoo.model.targets import find_target, selected
from zoo.studies.auto.losses import Loss
from zoo.studies.auto.portfolio import Policy
from zoo.studies.study import Study
from zoo.tasks import Target

_FEWEST_FOLDS = 3


def as_layer(settings: Mapping[str, Any]) -> Layer:
    return dict(reduce(merge, (dotted(*item) for item in settings.items()), {}))


def _text_keys(name: str) -> list[str]:
    return ["raw_text", f"raw_text/{name}", name]


@dataclass(frozen=True, eq=False)
class Problem:
    """`asked` is what the user has set, and `config` the same over the defaults. `dataset` has
    the usable modalities, none of them extracted.

    Candidates are judged on the ascending `rows` [P], each of which is held out in one of `folds`
    [P]. With one fold those are the validation rows, and with more the training rows too.
    """

    asked: Layer
    config: Config
    dataset: Dataset
    split: Array
    target: Target
    metric: str
    rows: Array
    folds: Array
    test_rows: Array

    def text_extractor(self, name: str) -> Choice:
        """The one that the user has set for a raw text, if any."""
        asked = self.config.data.extractors
        return dict(reduce(merge, (asked.get(key, {}) for key in _text_keys(name))))

    @property
    def asked_of_all(self) -> Layer:
        """`asked`, less the extractors of raw texts. Those are for the candidates that take text
        frozen, while the others still read its words."""
        texts = [name for name, m in self.dataset.modalities.items() if m.kind == "raw_text"]
        keys, data = {key for name in texts for key in _text_keys(name)}, self.asked.get("data", {})
        others = {key: own for key, own in data.get("extractors", {}).items() if key not in keys}
        return self.asked | {"data": data | {"extractors": others}}

    @property
    def in_turns(self) -> bool:
        """Whether the data states an order of turns. The file's own order may follow the labels."""
        turns = self.dataset.turns
        return turns.order is not None and int(turns.numbers.max()) + 1 < len(turns.numbers)

    @property
    def fold_count(self) -> int:
        return int(self.folds.max()) + 1

    def encoded(self, rows: Array) -> Array:
        return self.target.encode(self.dataset.labels_for(self.target, rows))

    @cached_property
    def labels(self) -> Array:
        return self.encoded(self.rows)

    @cached_property
    def loss(self) -> Loss:
        return Loss.of(self.target, self.labels, self.metric)

    @cached_property
    def groups(self) -> Array:
        """[P] numbers of the units that belong together."""
        return np.asarray(units(self.dataset)[self.rows])

    def _without_copies(self, dataset: Dataset, split: Array) -> Array:
        if self.config.data.duplicates == "keep":
            return split
        return np.where(shared_rows(dataset, split) & (split == "train"), "", split)

    def _pooled(self) -> Array:
        pooled = (self.split == "valid") & (self.fold_count > 1)
        return np.where(pooled, "train", self.split).astype(object)

    def blind_split(self, dataset: Dataset, fold: int) -> Array:
        """For a run on a candidate's `dataset`: no test rows, and no copy of a held-out row."""
        split = self._pooled()
        split[self.rows[self.folds == fold]] = "valid"
        split = self._without_copies(dataset, split)
        if "train" not in split:
            raise ZooError("In its modalities, every training row has a held-out copy.")
        return np.where(split == "test", "", split)

    def seen_split(self, dataset: Dataset) -> Array:
        """What a mixture of such runs has seen. With several folds, no row is for validation."""
        return self._without_copies(dataset, self._pooled())

    def deciding(self, predictions: Array, known: Array) -> Target:
        """With the decision rule that suits `predictions` [P, K] where they are `known` [P]."""
        return self.target.with_best_correction(self.labels[known], predictions[known], self.metric)

    def scores(self, predictions: Array, known: Array) -> Scores:
        scores = self.deciding(predictions, known).score(self.labels[known], predictions[known])
        return scores | {"samples": int(known.sum())}

    def merit(self, predictions: Array, known: Array) -> float:
        """The metric, signed so that higher is better."""
        value = self.scores(predictions, known)[self.metric]
        return -np.inf if value is None else self.sign * value

    @property
    def sign(self) -> int:
        return self.target.sign(self.metric)


def _folds(draft: Experiment, policy: Policy) -> tuple[Array, Array]:
    valid, data = draft.rows["valid"], draft.config.data
    pool = np.union1d(draft.rows["train"], valid)
    owners = units(draft.dataset, data.duplicates == "apart")[pool]
    count = min(policy.folds, len(np.unique(owners)))
    if len(valid) >= policy.small_validation or len(np.unique(owners)) < _FEWEST_FOLDS:
        return valid, np.zeros(len(valid), int)
    return pool, fold_numbers(owners, count, np.random.default_rng([data.split_seed, 1]))


def _chosen_metric(draft: Experiment, target: Target) -> str:
    metric, labels = draft.config.train.monitor or target.ranks_by, draft.labels("train")[:100]
    known = target.score(labels, np.tile(target.constant(draft.labels("train")), (len(labels), 1)))
    if metric not in known or metric.startswith("samples"):
        raise unknown("metric", metric, known)
    return metric


def survey(study: Study, overrides: Mapping[str, Any], policy: Policy) -> Problem:
    """Read the data and settle the task, without extracting anything."""
    catalog, (keys, content) = study.catalog, keys_and_content(study.data)
    asked = as_layer(with_names(overrides, catalog))
    config = gather(catalog.default("model"), merge({"data": keys}, asked), catalog).config()
    if config.train.init or "fusion" in asked.get("model", {}):
        raise ZooError(
            "zoo auto chooses its own models, so model.fusion and train.init cannot be set. "
            "Use `zoo train` or `zoo tune` for one model."
        )
    whole, data = study.sources.open(config.data, content, catalog, insist=True)
    dataset = selected(whole, data.model_copy(update={"modalities": None}))
    split = complete_split(dataset, data)
    target = find_target(dataset, data, config.model, split, catalog)
    if data.modalities:  # a transcript does not exist yet
        present = [n for n in data.modalities if n in dataset.input_names or not data.transcribe]
        dataset = dataset.with_inputs(present or None)
    dataset, gone, _ = accounts.without_giveaways(
        dataset, target.names, np.flatnonzero(split == "train"), bool(data.modalities)
    )
    for name, reason in gone.items():
        warn(f"{name} is not used: {reason}.")
    split = separate(dataset, split) if data.duplicates == "apart" else split
    config = config.model_copy(update={"data": data})
    draft = Experiment(config, dataset, target, split, catalog)
    if config.train.decision == "auto" and config.train.monitor != "accuracy":
        target = target.with_shares(draft.labels("train"))
    metric, (rows, folds) = _chosen_metric(draft, target), _folds(draft, policy)
    return Problem(asked, config, dataset, split, target, metric, rows, folds, draft.rows["test"])
