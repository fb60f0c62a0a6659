"""What `linear` and `forest` share: the features, and one learner for each task."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.data import Array
from zoo.errors import warn
from zoo.interfaces import FittedFusion, Fitting, Labels, Problem, Stream, Streams, Target, Wiring
from zoo_plugins.encoders.words import Words
from zoo_plugins.fusions.classical.features import Bag, Design, Features
from zoo_plugins.fusions.classical.selection import Settings
from zoo_plugins.fusions.classical.stored import Stored
from zoo_plugins.fusions.classical.units import Units

MAX_VALUES = 2**28
"""Of dense training features, which is 1 GB."""


class Learner(Stored, ABC):
    """For one task."""

    def __init__(self, target: Target) -> None:
        super().__init__()
        self.task, self.outputs = target.task, target.outputs
        self.units = Units(target.outputs)

    @abstractmethod
    def fit(self, train: Design, valid: Design, problem: Problem, seed: int) -> Settings:
        """`train` holds the labelled rows alone. Returns the settings that it has chosen."""

    @abstractmethod
    def forward(self, dense: Tensor, words: Bag | None) -> Tensor:
        """[B, F], and B sparse rows → values or logits [B, outputs]"""

    @abstractmethod
    def fits(self, features: Features) -> bool:
        """Whether a loaded state agrees with itself and the features."""


def _check_loaded(fusion: "Classical", keys: Any) -> None:
    features, device = fusion.features, fusion.features.presence.device
    whole = all(own.fits(features) for own in fusion.each) and all(
        len(own.vocabulary) == len(own.rarity) > 0 for own in features.ngrams.values()
    )
    streams = {n: Stream.of(torch.zeros(2, w, device=device)) for n, w in fusion.widths.items()}
    if not whole or fusion(streams).shape != (2, fusion.out_width):
        raise RuntimeError("its fitted values do not hold together")


class Classical(FittedFusion):
    takes = "sequences"
    min_modalities = 1

    def __init__(self, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.widths = dict(widths)
        self.register_load_state_dict_post_hook(_check_loaded)  # type: ignore[no-untyped-call]

    @abstractmethod
    def learner(self, target: Target) -> Learner: ...

    def connect(self, wiring: Wiring) -> None:
        super().connect(wiring)
        texts = [name for name, encoder in wiring.encoders.items() if isinstance(encoder, Words)]
        self.features = Features(self.widths, texts)
        self.each = [self.learner(target) for target in wiring.tasks]
        self.learners = nn.ModuleList(self.each)

    def _rows_that_fit(self, problems: list[Problem]) -> Array:
        """[N], true for all, or for an even sample that has each task's first labelled row."""
        count, width = len(problems[0].train.known), self.features.width
        kept = np.random.default_rng(0).permutation(count) < MAX_VALUES // width
        kept[[problem.train.known.argmax() for problem in problems]] = True
        if not kept.all():
            warn(
                f"With {width:,} features, {type(self).__name__.lower()} is fitted on a sample of "
                f"{kept.sum():,} of the {count:,} training rows."
            )
        return kept

    def fit(self, fitting: Fitting) -> dict[str, Any]:
        from sklearn.exceptions import ConvergenceWarning

        self.features.fit(fitting.train())
        problems, chosen = list(fitting.problems), Settings()
        kept = self._rows_that_fit(problems)
        train = self.features.design(fitting.train(), kept)
        valid = self.features.design(fitting.valid(), np.ones_like(problems[0].valid.known))
        for learner, problem in zip(self.each, problems, strict=True):
            known, values = problem.train
            sample = Labels(known[kept], values[kept[known]])
            with warnings.catch_warnings():
                # Validation judges a fit that was stopped early, and the classes are settled.
                warnings.simplefilter("ignore", ConvergenceWarning)
                warnings.filterwarnings("ignore", "The number of unique classes")
                own = replace(problem, train=sample)
                settings = learner.fit(train[sample.known], valid, own, fitting.seed)
            suffix = f".{problem.target.names[0]}" if problems[1:] else ""
            chosen |= {key + suffix: value for key, value in settings.items()}
        return chosen

    def forward(self, streams: Streams) -> Tensor:
        """{name: [B, T_m, D_m]} → values or logits [B, the target's outputs]"""
        dense, bags = self.features(streams)
        words = self.features.joined(bags)
        return torch.cat([learner(dense, words) for learner in self.each], dim=1)
