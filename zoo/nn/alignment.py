"""Bringing sequences of different lengths onto one time axis, sample by sample."""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.nn.pooling import gather_steps
from zoo.options import Resampling
from zoo.stream import Stream, Streams


def common_lengths(streams: Streams) -> Tensor:
    """[B]: each sample's longest length, which aligned streams share."""
    return torch.stack([stream.lengths for stream in streams.values()]).amax(dim=0)


def resample(stream: Stream, lengths: Tensor, steps: int, how: Resampling = "mean") -> Stream:
    """[B, T, D] → [B, steps, D], each sample stretched or shrunk to its entry in `lengths`.

    `mean` averages the source steps that overlap each new step; `nearest` takes the middle one.
    """
    values, source = stream.values, stream.lengths[:, None]
    new_lengths = lengths * (stream.lengths > 0)
    if values.shape[1] == 1:
        return Stream(values.expand(-1, steps, -1), new_lengths)
    target = lengths.clamp(min=1)[:, None]
    step = torch.minimum(torch.arange(steps, device=values.device), target - 1)
    if how == "nearest":
        return Stream(gather_steps(values, (2 * step + 1) * source // (2 * target)), new_lengths)
    start = step * source // target
    stop = ((step + 1) * source + target - 1) // target
    totals = F.pad(values.cumsum(dim=1), (0, 0, 1, 0))
    count = (stop - start).clamp(min=1).unsqueeze(2)
    mean = (gather_steps(totals, stop) - gather_steps(totals, start)) / count
    # A window of one step is copied, so that equal lengths pass without rounding.
    return Stream(torch.where(count == 1, gather_steps(values, start), mean), new_lengths)


def align(
    streams: Streams, anchor: str, how: Resampling = "mean", steps: int | None = None
) -> dict[str, Stream]:
    """[B, T_m, D_m] → [B, steps, D_m], at the anchor's length or, without it, the longest.

    `steps` must cover every sample's new length. It defaults to the longest T_m.
    """
    values, own = streams[anchor]
    lengths = torch.where(own > 0, own, common_lengths(streams))
    steps = steps or reduce(torch.sym_max, [stream.values.shape[1] for stream in streams.values()])
    return {
        name: Stream(F.pad(values, (0, 0, 0, steps - values.shape[1])), own)
        if name == anchor
        else resample(stream, lengths, steps, how)
        for name, stream in streams.items()
    }
