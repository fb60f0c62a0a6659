"""What several methods need."""

from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from zoo.errors import warn
from zoo.interfaces import Head, Setup

Weight = Annotated[float, Field(ge=0)]
Positive = Annotated[float, Field(gt=0)]


def warn_of_fixed_encoders(name: str, setup: Setup) -> None:
    """For a method that reaches the model only through its encoders."""
    if not any(p.requires_grad for e in setup.encoders.values() for p in e.parameters()):
        warn(
            f"The method {name!r} teaches this model nothing: it acts on the encoders, and they "
            f"have no weights to train. Add some, as in --encoder {next(iter(setup.encoders))}=mlp."
        )


def loss_of_present(head: Head, outputs: Tensor, labels: Tensor, present: Tensor) -> Tensor:
    """The head's loss, to which samples that are not `present` [B] add zero."""
    if not present.any():
        return outputs.sum() * 0  # DDP needs a gradient for every weight
    return head.loss(outputs[present], labels[present]) * present.float().mean()


def neutral_points(setup: Setup, given: float | None) -> Tensor:
    """[K]: what parts each target's low labels from its high ones, in the units of `Step.labels`.
    By default it is their median, or their mean if no label lies on one side of that."""
    labels = setup.labels
    if given is not None:
        offsets = setup.target.offsets or (0,) * labels.shape[1]
        return labels.new_tensor([given - offset for offset in offsets])
    median = labels.median(dim=0).values
    inside = (labels.amin(dim=0) < median) & (median < labels.amax(dim=0))
    return torch.where(inside, median, labels.mean(dim=0))


def reach(distances: Tensor) -> Tensor:
    """[N, K] → [K]: a positive distance that at most one in a hundred exceeds."""
    ordered = distances.sort(dim=0).values
    typical, largest = ordered[int(0.99 * (len(ordered) - 1))], ordered[-1]
    return torch.where(typical > 0, typical, torch.where(largest > 0, largest, 1))


def spread(distances: Tensor) -> Tensor:
    """[N, K] → [K]: their mean, which is positive, and which no absurd label decides."""
    mean = distances.minimum(reach(distances)).mean(dim=0)
    return torch.where(mean > 0, mean, 1)
