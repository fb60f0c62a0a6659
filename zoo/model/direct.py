"""The head of a model whose fusion gives the outputs itself."""

from collections.abc import Callable
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.interfaces import Head, Target
from zoo.io.arrays import Array
from zoo.metrics import Scores
from zoo.model.heads import Heads
from zoo.tasks import Joint

_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "classification": F.cross_entropy,
    "multilabel": F.binary_cross_entropy_with_logits,
}


class Direct(Head):
    """Passes on one task's outputs, which begin at column `start`. The head that the config names
    only scores them. The loss of numbers is their absolute error, in units of their spread."""

    spread: Tensor

    def __init__(self, named: Head, target: Target, start: int = 0) -> None:
        super().__init__(target.outputs, target)
        self.named, self.start = [named], start  # in a list, so that its weights are not saved
        self.register_buffer("spread", torch.ones(target.outputs))

    @property
    def task(self) -> str:  # type: ignore[override]
        return self.target.task

    def sign(self, metric: str) -> int:  # type: ignore[override]
        return self.named[0].sign(metric)

    def prepare(self, labels: Tensor) -> None:
        if self.task not in _LOSSES:
            spread = (labels.double() - labels.median(dim=0).values).abs().mean(dim=0)
            self.spread.copy_(torch.where(spread > 0, spread, 1))

    def forward(self, features: Tensor) -> Tensor:
        """[B, all tasks' outputs] → [B, this task's]"""
        return features[:, self.start : self.start + self.target.outputs]

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if self.task in _LOSSES:
            return _LOSSES[self.task](outputs, labels)
        return ((outputs - labels).abs() / self.spread).mean()

    def metrics(self, predictions: Array, labels: Array) -> Scores:
        self.named[0].target = self.target
        return self.named[0].metrics(predictions, labels)


def direct_head(named: Head, target: Target) -> Head:
    if not (isinstance(named, Heads) and isinstance(target, Joint)):
        return Direct(named, target)
    starts = accumulate((part.outputs for part in target.parts), initial=0)
    heads = list(map(Direct, named.each, target.parts, starts))
    return Heads(target.outputs, target, heads, named.weights)
