"""From a sequence to one vector, over its real steps only."""

import torch
from torch import Tensor

from zoo.interfaces import Stream, Streams
from zoo.options import Pooling


def gather_steps(values: Tensor, steps: Tensor) -> Tensor:
    """values [B, T, D], steps [B, S] → [B, S, D]"""
    batch, length, width = values.shape
    rows = steps + length * torch.arange(batch, device=values.device)[:, None]
    return values.flatten(0, 1).index_select(0, rows.flatten()).view(batch, -1, width)


def last_step(stream: Stream) -> Tensor:
    """[B, T, D] → [B, D]; zeros for an empty sequence."""
    last = (stream.lengths - 1).clamp(min=0)[:, None]
    return gather_steps(stream.values, last)[:, 0] * stream.present()


def pool(stream: Stream, how: Pooling) -> Tensor:
    """[B, T, D] → [B, D]; zeros for an empty sequence.

    `ends` suits a bidirectional network: it takes the first half of the features from the last
    step, and the second half from the first step.
    """
    values = stream.values
    if values.shape[1] == 1:
        return values[:, 0] * stream.present()
    if how == "mean":
        return stream.zero_padded().sum(dim=1) / stream.lengths.clamp(min=1)[:, None]
    if how == "max":
        peak = values.masked_fill(~stream.mask(), -torch.inf).amax(dim=1)
        return torch.where(stream.present(), peak, 0)
    if how == "last":
        return last_step(stream)
    half = values.shape[2] // 2
    return torch.cat([last_step(stream)[:, :half], values[:, 0, half:] * stream.present()], dim=1)


def vectors(streams: Streams) -> list[Tensor]:
    """One-step streams [B, 1, D] → [B, D] each; zeros where a modality is absent."""
    if any(stream.values.shape[1] != 1 for stream in streams.values()):
        raise ValueError("expected one step for each modality; pool the sequences first")
    return [pool(stream, "last") for stream in streams.values()]
