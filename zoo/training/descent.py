"""torch's update rules without its optimiser classes, whose first use imports the compiler, which
takes longer than many a run."""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.adamw import adamw
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

_ADAM = ("step", "exp_avg", "exp_avg_sq")
_MOMENTS = {
    "adamw": _ADAM,
    "adam": _ADAM,
    "rmsprop": ("step", "square_avg"),
    "sgd": ("momentum_buffer",),
}
_BETAS: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False}
_SMOOTHING: dict[str, Any] = {"alpha": 0.99, "eps": 1e-8, "momentum": 0, "centered": False}
_MOMENTUM: dict[str, Any] = {"momentum": 0.9, "dampening": 0, "nesterov": False}


class Descent:
    """`adamw`, `adam`, `rmsprop`, or `sgd` with a momentum of 0.9, otherwise at torch's defaults.
    Each group has `params` and an `lr`. If `capturable`, a step reads no value on the host."""

    def __init__(
        self,
        rule: str,
        groups: Iterable[dict[str, Any]],
        weight_decay: float = 0.0,
        capturable: bool = False,
    ) -> None:
        self.rule, self.param_groups = rule, list(groups)
        self.weight_decay, self.capturable = weight_decay, capturable
        self.state: dict[Tensor, dict[str, Tensor]] = {}

    def moments(self, weight: Tensor) -> dict[str, Tensor]:
        """They are made on first use. RMSprop counts its steps on the host, if it may."""
        if weight not in self.state:
            place = "cpu" if self.rule == "rmsprop" and not self.capturable else weight.device
            step = torch.zeros((), dtype=torch.float32, device=place)
            self.state[weight] = {
                key: step if key == "step" else torch.zeros_like(weight)
                for key in _MOMENTS[self.rule]
            }
        return self.state[weight]

    def restore(self, weight: Tensor, saved: Mapping[str, Tensor]) -> None:
        """A fused step trusts the shapes of its moments, and would write outside a short one."""
        own = self.moments(weight)
        if {k: v.shape for k, v in saved.items()} != {k: v.shape for k, v in own.items()}:
            raise ValueError("the optimiser's state does not fit the model")
        for key, value in saved.items():
            own[key].copy_(value)

    @torch.no_grad()
    def step(self) -> None:
        for group in self.param_groups:
            if weights := [weight for weight in group["params"] if weight.grad is not None]:
                self._update(weights, group["lr"])

    def _update(self, weights: list[Any], rate: Any) -> None:
        grads = [weight.grad for weight in weights]
        moments: list[Any] = list(
            map(list, zip(*(self.moments(weight).values() for weight in weights), strict=True))
        )
        shared = {"lr": rate, "weight_decay": self.weight_decay, "maximize": False}
        if self.rule == "sgd":
            sparse = any(grad.is_sparse for grad in grads)
            fused = self.capturable or None
            sgd(weights, grads, moments[0], sparse, fused=fused, **_MOMENTUM, **shared)
            return
        shared |= {"capturable": self.capturable, "has_complex": any(map(torch.is_complex, grads))}
        if self.rule == "rmsprop":
            rmsprop(weights, grads, moments[1], [], [], moments[0], **_SMOOTHING, **shared)
        else:
            rule = adamw if self.rule == "adamw" else adam
            steps, means, squares = moments
            rule(weights, grads, means, squares, [], steps, fused=True, **_BETAS, **shared)
