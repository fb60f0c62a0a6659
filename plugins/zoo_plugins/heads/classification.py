from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.interfaces import Target
from zoo.options import Rate
from zoo_plugins.heads.weighting import Focal, WeightedHead, Weights


class Classification(WeightedHead):
    """A linear map to one logit for each class, trained by cross-entropy.

    A sample counts by its class's weight. `balanced` gives every class the same total. Weights
    take the place of the decision rule for rare classes.
    """

    task = "classification"
    monitor = "accuracy"

    def __init__(
        self,
        width: int,
        target: Target,
        *,
        smoothing: Annotated[Rate, "label smoothing"] = 0.0,
        weights: Annotated[Weights, "`balanced`, or by class name; others weigh 1"] = None,
        focal: Focal = 0.0,
    ) -> None:
        super().__init__(width, target, target.classes, weights, focal)
        self.smoothing = smoothing

    def prepare(self, labels: Tensor) -> None:
        if self.balanced and self.weights is not None:
            counts = labels.bincount(minlength=len(self.weights))
            even = len(labels) / counts.count_nonzero()
            self.weights.copy_(torch.where(counts > 0, even / counts, 1))

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        if self.weights is None and not self.focal:
            return F.cross_entropy(outputs, labels, label_smoothing=self.smoothing)
        each = self.focused(-outputs.log_softmax(dim=1))
        losses = each.gather(1, labels[:, None])[:, 0].lerp(each.mean(dim=1), self.smoothing)
        return (losses if self.weights is None else losses * self.weights[labels]).mean()
