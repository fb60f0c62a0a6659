from collections.abc import Mapping
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.interfaces import Fusion, Head, Step, Streams, Wiring
from zoo.nn import dense_stack, vectors
from zoo.options import Layers, Rate, Width


class Expert(Head):
    """One modality's network, under a head like the model's."""

    centre: Tensor
    scale: Tensor

    def __init__(self, network: nn.Module, width: int, head: Head) -> None:
        super().__init__(width, head.target)
        self.network, self.width, self.head = network, width, head
        self.register_buffer("centre", torch.zeros(head.target.outputs))
        self.register_buffer("scale", torch.ones(head.target.outputs))

    def prepare(self, labels: Tensor) -> None:
        """Numbers, unlike probabilities, come in any units. What the prepared head predicts for
        features of unit variance shows them."""
        self.head.prepare(labels)
        axes = torch.eye(self.width) * self.width**0.5
        typical = self.head.predict(self.head(torch.cat([axes, -axes])))
        twos = torch.full_like(typical[:1], 2)
        is_number, spread = self.target.activate(twos)[0] == 2, typical.std(dim=0)
        self.centre.copy_(typical.mean(dim=0) * is_number)
        self.scale.copy_(torch.where(is_number & (spread > 0), spread, 1))

    def forward(self, features: Tensor) -> Tensor:
        """[B, D] → the head's outputs [B, ...]"""
        outputs: Tensor = self.head(self.network(features))
        return outputs

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self.head.loss(outputs, labels)

    def predict(self, outputs: Tensor) -> Tensor:
        return (self.head.predict(outputs) - self.centre) / self.scale


class DecisionFusion(Fusion):
    """Deep Fusion in its decision form: a joint network over each modality's own prediction.

        c_m = Head_m(MLP_m(z_m)),   y = MLP([c_1; ...; c_N])
        loss += Σ_m loss of c_m, for the first `unimodal_epochs`

    c_m holds probabilities or standardised numbers, and is zero for an absent modality. No
    gradient passes through it, so each modality's encoder and network learn from their own loss
    alone, and are then frozen.
    """

    # Which weights get a gradient depends on the epoch.
    capturable = False
    distributable = False

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        hidden: Annotated[Width, "width of every network"] = 128,
        layers: Annotated[Layers, "layers of each modality's network"] = 1,
        joint_layers: Annotated[Layers, "layers of the joint network"] = 1,
        dropout: Annotated[Rate, "dropout on the embeddings"] = 0.2,
        unimodal_epochs: Annotated[
            int, Field(ge=1), "epochs after which only the joint network learns"
        ] = 20,
    ) -> None:
        super().__init__()
        self.out_width, self.unimodal_epochs = hidden, unimodal_epochs
        self.layers, self.joint_layers, self.dropout = layers, joint_layers, dropout

    def connect(self, wiring: Wiring) -> None:
        hidden = self.out_width
        self.experts = [
            Expert(
                dense_stack(size, hidden, self.layers, self.dropout),
                hidden,
                wiring.new_head(hidden),
            )
            for size in wiring.widths.values()
        ]
        self.unimodal = nn.ModuleList(self.experts)
        confidences = len(self.experts) * wiring.target.outputs
        self.joint = dense_stack(confidences, hidden, self.joint_layers)

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, hidden]"""
        each = zip(self.experts, vectors(streams), streams.values(), strict=True)
        confidences = [expert.predict(expert(z)) * stream.present() for expert, z, stream in each]
        fused: Tensor = self.joint(torch.cat(confidences, dim=1).detach())
        return fused

    def losses(self, step: Step) -> dict[str, Tensor]:
        """A sample that lacks a modality adds nothing to that one's loss."""
        losses = {}
        for expert, (name, features) in zip(self.experts, step.vectors.items(), strict=True):
            rows = step.encoded[name].lengths > 0
            loss = features.new_zeros(())
            if count := int(rows.sum()):
                loss = expert.loss(expert(features[rows]), step.labels[rows]) * count / len(rows)
            losses[name] = loss if step.epoch < self.unimodal_epochs else loss.detach()
        return losses
