from typing import Annotated

import torch
import torch.nn.functional as F
from torch import nn

from zoo.interfaces import Encoder, Stream
from zoo.nn import Dropout, TemporalConv, pool, shorten
from zoo.options import InputRate, Layers, Width
from zoo_plugins.encoders.coarse import changes

_FINE_SPAN, _FINE_INPUTS = 9, 64


class TCN(Encoder):
    """A temporal convolutional network that sees the whole of a sequence of any length.

        f = ReLU(Conv x),   c = x and f, averaged down to `steps`
        h = ReLU(Lin[c_t; the changes into and out of step t])
        h ← h + ReLU(Conv h),   with dilations 2, 4, 8, ...
        z = Lin[max f; max h; mean h] + Lin(mean x)

    Only f is at the full rate. It finds brief events and quick rhythms, and its filters span
    fewer steps as the input gets wider.
    """

    pools = True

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
    ) -> None:
        super().__init__()
        self.out_width, self.steps, fine = hidden, steps, (filters + 1) // 2
        self.dropout = Dropout(dropout)
        self.fine = TemporalConv(width, fine, min(_FINE_SPAN, _FINE_INPUTS // width) | 1)
        self.first = nn.Linear(3 * width + fine, filters)
        self.dilated = nn.ModuleList(
            TemporalConv(filters, filters, kernel, dilation=min(2 << layer, steps))
            for layer in range(layers)
        )
        self.output = nn.Linear(fine + 2 * filters, hidden)
        self.level = nn.Linear(width, hidden, bias=False)

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, 1, hidden]"""
        stream = Stream(self.dropout(stream.values), stream.lengths)
        fine = self.fine(stream).relu() * stream.mask()
        means, lengths = coarse = shorten(stream, self.steps)
        into = changes(coarse)
        parts = [means, into, F.pad(into, (0, 0, 0, 1))[:, 1:]]
        parts.append(shorten(Stream(fine, stream.lengths), self.steps).values)
        hidden = self.first(torch.cat(parts, dim=2)).relu()
        for layer in self.dilated:
            hidden = hidden + layer(Stream(hidden, lengths)).relu()
        # Both are positive, so zeros in the padding leave their maxima alone.
        peaks = [steps.max(dim=1).values for steps in (fine, hidden * coarse.mask())]
        pooled = torch.cat([*peaks, pool(Stream(hidden, lengths), "mean")], dim=1)
        summary = self.output(pooled) + self.level(pool(coarse, "mean"))
        return Stream(summary[:, None], lengths.clamp(max=1))
