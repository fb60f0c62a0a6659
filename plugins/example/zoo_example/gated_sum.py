from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.interfaces import Fusion, Streams
from zoo.nn import vectors
from zoo.options import Width


class GatedSum(Fusion):
    """A weighted sum of the modalities that a sample has.

    y = Σ_m softmax(Lin[z_1; ...; z_N])_m · tanh(Lin z_m)
    """

    takes = "vectors"

    def __init__(
        self, widths: Mapping[str, int], *, hidden: Annotated[Width, "width of y"] = 64
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.gate = nn.Linear(sum(widths.values()), len(widths))
        self.maps = nn.ModuleList(nn.Linear(width, hidden) for width in widths.values())

    def weights(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, N], 0 for an absent modality"""
        present = torch.cat([stream.present() for stream in streams.values()], dim=1)
        logits: Tensor = self.gate(torch.cat(vectors(streams), dim=1))
        return logits.masked_fill(~present, -1e9).softmax(dim=1) * present

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, hidden]"""
        mapped = [layer(z).tanh() for layer, z in zip(self.maps, vectors(streams), strict=True)]
        return (self.weights(streams).unsqueeze(2) * torch.stack(mapped, dim=1)).sum(dim=1)

    def diagnostics(self, streams: Streams) -> dict[str, Tensor]:
        return {
            f"weight.{name}": w for name, w in zip(streams, self.weights(streams).T, strict=True)
        }
