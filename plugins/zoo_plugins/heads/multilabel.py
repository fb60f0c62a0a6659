import torch.nn.functional as F
from torch import Tensor, nn

from zoo.interfaces import Head, Target


class Multilabel(Head):
    """One logit for each label, trained by binary cross-entropy.

    The checkpoint is selected by the loss, since accuracy rewards never predicting a rare label.
    """

    task = "multilabel"

    def __init__(self, width: int, target: Target) -> None:
        super().__init__(width, target)
        self.linear = nn.Linear(width, target.outputs)

    def forward(self, features: Tensor) -> Tensor:
        """[B, width] → logits [B, labels]"""
        logits: Tensor = self.linear(features)
        return logits

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(outputs, labels)
