import math

import torch
from torch import Tensor

from zoo.interfaces import Target
from zoo_plugins.heads.regression import Regression

_HEADROOM = math.log(3)


class Skewed(Regression):
    """Regression for amounts with a long tail, such as prices and counts, on a log scale.

        y = unit · sinh(Lin z),   loss = |asinh(y / unit) − asinh(label / unit)|

    Below `unit` the scale is linear, so zero and negative labels are allowed. If there are any,
    it is the size of a small label, and else it lies below nearly all. On either scale this loss
    aims at the median, as the MAE does. No prediction lies much beyond three times the most
    extreme training label.
    """

    unit: Tensor
    limit: Tensor

    def __init__(self, width: int, target: Target) -> None:
        super().__init__(width, target)
        self.register_buffer("unit", torch.ones(target.outputs))
        self.register_buffer("limit", torch.full((target.outputs,), 20.0))

    def prepare(self, labels: Tensor) -> None:
        sizes = labels.abs().masked_fill(labels == 0, torch.nan)
        tiny, small = (sizes.nanquantile(share, dim=0) for share in (0.01, 0.1))
        self.unit.copy_(torch.where((labels <= 0).any(dim=0), small, tiny / 3).nan_to_num(1))
        logs = (labels / self.unit).asinh()
        self.limit.copy_(logs.abs().amax(dim=0) + _HEADROOM)
        super().prepare(logs)

    def forward(self, features: Tensor) -> Tensor:
        """[B, width] → [B, K]"""
        logs = super().forward(features)
        # The gradient passes the limit, so that an output which starts beyond it comes back.
        limited = logs.detach().clamp(-self.limit, self.limit) + (logs - logs.detach())
        return limited.sinh() * self.unit

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return super().loss((outputs / self.unit).asinh(), (labels / self.unit).asinh())
