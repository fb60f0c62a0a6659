from typing import Annotated

import torch.nn.functional as F
from torch import Tensor, nn

from zoo.interfaces import Head, Target
from zoo.options import Rate


class Classification(Head):
    """A linear map to one logit for each class, trained by cross-entropy."""

    task = "classification"
    monitor = "accuracy"

    def __init__(
        self,
        width: int,
        target: Target,
        *,
        smoothing: Annotated[Rate, "label smoothing"] = 0.0,
    ) -> None:
        super().__init__(width, target)
        self.smoothing = smoothing
        self.linear = nn.Linear(width, target.outputs)

    def forward(self, features: Tensor) -> Tensor:
        """[B, width] → logits [B, classes]"""
        logits: Tensor = self.linear(features)
        return logits

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(outputs, labels, label_smoothing=self.smoothing)
