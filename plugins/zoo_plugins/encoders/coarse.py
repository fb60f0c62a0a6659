from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.interfaces import Encoder, Stream
from zoo.nn import shorten
from zoo.options import Width


def changes(stream: Stream) -> Tensor:
    """[B, T, D] → [B, T, D]: each step less the one before, scaled to a mean square of about 1 in
    each sample. A smooth signal's changes are too small to learn from as they are."""
    values, lengths = stream
    change = (values - torch.cat([values[:, :1], values], dim=1)[:, :-1]) * stream.mask()
    power = change.square().mean(dim=2).sum(dim=1) / (lengths - 1).clamp(min=1)
    return change * (power + 1e-3).rsqrt()[:, None, None]


class Coarse(Encoder):
    """A signal as a few steps, for a fusion that reads it step by step. It has no weights.

    Each step holds the mean of a stretch, its change from the stretch before, and the deviation
    within the stretch, which keeps what is too quick for the mean.
    """

    def __init__(
        self,
        width: int,
        *,
        steps: Annotated[Width, "longer sequences are averaged down to this many steps"] = 16,
    ) -> None:
        super().__init__()
        self.out_width, self.steps = 3 * width, steps

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, min(T, steps), 3·width]"""
        means = shorten(stream, self.steps)
        squares = shorten(Stream(stream.values.square(), stream.lengths), self.steps).values
        deviations = 2 * (F.relu(squares - means.values.square()) + 0.01).sqrt() - 0.2
        return Stream(torch.cat([means.values, changes(means), deviations], dim=2), means.lengths)
