from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.interfaces import Fusion, Streams
from zoo.nn import Dropout, vectors
from zoo.options import Rate, Width


class GMU(Fusion):
    """Gated Multimodal Unit: gates that see every modality weigh each one's features.

        y = Σ_m σ(W_gm [z_1; ...; z_N]) ⊙ tanh(W_m z_m)

    Two modalities share one gate, as g and 1 − g.
    """

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        hidden: Annotated[Width, "width of y"] = 128,
        dropout: Annotated[Rate, "dropout on the embeddings"] = 0.2,
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.dropout = Dropout(dropout)
        self.maps = nn.ModuleList(nn.Linear(width, hidden, bias=False) for width in widths.values())
        gates = 1 if len(widths) == 2 else len(widths)
        self.gates = nn.Linear(sum(widths.values()), gates * hidden, bias=False)

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, hidden]"""
        inputs = [self.dropout(z) for z in vectors(streams)]
        features = torch.stack(
            [layer(z) for layer, z in zip(self.maps, inputs, strict=True)], dim=1
        )
        gates: Tensor = (
            self.gates(torch.cat(inputs, dim=1)).sigmoid().unflatten(1, (-1, self.out_width))
        )
        if len(inputs) == 2:
            gates = torch.cat([gates, 1 - gates], dim=1)
        return (gates * features.tanh()).sum(dim=1)
