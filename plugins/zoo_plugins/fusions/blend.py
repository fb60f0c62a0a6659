from collections.abc import Callable, Iterable, Mapping
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.data import Array
from zoo.interfaces import Fusion, Part, Step, Stream, Streams, Wiring
from zoo.nn import Dropout, pool, vectors
from zoo.options import Rate, Width
from zoo_plugins.fusions.blend_experts import LinearExpert, StatisticsExpert, statistics

_TRIALS, _PRIOR = 10, 2.0
_LEAST_RANK, _MOST_CHANNELS = 16, 128


class Blend(Fusion):
    """Several experts, weighted on validation data: one for each modality, and three for all.

        l = Lin[mean x_1; ...; mean x_N],   s = MLP(statistics of x),   h = ReLU(Lin[z_1; ...; z_N])
        y = [g_1 z_1; ...; g_N z_N; g_l l; g_s s; g_h h]

    l and s stand for the simple baselines, and read the features x from before the encoders: l the
    numeric ones, and s the mean, deviation and extremes of sequences with up to 128 channels.

    Under a linear head, the output is a weighted sum of the experts' outputs. Each expert is
    trained to predict alone. The gates g ≥ 0 then minimise the validation loss, with a slight pull
    towards equal shares. So a modality that only fits the training rows is turned down, and
    so is a network where a simple model does better. `zoo explain` shows the gates.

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
        linear: Annotated[bool, "whether to have the expert l"] = True,
        statistics: Annotated[bool, "whether to have the expert s"] = True,
    ) -> None:
        super().__init__()
        self.widths, self.withhold, self.fixed = dict(widths), withhold, False
        self.wants_linear, self.wants_statistics = linear, statistics
        self.dropout, self.joint = Dropout(dropout), nn.Linear(sum(widths.values()), hidden)
        self.simple, self.numeric, self.signals = (
            nn.ModuleDict(),
            dict[str, int](),
            dict[str, int](),
        )
        self._latest: Tensor | None = None
        self._lay_out([])

    def _lay_out(self, simple_widths: list[int]) -> None:
        sizes = [*self.widths.values(), *simple_widths, self.joint.out_features]
        blocks = torch.block_diag(*(torch.ones(1, size) for size in sizes))
        self.out_width = sum(sizes)
        self.register_buffer("blocks", blocks, persistent=False)
        self.register_buffer("gates", torch.full((len(sizes),), 1 / len(sizes)))

    def connect(self, wiring: Wiring) -> None:
        self.fixed, hidden = wiring.has_context, self.joint.out_features
        for name, (kind, width) in wiring.inputs.items():
            if self.wants_linear and kind in ("vector", "sequence"):
                self.numeric[name] = width
            if self.wants_statistics and kind == "sequence" and width <= _MOST_CHANNELS:
                self.signals[name] = width
        experts: dict[str, LinearExpert | StatisticsExpert] = {}
        if self.numeric:
            rank = min(max(_LEAST_RANK, wiring.target.outputs), hidden)
            experts["linear"] = LinearExpert(self.numeric, rank)
        if self.signals:
            experts["statistics"] = StatisticsExpert(self.signals, hidden)
        self.simple.update(experts)
        self._lay_out([expert.out_width for expert in experts.values()])

    def input_summaries(self, inputs: Streams) -> dict[str, Tensor]:
        means = {n: pool(inputs[n], "mean") for n in self.numeric if n not in self.signals}
        return means | {name: statistics(inputs[name]) for name in self.signals}

    def _summaries(self, streams: Streams) -> dict[str, Stream]:
        return {n: Stream(s.values[:, :, self.widths[n] :], s.lengths) for n, s in streams.items()}

    def refit(self, batches: Iterable[Streams]) -> None:
        for expert in self.simple.values():
            if isinstance(expert, StatisticsExpert) and not expert.measured:
                expert.measure(torch.cat([expert.joined(self._summaries(b)) for b in batches]))

    def _experts(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each, and any summary → [z_1; ...; z_N; l; s; h], as [B, out_width]"""
        pairs = zip(vectors(streams), self.widths.values(), strict=True)
        own = torch.cat([vector[:, :width] for vector, width in pairs], dim=1)
        seen, summaries = own, self._summaries(streams)
        if self.training and self.withhold and (count := len(self.widths)) > 1:
            kept = torch.rand(len(own), count, device=own.device) >= self.withhold
            seen = seen * (kept.to(own.dtype) @ self.blocks[:count, : own.shape[1]])
        simple = [expert(summaries) for expert in self.simple.values()]
        return torch.cat([self.dropout(own), *simple, self.joint(self.dropout(seen)).relu()], dim=1)

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each, and any summary → [B, out_width]"""
        experts = self._experts(streams)
        self._latest = experts if self.training else None
        gates = self.blocks[-1] if self.training and not self.fixed else self.gates @ self.blocks
        return experts * gates

    def losses(self, step: Step) -> dict[str, Tensor]:
        """Of every expert but the joint one, whose loss is the head's own."""
        experts, self._latest = self._latest, None
        if experts is None:  # it is frozen
            return {}
        outputs = step.head((experts * self.blocks[:-1, None]).flatten(0, 1)).split(len(experts))
        names = [*self.widths, *(f"{name} expert" for name in self.simple)]
        found = {n: step.head.loss(y, step.labels) for n, y in zip(names, outputs, strict=True)}
        for module in self.simple.modules():
            found |= module.losses(step) if isinstance(module, Part) else {}
        return found

    def diagnostics(self, streams: Streams) -> dict[str, Tensor]:
        """Each expert's gate, which is the same for every sample."""
        count, others = len(next(iter(streams.values())).lengths), [*self.simple, "joint"]
        names = [*(f"gate.{n}" for n in self.widths), *(f"gate of the {n} expert" for n in others)]
        return {name: gate.expand(count) for name, gate in zip(names, self.gates, strict=True)}

    def calibrate(self, batches: Iterable[Streams], loss: Callable[[Tensor], Tensor]) -> None:
        """A few steps from the last epoch's gates, since the experts have changed little."""
        from scipy.optimize import minimize  # slow to import, and predicting does without

        experts = torch.cat([self._experts(streams) for streams in batches])

        def cost_and_slope(values: Array) -> tuple[float, Array]:
            gates = torch.tensor(values).to(self.gates).requires_grad_()
            with torch.enable_grad():
                doubt = _PRIOR * (gates - 1 / len(gates)).square().sum() / len(experts)
                total = loss(experts * (gates @ self.blocks)) + doubt
            return total.item(), torch.autograd.grad(total, gates)[0].cpu().double().numpy()

        found = minimize(
            cost_and_slope,
            self.gates.tolist(),
            method="L-BFGS-B",
            jac=True,
            bounds=[(0, None)] * len(self.gates),
            options={"maxfun": _TRIALS},
        )
        self.gates.copy_(torch.from_numpy(found.x))
