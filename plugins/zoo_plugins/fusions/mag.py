from collections.abc import Mapping
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.errors import ZooError, unknown
from zoo.interfaces import Fusion, Stream, Streams, Wiring
from zoo.nn import Dropout, Recurrent, common_lengths, pool
from zoo.options import Rate, Width
from zoo_plugins.encoders.handover import HandsOver, Inside


class MAG(Fusion):
    """Multimodal Adaptation Gate: the other modalities shift each token's state e_t.

        H_t = Σ_m ReLU(Lin[x_mt; e_t]) ⊙ Lin x_mt,   α_t = min(1, β‖e_t‖ / ‖H_t‖)
        y   = mean over t of Network(dropout(e_t + α_t H_t))

    With the encoder `hf`, the gate sits inside the pretrained network. On any other text, the
    network is a bidirectional LSTM. Where the text is absent, α_t = 1.
    """

    takes = "aligned"

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        text: Annotated[
            str | None, "the modality to shift; by default raw text, `text` or the first"
        ] = None,
        layer: Annotated[int, Field(ge=0), "the pretrained block that the gate precedes"] = 0,
        beta: Annotated[float, Field(gt=0), "β, the largest shift relative to the state"] = 1.0,
        norm: Annotated[bool, "layer normalisation after the shift, as in the paper"] = False,
        dropout: Annotated[Rate, "dropout on the shifted states"] = 0.1,
        cells: Annotated[Width, "size of each direction of the LSTM, if there is one"] = 64,
    ) -> None:
        super().__init__()
        if text is not None and text not in widths:
            raise unknown("modality in `text`:", text, widths)
        self.candidates = [text] if text else sorted(widths, key=lambda name: name != "text")
        self.layer, self.beta, self.normalises, self.cells = layer, beta, norm, cells
        self.dropout = Dropout(dropout)
        self.inside: Inside | None = None

    def connect(self, wiring: Wiring) -> None:
        encoders = wiring.encoders
        self.text = min(self.candidates, key=lambda n: not isinstance(encoders[n], HandsOver))
        if isinstance(encoder := encoders[self.text], HandsOver):
            self.inside = encoder.hand_over(self.layer)
            width, self.out_width = self.inside.width, self.inside.out_width
        elif self.layer:
            raise ZooError(
                f"`layer` names a block of a pretrained network, and {self.text} has none. "
                "Leave it out, or give raw text to the encoder `hf`."
            )
        else:
            width, self.out_width = encoder.out_width, 2 * self.cells
            self.lstm = Recurrent(nn.LSTM, width, self.cells, 1, True)
        others = [size for name, size in wiring.widths.items() if name != self.text]
        self.gates = nn.ModuleList(nn.Linear(size + width, width) for size in others)
        self.shifts = nn.ModuleList(nn.Linear(size, width) for size in others)
        self.norm = nn.LayerNorm(width) if self.normalises else nn.Identity()
        if self.inside:  # start near the pretrained network
            for name, weight in [*self.gates.named_parameters(), *self.shifts.named_parameters()]:
                nn.init.normal_(weight, std=0.02 * name.endswith("weight"))

    def shifted(self, states: Tensor, streams: Streams) -> Tensor:
        """e [B, T, D], and [B, T, D_m] each → [B, T, D]"""
        others = [stream for name, stream in streams.items() if name != self.text]
        shift = torch.zeros_like(states)
        for stream, gate, project in zip(others, self.gates, self.shifts, strict=True):
            steps = stream.zero_padded()
            opening = gate(torch.cat([steps, states], dim=2)).relu()
            shift = shift + opening * project(steps) * stream.mask()
        sizes = [values.norm(dim=2, keepdim=True) for values in (states, shift)]
        alpha = (self.beta * sizes[0] / (sizes[1] + 1e-6)).clamp(max=1)
        alpha = torch.where(streams[self.text].present()[:, None], alpha, 1)
        shifted: Tensor = self.dropout(self.norm(states + alpha * shift))
        return shifted

    def forward(self, streams: Streams) -> Tensor:
        """[B, T, D_m] each → [B, out_width]"""
        if self.inside:
            return pool(self.inside(streams, self.text, self.shifted), "mean")
        lengths = common_lengths(streams)
        shifted = self.shifted(streams[self.text].zero_padded(), streams)
        return pool(Stream(self.lstm(Stream(shifted, lengths)), lengths), "mean")
