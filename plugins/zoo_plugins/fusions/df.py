from collections.abc import Mapping
from typing import Annotated

import torch
from torch import Tensor

from zoo.interfaces import Fusion, Streams
from zoo.nn import dense_stack, vectors
from zoo.options import Layers, Rate, Width


class DeepFusion(Fusion):
    """Deep Fusion in its feature form: a joint network over the concatenated embeddings.

    y = MLP([z_1; ...; z_N])
    """

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        hidden: Annotated[Width, "width of the joint network"] = 128,
        layers: Annotated[Layers, "its number of layers"] = 2,
        dropout: Annotated[Rate, "dropout on the embeddings"] = 0.2,
    ) -> None:
        super().__init__()
        self.out_width = hidden
        self.joint = dense_stack(sum(widths.values()), hidden, layers, dropout)

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, hidden]"""
        fused: Tensor = self.joint(torch.cat(vectors(streams), dim=1))
        return fused
