from collections.abc import Mapping
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from zoo.interfaces import Fusion, Step, Stream, Streams
from zoo.nn import Attention, Dropout, mlp, readout, vectors
from zoo.options import Rate, Width

Weight = Annotated[float, Field(ge=0)]


def _centred(values: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
    """[N, B, d] → its deviations from the mean over present samples, and that mean [N, 1, d]"""
    mean = (values * present).sum(dim=1, keepdim=True) / present.sum(dim=1, keepdim=True).clamp(
        min=1
    )
    return (values - mean) * present, mean


def similarity_loss(shared: Tensor, present: Tensor) -> Tensor:
    """The central moment discrepancy of [N, B, d] up to order 5, averaged over pairs."""
    deviations, mean = _centred(shared, present)
    counts = present.sum(dim=1)
    central = [(deviations**order).sum(dim=1) / counts.clamp(min=1) for order in range(2, 6)]
    moments = torch.stack([mean[:, 0], *central], dim=1)
    distances = ((moments[:, None] - moments).square().sum(dim=3) + 1e-12).sqrt().sum(dim=2)
    compared = ((counts > 0) & (counts > 0).T).triu(diagonal=1)
    return (distances * compared).sum() / compared.sum().clamp(min=1)


def difference_loss(private: Tensor, shared: Tensor, present: Tensor) -> Tensor:
    """How far each private space is from orthogonal to its shared one and to the other private."""

    def directions(values: Tensor) -> Tensor:
        rows = _centred(values, present)[0]
        return torch.div(rows, rows.detach().norm(dim=2, keepdim=True) + 1e-6)

    private, shared = directions(private), directions(shared)
    own = (private.transpose(1, 2) @ shared).square().mean(dim=(1, 2))
    across = torch.einsum("mbi,nbj->mnij", private, private).square().mean(dim=(2, 3))
    return own.sum() + across.triu(diagonal=1).sum()


class MISA(Fusion):
    """Modality-invariant and modality-specific representations, joined by one attention layer.

        u_m = LN(ReLU(Lin z_m)),   s_m = σ(Lin_shared u_m),   p_m = σ(Lin_m u_m)
        y   = dropout(ReLU(Lin(TransformerLayer(p_1, ..., p_N, s_1, ..., s_N))))
        loss += α · similarity(s) + β · difference(p, s) + γ · ‖Lin_m(p_m + s_m) − u_m‖²

    The three losses leave out a sample's absent modalities.
    """

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        width: Annotated[Width, "d, the size of each subspace"] = 64,
        heads: Annotated[Width, "attention heads"] = 2,
        feed: Annotated[Width, "width of the layer's feed-forward network"] = 128,
        dropout: Annotated[Rate, "dropout on y"] = 0.2,
        layer_dropout: Annotated[Rate, "dropout in the transformer layer"] = 0.1,
        similarity: Annotated[Weight, "α, the weight of the similarity loss"] = 0.03,
        difference: Annotated[Weight, "β, the weight of the difference loss"] = 0.1,
        reconstruction: Annotated[Weight, "γ, the weight of the reconstruction loss"] = 0.1,
    ) -> None:
        super().__init__()
        self.out_width = len(widths) * width
        self.weights = (similarity, difference, reconstruction)
        self.project = nn.ModuleList(
            nn.Sequential(readout(size, width), nn.LayerNorm(width)) for size in widths.values()
        )
        self.shared = nn.Linear(width, width)
        self.private = nn.ModuleList(nn.Linear(width, width) for _ in widths)
        self.reconstruct = nn.ModuleList(nn.Linear(width, width) for _ in widths)
        self.attention, self.feed = Attention(width, heads), mlp(width, feed, width, layer_dropout)
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.dropout = Dropout(layer_dropout)
        self.output = readout(2 * self.out_width, self.out_width, dropout)
        self._losses: dict[str, Tensor] = {}

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, N·width]"""

        def each(layers: nn.ModuleList, inputs: list[Tensor] | Tensor) -> Tensor:
            return torch.stack([layer(x) for layer, x in zip(layers, inputs, strict=True)])

        projected = each(self.project, vectors(streams))
        private, shared = each(self.private, projected).sigmoid(), self.shared(projected).sigmoid()
        if self.training:
            present = torch.stack([s.present() for s in streams.values()]).to(shared.dtype)
            errors = F.mse_loss(
                each(self.reconstruct, private + shared), projected, reduction="none"
            )
            self._losses = {
                "similarity": self.weights[0] * similarity_loss(shared, present),
                "difference": self.weights[1] * difference_loss(private, shared, present),
                "reconstruction": self.weights[2] * (errors * present).mean(),
            }
        tokens = torch.cat([private, shared]).transpose(0, 1)
        tokens = self.attention_norm(
            tokens + self.dropout(self.attention(tokens, Stream.of(tokens)))
        )
        tokens = self.feed_norm(tokens + self.dropout(self.feed(tokens)))
        fused: Tensor = self.output(tokens.flatten(1))
        return fused

    def losses(self, step: Step) -> dict[str, Tensor]:
        losses, self._losses = self._losses, {}
        return losses
