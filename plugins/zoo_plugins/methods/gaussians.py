"""Gaussian estimates of the two terms of a mutual information, each without its constant."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.nn import mlp

LOG_VARIANCE_BOUND, RIDGE, MOST_AXES = 2.0, 1e-3, 4


class Likelihood(nn.Module):
    """The bound on its variance keeps an encoder from gaining without end by falling silent."""

    def __init__(self, given_width: int, width: int) -> None:
        super().__init__()
        self.mean, self.variance = mlp(given_width, width, width), mlp(given_width, width, width)

    def forward(self, given: Tensor, values: Tensor) -> Tensor:
        """[B, given_width] and [B, width] → each value's log-density [B, width]"""
        log_variance = LOG_VARIANCE_BOUND * torch.tanh(self.variance(given) / LOG_VARIANCE_BOUND)
        squares: Tensor = (values - self.mean(given)).square()
        return -(squares / log_variance.exp() + log_variance) / 2


class Entropy(nn.Module):
    """Of a fixed random projection to a quarter of the width, or at most `MOST_AXES`.
    `previous` holds each group's sums over the batch before: of [1; x] [1; x]ᵀ."""

    previous: Tensor

    def __init__(self, width: int, groups: int) -> None:
        super().__init__()
        axes = min(max(1, width // 4), MOST_AXES)
        self.project = nn.Linear(width, axes).requires_grad_(False)
        self.register_buffer("previous", torch.zeros(groups, 1 + axes, 1 + axes))

    def forward(self, values: Tensor, members: Tensor) -> Tensor:
        """[B, width] and [B, groups] → the mean over the groups; one of under two rows adds 0"""
        points = F.pad(self.project(values).tanh(), (1, 0), value=1)
        latest = (members.T[:, None] * points.T) @ points
        sums = latest + self.previous
        self.previous.copy_(latest.detach())
        moments = sums / sums[:, :1, :1].clamp(min=1)
        covariances = moments[:, 1:, 1:] - moments[:, 1:, :1] * moments[:, :1, 1:]
        ridge = RIDGE * torch.eye(covariances.shape[1], device=values.device)
        roots: Tensor = torch.linalg.cholesky_ex(covariances + ridge).L
        return (roots.diagonal(dim1=1, dim2=2).log().sum(dim=1) * (sums[:, 0, 0] > 1)).mean()
