from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.interfaces import Encoder, Stream
from zoo.nn import Dropout, TemporalConv, pool, shorten
from zoo.options import InputRate, Layers, Width
from zoo_plugins.encoders.coarse import changes

_FINE_SPAN, _FINE_INPUTS = 9, 64
_FLOOR = 1e-6


def _sizes_and_shape(stream: Stream) -> tuple[Tensor, Tensor]:
    """[B, T, D] → s [B, 1, 2·D] and x̃ [B, T, D]. Too few steps have no deviation to speak of."""
    level, counts = pool(stream, "mean")[:, None], stream.lengths[:, None, None]
    centred = (stream.values - level) * stream.mask()
    variance = centred.square().sum(dim=1, keepdim=True) / counts.clamp(min=1) + _FLOOR
    sizes = torch.cat([level, variance.log() / 2 * (counts > 2)], dim=2)
    return sizes, centred * variance.mean(dim=2, keepdim=True).rsqrt()


class TCN(Encoder):
    """A temporal convolutional network that sees the whole of a sequence of any length.

        s = [mean x; log deviation x],   f = ReLU(Conv x̃),   x̃ = x at mean 0 and size 1
        h = ReLU(Lin[s; x_t; the changes into and out of step t; f_t]),   over a few `steps`
        h ← h + ReLU(Conv h),   with dilations 2, 4, 8, ...
        z = Lin[s; max f; max h; mean h]

    Only f is at the full rate. It finds brief events and quick rhythms, and its filters span
    fewer steps as the input gets wider. A sample's size is kept apart from its shape, in s, so
    that faint samples are read as well as strong ones.
    """

    pools = True
    mixed_precision = True

    def __init__(
        self,
        width: int,
        *,
        hidden: Annotated[Width, "width of z"] = 64,
        filters: Annotated[Width, "width of h; f has half as many"] = 64,
        kernel: Annotated[Width, "steps that a dilated filter takes in"] = 3,
        layers: Annotated[Layers, "number of dilated layers"] = 3,
        steps: Annotated[Width, "longer sequences are averaged down to this many steps"] = 28,
        dropout: Annotated[InputRate, "dropout on the input"] = "auto",
        norm: Annotated[bool, "give every z one size, as suits a product of them"] = False,
    ) -> None:
        super().__init__()
        self.out_width, self.steps, fine = hidden, steps, (filters + 1) // 2
        self.dropout, self.norm = Dropout(dropout), norm
        self.fine = TemporalConv(width, fine, min(_FINE_SPAN, _FINE_INPUTS // width) | 1)
        self.first = nn.Linear(3 * width + fine, filters)
        self.dilated = nn.ModuleList(
            TemporalConv(filters, filters, kernel, dilation=min(2 << layer, steps))
            for layer in range(layers)
        )
        self.output = nn.Linear(fine + 2 * filters, hidden)
        self.summary = nn.Linear(2 * width, filters + hidden, bias=False)

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, 1, hidden]"""
        kept = self.dropout(torch.ones_like(stream.values[:, :1]))
        sizes, shape = _sizes_and_shape(stream)
        sizes, shape = sizes * kept.repeat(1, 1, 2), shape * kept
        bias, direct = self.summary(sizes).split([self.first.out_features, self.out_width], dim=2)

        fine = self.fine(Stream(shape, stream.lengths)).relu() * stream.mask()
        means, lengths = coarse = shorten(Stream(stream.values * kept, stream.lengths), self.steps)
        into = changes(coarse)
        parts = [means, into, F.pad(into, (0, 0, 0, 1))[:, 1:]]
        parts.append(shorten(Stream(fine, stream.lengths), self.steps).values)
        hidden = (self.first(torch.cat(parts, dim=2)) + bias).relu()
        for layer in self.dilated:
            hidden = hidden + layer(Stream(hidden, lengths)).relu()
        # Both are positive, so zeros in the padding leave their maxima alone.
        peaks = [steps.max(dim=1).values for steps in (fine, hidden * coarse.mask())]
        pooled = torch.cat([*peaks, pool(Stream(hidden, lengths), "mean")], dim=1)
        z = self.output(pooled)[:, None] + direct
        z = F.layer_norm(z, (self.out_width,)) / 2 if self.norm else z
        return Stream(z, lengths.clamp(max=1))
