"""Convolution over time."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from zoo.interfaces import Stream
from zoo.nn.cpu import prefers_plain_products

# With fewer inputs, a tap's product is too thin to be quick.
_WIDE_INPUT = 32


def _overlaps(kernel: int, gap: int, steps: int, batch: int) -> Iterator[tuple[int, slice, slice]]:
    """Each tap, with the rows of [T·B] that it reads and those that it adds to."""
    for tap in range(kernel):
        shift = (tap - (kernel - 1) // 2) * gap * batch
        if (count := steps * batch - abs(shift)) > 0:
            read, written = max(shift, 0), max(-shift, 0)
            yield tap, slice(read, read + count), slice(written, written + count)


class _ByTaps(torch.autograd.Function):
    """[T, B, D] → [T, B, O], with weights [kernel, O, D]. With time first, each tap is one matrix
    product over a stretch of rows, and none is spent beyond the ends."""

    @staticmethod
    def forward(ctx: Any, steps: Tensor, taps: Tensor, gap: int) -> Tensor:
        rows, ctx.overlaps = steps.flatten(0, 1), [*_overlaps(len(taps), gap, *steps.shape[:2])]
        outputs = rows.new_zeros(*steps.shape[:2], taps.shape[1])
        sums = outputs.flatten(0, 1)
        for tap, read, written in ctx.overlaps:
            sums[written].addmm_(rows[read], taps[tap].T)
        ctx.save_for_backward(rows, taps)
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_outputs: Tensor) -> tuple[Tensor | None, Tensor, None]:
        (rows, taps), to_sums = ctx.saved_tensors, to_outputs.flatten(0, 1).contiguous()
        to_rows = torch.zeros_like(rows) if ctx.needs_input_grad[0] else None
        to_taps = torch.zeros_like(taps)
        for tap, read, written in ctx.overlaps:
            to_taps[tap].addmm_(to_sums[written].T, rows[read])
            if to_rows is not None:
                to_rows[read].addmm_(to_sums[written], taps[tap])
        return None if to_rows is None else to_rows.view(*to_outputs.shape[:2], -1), to_taps, None


class TemporalConv(nn.Module):
    """A convolution over time that keeps the length and sees zeros beyond a sequence's ends."""

    def __init__(
        self, width: int, out_width: int, kernel: int, bias: bool = True, dilation: int = 1
    ) -> None:
        super().__init__()
        self.conv = nn.Conv1d(width, out_width, kernel, bias=bias, dilation=dilation)

    def forward(self, stream: Stream) -> Tensor:
        """[B, T, width] → [B, T, out_width]"""
        conv, values = self.conv, stream.zero_padded()
        (kernel,), (gap,) = conv.kernel_size, conv.dilation
        if kernel == 1:
            return F.linear(values, conv.weight.squeeze(2), conv.bias)
        whole = torch.compiler.is_exporting() or torch.is_autocast_enabled("cpu")
        wide = conv.in_channels >= _WIDE_INPUT
        if values.is_cpu and wide and not whole and prefers_plain_products():
            taps = conv.weight.permute(2, 0, 1).contiguous()
            sums: Tensor = _ByTaps.apply(values.transpose(0, 1), taps, gap)  # type: ignore[no-untyped-call]
            steps = sums.transpose(0, 1).contiguous()
            return steps if conv.bias is None else steps + conv.bias
        # As an image of one row with its channels last, the steps need no transposed copy.
        image, weight = values.unsqueeze(1).permute(0, 3, 1, 2), conv.weight.unsqueeze(2)
        convolved = F.conv2d(image, weight, conv.bias, 1, (0, kernel // 2 * gap), (1, gap))
        steps = convolved.squeeze(2).transpose(1, 2)
        return steps if kernel % 2 else steps[:, gap:]
