"""The optimiser, its schedule, and the moving average of the weights."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, optim

from zoo.config import TrainConfig
from zoo.model import Model

_OPTIMISERS: dict[str, Any] = {
    "adamw": partial(optim.AdamW, fused=True),
    "adam": partial(optim.Adam, fused=True),
    "rmsprop": optim.RMSprop,
    "sgd": partial(optim.SGD, momentum=0.9),
}


def rate_factor(settings: TrainConfig, step: int, total: int, halvings: int = 0) -> float:
    """The share of the peak rate at optimiser step `step`, counted from 0, of `total`."""
    warmup = int(settings.warmup * total)
    if step < warmup:
        return (step + 1) / (warmup + 1)
    progress = (step - warmup) / (total - warmup)
    return {
        "constant": 1.0,
        "linear": 1 - progress,
        "cosine": (1 + math.cos(math.pi * progress)) / 2,
        "plateau": 0.5**halvings,
    }[settings.schedule]


class Optimiser:
    def __init__(self, model: Model, settings: TrainConfig, steps_per_epoch: int) -> None:
        self.settings, self.steps_per_epoch = settings, steps_per_epoch
        by_rate: dict[float, list[Tensor]] = {}
        rates = {
            parameter: rate
            for part in model.parts
            for module, rate in part.learning_rates().items()
            for parameter in module.parameters()
        }
        for parameter in model.parameters():
            if parameter.requires_grad:
                by_rate.setdefault(rates.get(parameter, settings.lr), []).append(parameter)
        groups = [{"params": p, "lr": rate, "peak": rate} for rate, p in by_rate.items()]
        self.inner = _OPTIMISERS[settings.optimizer](groups, weight_decay=settings.weight_decay)
        self.parameters = [parameter for group in by_rate.values() for parameter in group]
        self.averages = [p.detach().clone() for p in self.parameters] if settings.average else []

    @torch.no_grad()
    def step(self, number: int, halvings: int) -> None:
        settings = self.settings
        if settings.clip:
            torch.nn.utils.clip_grad_norm_(self.parameters, settings.clip, foreach=True)
        factor = rate_factor(settings, number, settings.epochs * self.steps_per_epoch, halvings)
        for group in self.inner.param_groups:
            group["lr"] = group["peak"] * factor
        self.inner.step()
        self.inner.zero_grad()
        if self.averages:
            # Early on the window is a quarter of the steps so far, to forget the random start.
            window = min(settings.average * self.steps_per_epoch, (number + 1) / 4)
            torch._foreach_lerp_(self.averages, self.parameters, 1 / max(1, window))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the averaged weights into the model for a while."""
        pairs = list(zip(self.parameters, self.averages, strict=False))
        own = [parameter.detach().clone() for parameter, _ in pairs]
        for parameter, average in pairs:
            parameter.data.copy_(average)
        try:
            yield
        finally:
            for (parameter, _), before in zip(pairs, own, strict=True):
                parameter.data.copy_(before)

    def state(self) -> dict[str, Tensor]:
        state = {f"{number}/average": average for number, average in enumerate(self.averages)}
        for number, moments in self.inner.state_dict()["state"].items():
            state |= {f"{number}/{key}": value for key, value in moments.items()}
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        moments: dict[int, dict[str, Tensor]] = {}
        for name, value in state.items():
            number, key = name.split("/")
            if key == "average":
                self.averages[int(number)].copy_(value)
            else:
                moments.setdefault(int(number), {})[key] = value
        self.inner.load_state_dict(self.inner.state_dict() | {"state": moments})
