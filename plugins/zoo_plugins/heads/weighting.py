"""Class weights and focal loss, for the heads that choose between classes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.errors import unknown
from zoo.interfaces import Head, Target

Weights = Literal["balanced"] | dict[str, Annotated[float, Field(gt=0)]] | None
Focal = Annotated[float, Field(ge=0), "γ of the focal loss, which discounts easy samples; try 2"]


class WeightedHead(Head):
    """A linear map to one logit for each of `names`, which may each have a weight."""

    weights: Tensor | None

    def __init__(
        self, width: int, target: Target, names: Sequence[str], weights: Weights, focal: float
    ) -> None:
        # Weights move the answers towards rare classes, so the target must not do so again.
        super().__init__(width, replace(target, shares=(), correction=0.0) if weights else target)
        self.linear = nn.Linear(width, target.outputs)
        self.balanced, self.focal = weights == "balanced", focal
        given = weights if isinstance(weights, dict) else {}
        for name in given:
            if name not in names:
                raise unknown("name in the head's `weights`:", name, names)
        values = torch.tensor([float(given.get(name, 1)) for name in names]) if weights else None
        self.register_buffer("weights", values, persistent=self.balanced)

    def forward(self, features: Tensor) -> Tensor:
        """[B, width] → logits [B, names]"""
        logits: Tensor = self.linear(features)
        return logits

    def focused(self, surprise: Tensor) -> Tensor:
        """−log p → −(1 − p)^γ log p"""
        if not self.focal:
            return surprise
        # At p = 1, a γ below 1 has no finite slope.
        return surprise * (-torch.expm1(-surprise)).clamp(min=1e-12) ** self.focal
