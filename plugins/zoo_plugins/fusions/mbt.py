from collections.abc import Mapping
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.interfaces import Fusion, Stream, Streams
from zoo.nn import Dropout, TransformerLayer
from zoo.options import InputRate, Layers, Rate, Width


class Tower(nn.Module):
    """One modality's embedding, class token, positions and layers."""

    def __init__(
        self, size: int, width: int, heads: int, layers: int, positions: int, dropout: float
    ) -> None:
        super().__init__()
        self.embed = nn.Linear(size, width)
        self.class_token = nn.Parameter(torch.zeros(1, 1, width))
        self.positions = nn.Parameter(0.02 * torch.randn(positions, width))
        self.layers = nn.ModuleList(
            TransformerLayer(width, heads, dropout, nn.GELU) for _ in range(layers)
        )

    def forward(self, values: Tensor) -> Tensor:
        """[B, T, size] → tokens [B, 1 + T, width], the class token first"""
        steps = torch.arange(values.shape[1], device=values.device).clamp(
            max=len(self.positions) - 1
        )
        embedded = self.embed(values) + self.positions.index_select(0, steps)
        return torch.cat([self.class_token.expand(values.shape[0], -1, -1), embedded], dim=1)


class MBT(Fusion):
    """Multimodal Bottleneck Transformer: the modalities meet only in a few shared tokens U.

        [U_m; Z_m] = Layer_m([U; Z_m]),   U = mean_m U_m        in the layers after `alone`
        y = mean_m LN(class token of Z_m)

    Means cover the modalities that a sample has. With a linear head, the prediction is the mean
    of the modalities' own, as in the paper; the loss is taken on that mean.
    """

    takes = "sequences"
    mixed_precision = True

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        width: Annotated[Width, "token width, a multiple of `heads`"] = 48,
        heads: Annotated[Width, "attention heads"] = 2,
        layers: Annotated[Layers, "layers for each modality"] = 2,
        alone: Annotated[int, Field(ge=0), "first layers that read no bottleneck"] = 0,
        bottlenecks: Annotated[Width, "number of shared tokens"] = 4,
        positions: Annotated[Width, "learned positions; later steps share the last"] = 512,
        dropout: Annotated[Rate, "dropout in every layer"] = 0.0,
        input_dropout: Annotated[InputRate, "dropout on the inputs"] = "auto",
    ) -> None:
        super().__init__()
        if layers - alone < 2:
            raise ZooError("`layers` must exceed `alone` by 2, or nothing crosses the bottleneck.")
        self.out_width, self.depth, self.alone = width, layers, alone
        self.dropout = Dropout(input_dropout)
        self.towers = nn.ModuleList(
            Tower(size, width, heads, layers, positions, dropout) for size in widths.values()
        )
        self.bottleneck = nn.Parameter(0.02 * torch.randn(1, bottlenecks, width))
        self.norm = nn.LayerNorm(width)

    def forward(self, streams: Streams) -> Tensor:
        """[B, T_m, D_m] each → [B, width]"""
        inputs = list(streams.values())
        tokens = [
            tower(self.dropout(s.values)) for tower, s in zip(self.towers, inputs, strict=True)
        ]
        present = torch.stack([stream.present() for stream in inputs]).to(tokens[0].dtype)
        shares = present / present.sum(dim=0).clamp(min=1)
        shared = self.bottleneck.expand(tokens[0].shape[0], -1, -1)
        for depth in range(self.depth):
            extra, updates = (shared.shape[1] if depth >= self.alone else 0), []
            for m, (tower, stream) in enumerate(zip(self.towers, inputs, strict=True)):
                joined = Stream(
                    torch.cat([shared[:, :extra], tokens[m]], dim=1), stream.lengths + extra + 1
                )
                # After the last layer only the class token is read.
                read = extra + 1 if depth == self.depth - 1 else None
                values = tower.get_submodule(f"layers.{depth}")(joined, read).values
                updates.append(values[:, :extra])
                tokens[m] = values[:, extra:]
            if extra:
                shared = (torch.stack(updates) * shares.unsqueeze(3)).sum(dim=0)
        summaries: Tensor = self.norm(torch.stack([own[:, 0] for own in tokens]))
        return (summaries * shares).sum(dim=0)
