from collections.abc import Callable, Iterable, Mapping
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.interfaces import Fusion, Step, Streams, Wiring
from zoo.nn import Dropout, vectors
from zoo.options import Rate, Width

_STEPS, _RATE, _PRIOR = 10, 0.1, 2.0


class Blend(Fusion):
    """An expert for each modality and one for all together, weighted on validation data.

        h = ReLU(Lin[z_1; ...; z_N]),   y = [g_1 z_1; ...; g_N z_N; g_0 h]

    Under a linear head, the output is a weighted sum of N + 1 experts' outputs. Each expert is
    trained to predict alone. The gates g ≥ 0 then minimise the validation loss, with a slight pull
    towards equal shares. So a modality that only fits the training rows is turned down, and
    the model does not fall behind its best one. `zoo explain` shows the gates.

    Before a `model.context`, the gates stay equal, and their mixture is trained with the context.
    """

    min_modalities = 1

    blocks: Tensor
    gates: Tensor

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        hidden: Annotated[Width, "width of the joint expert"] = 128,
        dropout: Annotated[Rate, "dropout on the embeddings"] = 0.1,
        withhold: Annotated[Rate, "chance that the joint expert trains without a modality"] = 0.2,
    ) -> None:
        super().__init__()
        self.names, self.withhold, self.fixed = list(widths), withhold, False
        sizes = [*widths.values(), hidden]
        self.out_width, self.dropout = sum(sizes), Dropout(dropout)
        self.joint = nn.Linear(sum(widths.values()), hidden)
        blocks = torch.block_diag(*(torch.ones(1, size) for size in sizes))
        self.register_buffer("blocks", blocks, persistent=False)
        self.register_buffer("gates", torch.full((len(sizes),), 1 / len(sizes)))

    def connect(self, wiring: Wiring) -> None:
        self.fixed = wiring.has_context

    def _experts(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [z_1; ...; z_N; h], as [B, out_width]"""
        seen = own = torch.cat(vectors(streams), dim=1)
        if self.training and self.withhold and len(self.names) > 1:
            kept = torch.rand(len(own), len(self.names), device=own.device) >= self.withhold
            seen = seen * (kept.to(own.dtype) @ self.blocks[:-1, : own.shape[1]])
        return torch.cat([own, self.joint(self.dropout(seen)).relu()], dim=1)

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, Σ D_m + hidden]"""
        gates = self.blocks[-1] if self.training and not self.fixed else self.gates @ self.blocks
        return self._experts(streams) * gates

    def losses(self, step: Step) -> dict[str, Tensor]:
        own = self.dropout(torch.cat(list(step.vectors.values()), dim=1))
        own = F.pad(own, (0, self.joint.out_features))
        return {
            name: step.head.loss(step.head(own * block), step.labels)
            for name, block in zip(self.names, self.blocks, strict=False)
        }

    def diagnostics(self, streams: Streams) -> dict[str, Tensor]:
        """Each expert's gate, which is the same for every sample."""
        count = len(streams[self.names[0]].lengths)
        names = [*(f"gate.{name}" for name in self.names), "gate of the joint expert"]
        return {name: gate.expand(count) for name, gate in zip(names, self.gates, strict=True)}

    def calibrate(self, batches: Iterable[Streams], loss: Callable[[Tensor], Tensor]) -> None:
        """A few steps from the last epoch's gates, since the experts have changed little."""
        experts = torch.cat([self._experts(streams) for streams in batches])
        gates = self.gates.clone().requires_grad_()
        optimiser = torch.optim.Adam([gates])
        for number in range(_STEPS):
            with torch.enable_grad():
                doubt = _PRIOR * (gates - 1 / len(gates)).square().sum() / len(experts)
                total = loss(experts * (gates @ self.blocks)) + doubt
                (gates.grad,) = torch.autograd.grad(total, gates)
            optimiser.param_groups[0]["lr"] = _RATE * (1 - number / _STEPS)
            optimiser.step()
            gates.clamp_(min=0)
        self.gates.copy_(gates)
