from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.interfaces import Target
from zoo_plugins.heads.weighting import Focal, WeightedHead, Weights


class Multilabel(WeightedHead):
    """One logit for each label, trained by binary cross-entropy.

    The checkpoint is selected by the loss, since accuracy rewards never predicting a rare label.
    A label's weight counts where it is present. `balanced` gives both its sides the same total.
    Weights take the place of the decision rule for rare labels.
    """

    task = "multilabel"

    def __init__(
        self,
        width: int,
        target: Target,
        *,
        weights: Annotated[Weights, "`balanced`, or by label; others weigh 1"] = None,
        focal: Focal = 0.0,
    ) -> None:
        super().__init__(width, target, target.names, weights, focal)

    def prepare(self, labels: Tensor) -> None:
        if self.balanced and self.weights is not None:
            present, absent = labels.sum(dim=0), (1 - labels).sum(dim=0)
            self.weights.copy_(torch.where(present * absent > 0, absent / present, 1))

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if not self.focal:
            return F.binary_cross_entropy_with_logits(outputs, labels, pos_weight=self.weights)
        losses = self.focused(F.binary_cross_entropy_with_logits(outputs, labels, reduction="none"))
        weights = 1 if self.weights is None else torch.where(labels > 0.5, self.weights, 1)
        return (losses * weights).mean()
