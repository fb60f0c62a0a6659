"""The optimiser, its schedule, and the moving average of the weights."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from zoo.config import TrainConfig
from zoo.errors import ZooError
from zoo.training.bulk import grouped, swap
from zoo.training.descent import Descent
from zoo.training.objective import Objective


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
    """If `static`, the gradients and rates are tensors that never move, as a graph needs."""

    def __init__(
        self, objective: Objective, settings: TrainConfig, steps_per_epoch: int, static: bool
    ) -> None:
        self.settings, self.steps_per_epoch, self.static = settings, steps_per_epoch, static
        device = objective.model.device
        on_gpu = static and device.type == "cuda"
        by_rate: dict[float, list[Tensor]] = {}
        rates = {
            parameter: rate
            for part in objective.parts
            for module, rate in part.learning_rates().items()
            for parameter in module.parameters()
        }
        for parameter in objective.parameters():
            if parameter.requires_grad:
                by_rate.setdefault(rates.get(parameter, settings.lr), []).append(parameter)
        if not by_rate:
            raise ZooError("Every weight is frozen, so there is nothing to train. Freeze less.")
        groups: list[dict[str, Any]] = [
            {"params": p, "lr": rate, "peak": rate} for rate, p in by_rate.items()
        ]
        self.parameters = [parameter for group in by_rate.values() for parameter in group]
        if static:
            for group in groups:
                group["lr"] = torch.tensor(group["peak"], device=device)
            for weight in self.parameters:
                weight.grad = torch.zeros_like(weight)
        self.inner = Descent(settings.optimizer, groups, settings.weight_decay, on_gpu)
        self.averages = [p.detach().clone() for p in self.parameters] if settings.average else []

    def schedule(self, number: int, halvings: int) -> float:
        """Set the rates of step `number`. Returns the scheduled value of `train.lr`."""
        settings = self.settings
        factor = rate_factor(settings, number, settings.epochs * self.steps_per_epoch, halvings)
        for group in self.inner.param_groups:
            if self.static:
                group["lr"].fill_(group["peak"] * factor)
            else:
                group["lr"] = group["peak"] * factor
        return settings.lr * factor

    @contextmanager
    def adding_gradients(self) -> Iterator[None]:
        """Around a backward pass with static gradients: one kernel adds to all, not one to each."""
        static = {weight: weight.grad for weight in self.parameters if weight.grad is not None}
        for weight in static:
            weight.grad = None
        try:
            yield
            if new := {own: w.grad for w, own in static.items() if w.grad is not None}:
                torch._foreach_add_(list(new), list(new.values()))
        finally:
            for weight, own in static.items():
                weight.grad = own

    def step(self) -> None:
        if self.settings.clip:
            torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.clip, foreach=True)
        self.inner.step()
        if self.static:
            torch._foreach_zero_([p.grad for p in self.parameters if p.grad is not None])
        for weight in () if self.static else self.parameters:
            weight.grad = None

    @torch.no_grad()
    def average(self, number: int) -> None:
        if self.averages:
            # Early on the window is a quarter of the steps so far, to forget the random start.
            window = min(self.settings.average * self.steps_per_epoch, (number + 1) / 4)
            torch._foreach_lerp_(self.averages, self.parameters, 1 / max(1, window))

    def tensors(self) -> list[Tensor]:
        """All that a step changes. What it creates on first use comes last."""
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        moments = [value for state in self.inner.state.values() for value in state.values()]
        return [*self.parameters, *gradients, *moments]

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Put the averaged weights into the model for a while."""
        self._swap_averages()
        try:
            yield
        finally:
            self._swap_averages()

    @torch.no_grad()
    def _swap_averages(self) -> None:
        for pair in zip(grouped(self.parameters), grouped(self.averages), strict=False):
            swap(*pair)

    def state(self) -> dict[str, Tensor]:
        state = {f"{number}/average": average for number, average in enumerate(self.averages)}
        for number, weight in enumerate(self.parameters):
            moments = self.inner.state.get(weight, {})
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
        for place, saved in moments.items():
            self.inner.restore(self.parameters[place], saved)
