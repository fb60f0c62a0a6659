from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.adam import adam

from zoo.interfaces import Fusion, Step, Streams, Wiring
from zoo.nn import Dropout, pool, vectors
from zoo.options import Rate, Width

_STEPS, _RATE, _PRIOR = 10, 0.1, 2.0
_LEAST_RANK, _NARROW = 16, 8
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0}
_ADAM |= {"amsgrad": False, "maximize": False}


class Blend(Fusion):
    """An expert for each modality, a linear and a joint one, weighted on validation data.

        l = Lin[x_1; ...; x_N],   h = ReLU(Lin[z_1; ...; z_N])
        y = [g_1 z_1; ...; g_N z_N; g_l l; g_h h]

    x_m is the mean of a modality's own features, which is scaled down if they are many.
    Under a linear head, the output is a weighted sum of the experts' outputs. Each expert is
    trained to predict alone. The gates g ≥ 0 then minimise the validation loss, with a slight pull
    towards equal shares. So a modality that only fits the training rows is turned down, and
    so is a network where a linear model does better. `zoo explain` shows the gates.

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
        linear: Annotated[bool, "whether to have the linear expert"] = True,
    ) -> None:
        super().__init__()
        self.widths, self.withhold, self.fixed = dict(widths), withhold, False
        self.wants_linear, self.dropout = linear, Dropout(dropout)
        self.joint = nn.Linear(sum(widths.values()), hidden)
        self._lay_out(0)

    def _lay_out(self, rank: int) -> None:
        """`rank` is the linear expert's width."""
        sizes = [*self.widths.values(), *[rank] * bool(rank), self.joint.out_features]
        blocks = torch.block_diag(*(torch.ones(1, size) for size in sizes))
        self.out_width = sum(sizes)
        self.register_buffer("blocks", blocks, persistent=False)
        self.register_buffer("gates", torch.full((len(sizes),), 1 / len(sizes)))

    def connect(self, wiring: Wiring) -> None:
        self.fixed = wiring.has_context
        numeric = {n: w for n, (kind, w) in wiring.inputs.items() if kind in ("vector", "sequence")}
        if self.wants_linear and numeric:
            rank = min(max(_LEAST_RANK, wiring.target.outputs), self.joint.out_features)
            self.reads_inputs, self.linear = list(numeric), nn.Linear(sum(numeric.values()), rank)
            nn.init.zeros_(self.linear.weight)
            self._lay_out(rank)

    def _linear_expert(self, means: Iterable[Tensor]) -> list[Tensor]:
        """[B, D] for each of `reads_inputs` → [B, rank], if there are any"""
        scaled = [own * min(1, _NARROW / own.shape[1]) ** 0.5 for own in means]
        return [self.linear(torch.cat(scaled, dim=1))] if scaled else []

    def _experts(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each, with any inputs behind → [z_1; ...; z_N; l; h], as [B, out_width]"""
        given = dict(zip(self.widths, vectors(streams), strict=True))
        seen = own = torch.cat([given[n][:, :width] for n, width in self.widths.items()], dim=1)
        linear = self._linear_expert(given[n][:, self.widths[n] :] for n in self.reads_inputs)
        if self.training and self.withhold and (count := len(self.widths)) > 1:
            kept = torch.rand(len(own), count, device=own.device) >= self.withhold
            seen = seen * (kept.to(own.dtype) @ self.blocks[:count, : own.shape[1]])
        return torch.cat([own, *linear, self.joint(self.dropout(seen)).relu()], dim=1)

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each, with any inputs behind → [B, out_width]"""
        gates = self.blocks[-1] if self.training and not self.fixed else self.gates @ self.blocks
        return self._experts(streams) * gates

    def losses(self, step: Step) -> dict[str, Tensor]:
        own = self.dropout(torch.cat(list(step.vectors.values()), dim=1))
        linear = self._linear_expert(pool(step.inputs[name], "mean") for name in self.reads_inputs)
        experts = F.pad(torch.cat([own, *linear], dim=1), (0, self.joint.out_features))
        outputs = step.head((experts * self.blocks[:-1, None]).flatten(0, 1)).split(len(own))
        names = [*self.widths, *["linear expert"] * len(linear)]
        return {n: step.head.loss(y, step.labels) for n, y in zip(names, outputs, strict=True)}

    def diagnostics(self, streams: Streams) -> dict[str, Tensor]:
        """Each expert's gate, which is the same for every sample."""
        count = len(next(iter(streams.values())).lengths)
        others = [*["linear"] * bool(self.reads_inputs), "joint"]
        names = [*(f"gate.{n}" for n in self.widths), *(f"gate of the {n} expert" for n in others)]
        return {name: gate.expand(count) for name, gate in zip(names, self.gates, strict=True)}

    def calibrate(self, batches: Iterable[Streams], loss: Callable[[Tensor], Tensor]) -> None:
        """A few steps from the last epoch's gates, since the experts have changed little."""
        experts = torch.cat([self._experts(streams) for streams in batches])
        gates = self.gates.clone().requires_grad_()
        # As a function, since torch's optimiser classes import its compiler.
        state: Any = [torch.zeros_like(gates)], [torch.zeros_like(gates)], [], [torch.zeros(())]
        for number in range(_STEPS):
            with torch.enable_grad():
                doubt = _PRIOR * (gates - 1 / len(gates)).square().sum() / len(experts)
                total = loss(experts * (gates @ self.blocks)) + doubt
                (gradient,) = torch.autograd.grad(total, gates)
            adam([gates], [gradient], *state, lr=_RATE * (1 - number / _STEPS), **_ADAM)
            gates.clamp_(min=0)
        self.gates.copy_(gates)
