from typing import Annotated, Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.interfaces import Head, Target

_LOSSES = {"l1": nn.L1Loss, "mse": nn.MSELoss, "huber": nn.HuberLoss}


class Regression(Head):
    """A linear map to one or several numbers.

    It learns in units of each target's deviation from its training median, so that labels on
    any scale train alike. Predictions and scores are in the labels' own units.
    """

    task = "regression"
    monitor = "mae"

    centre: Tensor
    scale: Tensor

    def __init__(
        self,
        width: int,
        target: Target,
        *,
        loss: Annotated[Literal["l1", "mse", "huber"], "what training minimises"] = "l1",
        bounds: Annotated[
            tuple[float, float] | None, "squash into [low, high] by a sigmoid"
        ] = None,
    ) -> None:
        super().__init__(width, target)
        if bounds and bounds[0] >= bounds[1]:
            raise ZooError(f"`bounds` must be [low, high] with low below high, not {list(bounds)}.")
        self.bounds, self.criterion = bounds, _LOSSES[loss]()
        self.linear = nn.Linear(width, target.outputs)
        self.register_buffer("centre", torch.zeros(target.outputs))
        self.register_buffer("scale", torch.ones(target.outputs))

    def prepare(self, labels: Tensor) -> None:
        self.centre.copy_(labels.median(dim=0).values)
        distances = (labels.double() - self.centre).abs()
        # A few absurd labels must not set the units of all the others.
        typical = distances.sort(dim=0).values[int(0.9 * (len(labels) - 1))]
        deviation = distances.minimum(torch.where(typical > 0, 30 * typical, torch.inf)).mean(dim=0)
        self.scale.copy_(torch.where(deviation > 0, deviation, 1))

    def forward(self, features: Tensor) -> Tensor:
        """[B, width] → [B, K]"""
        outputs = self.linear(features)
        if self.bounds:
            low, high = self.bounds
            return low + (high - low) * F.sigmoid(outputs)
        return torch.addcmul(self.centre, outputs, self.scale)

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        loss: Tensor = self.criterion(outputs / self.scale, labels / self.scale)
        return loss
