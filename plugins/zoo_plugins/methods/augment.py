from collections.abc import Iterator
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from zoo.interfaces import Method, Setup, Step, Stream, Streams
from zoo.nn import gather_steps, pool
from zoo.options import Rate
from zoo_plugins.methods.common import Weight

_MEASURED_ROWS, _PAIRS = 1024, 256
_MOST_LOG_SCALE, _WAVES = 0.7, 3


def levels_and_spreads(stream: Stream) -> Tensor:
    """[B, T, D] → [B, 2·D]: each channel's mean over time, then the log of its deviation; or NaN"""
    level = pool(stream, "mean")
    variance = pool(Stream((stream.values - level[:, None]).square(), stream.lengths), "mean")
    both = torch.cat([level, (variance + 1e-3).log() / 2], dim=1)
    return torch.where(stream.present(), both, torch.nan)


def like_pairs(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Rows, and for each another one of its class or with the nearest labels. Of equally near
    ones it takes the next, so that no row serves for all."""
    rows = torch.arange(len(labels), device=labels.device)
    if labels.is_floating_point():
        centred = (labels - labels.nanmean(dim=0)).nan_to_num()
        standard = centred / centred.abs().mean(dim=0).clamp(min=1e-30)
        distances = torch.cdist(standard, standard, p=1).double()
    else:
        distances = torch.where(labels[:, None] == labels, 0, torch.inf).double()
    ahead = (rows - rows[:, None]) % len(rows)
    nearest, partners = (distances + 1e-9 * ahead).fill_diagonal_(torch.inf).min(dim=1)
    return rows[nearest.isfinite()], partners[nearest.isfinite()]


def cropped(stream: Stream, shares: Tensor) -> Stream:
    """[B, T, D] → [B, T, D], without these `shares` [2, B] of each sample's start and end"""
    values, lengths = stream
    front, back = (shares * lengths).long()
    steps = torch.arange(values.shape[1], device=values.device) + front[:, None]
    return Stream(
        gather_steps(values, steps.clamp(max=values.shape[1] - 1)), lengths - front - back
    )


def warped(stream: Stream, amounts: Tensor) -> Stream:
    """[B, T, D] → [B, T, D], at a pace that varies smoothly by these `amounts` a [B, K]. With u
    from 0 to 1 over a sample, u shows what was at u + Σ_k a_k sin(kπu) / kπ."""
    values, last = stream.values, (stream.lengths[:, None] - 1).clamp(min=0)
    u = (torch.arange(values.shape[1], device=values.device) / last.clamp(min=1)).clamp(max=1)
    waves = torch.pi * torch.arange(1, amounts.shape[1] + 1, device=values.device)
    lag = ((u[:, None] * waves[:, None]).sin() * (amounts / waves)[:, :, None]).sum(dim=1)
    places = ((u + lag).clamp(0, 1) * last).to(values.dtype)
    below = places.long()
    start, end = (gather_steps(values, steps) for steps in (below, torch.minimum(below + 1, last)))
    return Stream(start.lerp(end, (places - below)[:, :, None]), stream.lengths)


def jittered(stream: Stream, amounts: Tensor) -> Stream:
    """[B, T, D] → [B, T, D], plus noise of `amounts` [B] times each channel's typical change"""
    values, lengths = stream
    changes = (values[:, 1:] - values[:, :-1]) * stream.mask()[:, 1:]
    typical = (changes.square().sum(dim=1) / (lengths[:, None] - 1).clamp(min=1)).sqrt()
    # Uniform numbers with a deviation of 1, which a CPU draws sooner than normal ones.
    noise = torch.empty_like(values).uniform_(-(3**0.5), 3**0.5)
    return Stream(torch.addcmul(values, noise, (typical * amounts[:, None])[:, None]), lengths)


class Augment(Method):
    """Crops each training sequence, adds noise, varies its pace, and shifts and scales channels.

        x ← level + shift · a + (x − level) ⊙ exp(scale · b)

    `level` is the sample's mean over time. [a; b] is normal, with the covariance that all
    sequences' levels and log deviations have among training samples of like labels. So it varies
    what such samples differ in, and spares a level that is the label. It grows from nothing over
    the first epochs, so that where it does harm, validation selects one of those.

    The noise keeps a network from knowing a sample by its ripples. All of a sample's sequences
    lose the same shares of their ends, and keep one pace. Vectors and text stay as they are.
    """

    capturable = True

    contrasts: Tensor
    strength: Tensor

    def __init__(
        self,
        setup: Setup,
        *,
        crop: Annotated[float, Field(ge=0, lt=0.5), "most that is cut from each end"] = 0.2,
        warp: Annotated[Rate, "most that each of three slow waves changes the pace"] = 0.4,
        shift: Annotated[Weight, "of the levels, in units of like samples' differences"] = 1.0,
        scale: Annotated[Weight, "of the deviations, in the same way"] = 1.0,
        jitter: Annotated[Weight, "noise, in units of the change from step to step"] = 0.5,
        chance: Annotated[float, Field(ge=0, le=1), "that a sample is changed"] = 0.75,
        ramp: Annotated[Weight, "share of the epochs over which a and b grow"] = 0.4,
    ) -> None:
        super().__init__(setup)
        kinds = {kind for kind, _ in setup.inputs.values()}
        # A text cannot be cropped or warped, so neither is what a fusion may read in step with it.
        with_words = setup.fusion.takes != "vectors" and kinds - {"vector", "sequence"}
        self.crop, self.warp = 0 if with_words else crop, 0 if with_words else warp
        self.shift, self.scale = shift, scale
        self.jitter, self.chance, self.ramp = jitter, chance, ramp * setup.epochs
        self.sizes = {
            n: 2 * width for n, (kind, width) in setup.inputs.items() if kind == "sequence"
        }
        # Its product with its transpose is the covariance.
        self.register_buffer("contrasts", torch.zeros(_PAIRS, sum(self.sizes.values())))
        self.register_buffer("strength", torch.ones(()))

    def before_epoch(self, epoch: int, steps: Iterator[Step]) -> None:
        self.strength.fill_(min(1, epoch / self.ramp) if self.ramp else 1)
        if epoch == 0 and self.sizes:
            self._measure(steps)

    def _measure(self, steps: Iterator[Step]) -> None:
        summaries, labels = list[Tensor](), list[Tensor]()
        while sum(map(len, labels)) < _MEASURED_ROWS and (step := next(steps, None)):
            each = [levels_and_spreads(step.inputs[name]) for name in self.sizes]
            summaries.append(torch.cat(each, dim=1))
            labels.append(step.labels)
        first, second = like_pairs(torch.cat(labels)[:_MEASURED_ROWS])
        differences = torch.cat(summaries)[first[:_PAIRS]] - torch.cat(summaries)[second[:_PAIRS]]
        counts = differences.isfinite().sum(dim=0).clamp(min=1)
        self.contrasts[: len(differences)] = differences.nan_to_num() / (2 * counts).sqrt()

    def augment(self, inputs: Streams) -> Streams:
        varied, count = dict(inputs), len(next(iter(inputs.values())).lengths)
        draws = torch.rand(3, count, device=self.strength.device)
        chosen = draws[0] < self.chance
        shares = draws[1:] * chosen * self.crop
        normal = torch.randn(count, _PAIRS, device=draws.device) * (chosen * self.strength)[:, None]
        drawn = (normal @ self.contrasts).unsqueeze(1).split(list(self.sizes.values()), dim=2)
        waves = draws.new_empty(count, _WAVES if self.warp else 0)
        paces = waves.uniform_(-self.warp, self.warp) * chosen[:, None]
        for name, own in zip(self.sizes, drawn, strict=False):
            stream = cropped(inputs[name], shares) if self.crop else inputs[name]
            stream = jittered(stream, chosen * self.jitter) if self.jitter else stream
            stream = warped(stream, paces) if self.warp else stream
            shift, scale = own.chunk(2, dim=2)
            factor = (self.scale * scale).clamp(-_MOST_LOG_SCALE, _MOST_LOG_SCALE).exp()
            offset = pool(stream, "mean")[:, None] * (1 - factor) + self.shift * shift
            varied[name] = Stream(torch.addcmul(offset, stream.values, factor), stream.lengths)
        return varied
