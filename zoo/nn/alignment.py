"""Bringing sequences of different lengths onto one time axis, sample by sample."""

from functools import reduce

import torch
import torch.nn.functional as F
from torch import Tensor

from zoo.interfaces import Stream, Streams
from zoo.nn.bfloat16 import keeps_float32
from zoo.nn.pooling import gather_steps
from zoo.options import Resampling


def common_lengths(streams: Streams) -> Tensor:
    """[B]: each sample's longest length, which aligned streams share."""
    return torch.stack([stream.lengths for stream in streams.values()]).amax(dim=0)


@keeps_float32
def resample(
    stream: Stream, lengths: Tensor, steps: int, how: Resampling = "mean", at: Tensor | None = None
) -> Stream:
    """[B, T, D] → [B, steps, D], each sample stretched or shrunk to its entry in `lengths`.

    `mean` averages the source steps that overlap each new step; `nearest` takes the middle one.
    `at` [B, steps] picks some of the new steps, in place of all in order.
    """
    values, source = stream.values, stream.lengths[:, None]
    new_lengths = lengths * (stream.lengths > 0)
    if values.shape[1] == 1:
        return Stream(values.expand(-1, steps, -1), new_lengths)
    target = lengths.clamp(min=1)[:, None]
    step = torch.minimum(
        torch.arange(steps, device=values.device) if at is None else at, target - 1
    )
    if how == "nearest":
        return Stream(gather_steps(values, (2 * step + 1) * source // (2 * target)), new_lengths)
    start = step * source // target
    stop = ((step + 1) * source + target - 1) // target
    totals = F.pad(values.cumsum(dim=1), (0, 0, 1, 0))
    count = (stop - start).clamp(min=1).unsqueeze(2)
    mean = (gather_steps(totals, stop) - gather_steps(totals, start)) / count
    # A window of one step is copied, so that equal lengths pass without rounding.
    return Stream(torch.where(count == 1, gather_steps(values, start), mean), new_lengths)


@keeps_float32
def shorten(stream: Stream, steps: int) -> Stream:
    """[B, T, D] → [B, min(T, steps), D]. A sample with more steps becomes the means of that many
    equal stretches, which share a step that they cut through. Any other stays as it is."""
    values, lengths = stream
    if not torch.compiler.is_exporting() and values.shape[1] <= steps:
        return stream
    edges = torch.arange(torch.sym_min(values.shape[1], steps) + 1, device=values.device)
    # In units of 1/steps of a step, so that they are whole numbers.
    span = lengths.clamp(min=steps)[:, None]
    whole, part = edges * span // steps, edges * span % steps
    values = stream.zero_padded()
    totals = gather_steps(F.pad(values.cumsum(dim=1), (0, 0, 1, 0)), whole)
    cut = gather_steps(values, whole.clamp(max=values.shape[1] - 1))
    totals = torch.addcmul(totals, cut, (part.to(values.dtype) / steps).unsqueeze(2))
    means = (totals[:, 1:] - totals[:, :-1]) * (steps / span.to(values.dtype)).unsqueeze(2)
    unchanged = (lengths <= steps)[:, None, None]
    return Stream(torch.where(unchanged, cut[:, :-1], means), lengths.clamp(max=steps))


def _along_words(
    stream: Stream, anchor: Stream, lengths: Tensor, words: Tensor, steps: int, how: Resampling
) -> Stream:
    """[B, T, D] → [B, steps, D]: resampled to the words, and repeated for each one's tokens"""
    words = F.pad(words, (0, 0, 0, steps - words.shape[1]))
    has_text, order = anchor.present(), torch.arange(steps, device=words.device)
    numbers = torch.where(has_text, words[:, :, 0], order)
    counts = torch.where(has_text[:, 0], words[:, 0, 1], lengths)
    values = resample(stream, counts, steps, how, numbers.clamp(min=0)).values
    return Stream(values * (numbers >= 0).unsqueeze(2), lengths * (stream.lengths > 0))


def align(
    streams: Streams,
    anchor: str,
    how: Resampling = "mean",
    steps: int | None = None,
    words: Tensor | None = None,
) -> dict[str, Stream]:
    """[B, T_m, D_m] → [B, steps, D_m], at the anchor's length or, without it, the longest.

    `steps` must cover every sample's new length. It defaults to the longest T_m. If the anchor's
    steps are tokens, `words` [B, T, 2] holds each one's word number and the number of words. A
    token then gets its word's step, and a special one, numbered -1, gets zeros.
    """
    values, own = streams[anchor]
    lengths = torch.where(own > 0, own, common_lengths(streams))
    longest = reduce(torch.sym_max, [stream.values.shape[1] for stream in streams.values()])
    steps = torch.sym_min(steps, longest) if steps else longest
    return {
        name: Stream(F.pad(values, (0, 0, 0, steps - values.shape[1])), own)
        if name == anchor
        else resample(stream, lengths, steps, how)
        if words is None
        else _along_words(stream, streams[anchor], lengths, words, steps, how)
        for name, stream in streams.items()
    }
