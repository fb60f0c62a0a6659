"""The experts of `blend` that read a modality's own features, as `linear` and `forest` do."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from zoo.interfaces import Stream
from zoo.nn import pool
from zoo_plugins.encoders.columns import Columns

_NARROW, _KNOTS = 8, 17
_NO_GAP, _LEAST_GAP = 1e-5, 1e-3
"""Between quantiles. Steeper ramps would magnify rounding errors."""


def statistics(stream: Stream) -> Tensor:
    """[B, T, D] → [B, 4·D]: each channel's mean, log deviation, maximum and minimum"""
    values, lengths = stream
    mean = pool(stream, "mean")
    variance = pool(Stream((values - mean[:, None]).square(), lengths), "mean")
    extremes = pool(stream, "max"), -pool(Stream(-values, lengths), "max")
    return torch.cat([mean, (variance + 1e-6).log() / 2, *extremes], dim=1)


class LinearExpert(nn.Module):
    """A linear map of the modalities' means. Those of a wide one are scaled down."""

    def __init__(self, widths: Mapping[str, int], out_width: int) -> None:
        super().__init__()
        self.widths, self.out_width = dict(widths), out_width
        self.linear = nn.Linear(sum(widths.values()), out_width)
        nn.init.zeros_(self.linear.weight)

    def forward(self, summaries: Mapping[str, Stream]) -> Tensor:
        """[B, 1, at least D_m] each, which begin with the means → [B, out_width]"""
        means = [
            summaries[name].values[:, 0, :width] * min(1, _NARROW / width) ** 0.5
            for name, width in self.widths.items()
        ]
        features: Tensor = self.linear(torch.cat(means, dim=1))
        return features


class StatisticsExpert(nn.Module):
    """`columns` on the ranks that the sequences' `statistics` have among the training rows. So,
    as for a tree, it makes no odds if they span orders of magnitude."""

    starts: Tensor
    slopes: Tensor

    def __init__(self, widths: Mapping[str, int], out_width: int) -> None:
        super().__init__()
        self.names, self.out_width, width = list(widths), out_width, 4 * sum(widths.values())
        self.columns = Columns(width, hidden=out_width, ramps=24, dropout=0)
        self.register_buffer("starts", torch.zeros(width, _KNOTS - 1))
        self.register_buffer("slopes", torch.zeros(width, _KNOTS - 1))

    @property
    def measured(self) -> bool:
        return bool(self.slopes.any())

    def joined(self, summaries: Mapping[str, Stream]) -> Tensor:
        """[B, 1, 4·D_m] each → [B, Σ 4·D_m], with NaN for an absent modality"""
        own = [summaries[name] for name in self.names]
        return torch.cat([torch.where(s.present(), s.values[:, 0], torch.nan) for s in own], dim=1)

    def measure(self, joined: Tensor) -> None:
        shares = torch.linspace(0.01, 0.99, _KNOTS).to(joined)
        knots = joined.nanquantile(shares, dim=0).T.nan_to_num()
        self.starts.copy_(knots[:, :-1])
        self.slopes.copy_((knots.diff() > _NO_GAP) / knots.diff().clamp(min=_LEAST_GAP))

    def forward(self, summaries: Mapping[str, Stream]) -> Tensor:
        """[B, 1, 4·D_m] each → [B, out_width]"""
        risen = ((self.joined(summaries)[:, :, None] - self.starts) * self.slopes).clamp(0, 1)
        ranks = ((risen - 0.5) * (self.slopes > 0)).mean(dim=2).nan_to_num()
        features: Stream = self.columns(Stream.of(ranks * 12**0.5))  # at a deviation of 1
        return features.values[:, 0]
