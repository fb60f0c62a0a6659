from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.interfaces import Method, Setup, Step
from zoo.nn import dense_stack, mlp
from zoo.options import Rate, Width, per_modality
from zoo_plugins.methods import common

_EPSILON, _PAPERS_LIMIT = 1e-8, 3.0


class _Memory(nn.Module):
    """Each training row's label [N, K] and latest features, for one branch."""

    labels: Tensor
    features: Tensor
    stored: Tensor

    def __init__(self, labels: Tensor, width: int) -> None:
        super().__init__()
        self.register_buffer("labels", labels.clone())
        self.register_buffer("features", labels.new_zeros(len(labels), width))
        self.register_buffer("stored", labels.new_zeros(len(labels), 1, dtype=torch.bool))

    def forward(self, features: Tensor) -> Tensor:
        """[B, width] → δ [B, K], which is NaN while a side has no stored row"""
        sides = (torch.stack([self.labels.T < 0, self.labels.T > 0]) & self.stored.T).to(features)
        centres = sides @ self.features / sides.sum(dim=2, keepdim=True)
        to_low, to_high = torch.linalg.vector_norm(features[:, None] - centres[:, None], dim=3)
        shift: Tensor = (to_low - to_high) / (to_high + _EPSILON)
        return shift

    def store(self, rows: Tensor, features: Tensor, present: Tensor) -> None:
        for kept, new in ((self.features, features), (self.stored, present)):
            kept.index_copy_(0, rows, torch.where(present, new, kept.index_select(0, rows)))


class SelfMM(Method):
    """Self-MM (Yu et al. 2021): each modality learns labels that are made for it in training.

        F_m = ReLU(Lin z_m),   ŷ_m = MLP(F_m),   loss += weight · Σ_m tanh|y_m − y| · |ŷ_m − y_m|
        δ = (‖F − C⁻‖ − ‖F − C⁺‖) / ‖F − C⁺‖
        y_m ← ((n − 1) y_m + 2 clip(y δ_m / 2δ_f + (y + δ_m − δ_f) / 2)) / (n + 1),   epoch n ≥ 2

    C⁻ and C⁺ are the centres of the stored F whose labels lie below and above neutral.

    Unlike in the paper, F_f is the fusion's output, and the labels may have any scale and several
    columns: each is mapped so that `neutral` ± `limit` becomes ±3, and the loss is in units of
    their mean distance from neutral. An absent modality adds nothing, and keeps its label.
    """

    tasks = ("regression",)
    min_modalities = 2
    capturable = True
    distributable = False

    spread: Tensor
    epoch: Tensor

    def __init__(
        self,
        setup: Setup,
        *,
        weight: Annotated[common.Weight, "of each modality's loss"] = 1.0,
        hidden: Annotated[Width | dict[str, Width], "width of F_m, or one by modality"] = 32,
        dropout: Annotated[Rate, "dropout on z_m"] = 0.1,
        neutral: Annotated[float | None, "the neutral label; by default the median"] = None,
        limit: Annotated[
            common.Positive | None, "how far made labels go from neutral; by default as the data's"
        ] = None,
    ) -> None:
        super().__init__(setup)
        common.warn_of_fixed_encoders("self-mm", setup)
        centred = setup.labels - common.neutral_points(setup, neutral)
        labels = centred * (_PAPERS_LIMIT / (limit or common.reach(centred.abs())))
        sizes = per_modality(hidden, setup.widths, "hidden")
        pairs = zip(setup.widths.values(), sizes, strict=True)
        self.weight, self.fused = weight, _Memory(labels, setup.fusion.out_width)
        self.branches = nn.ModuleList(dense_stack(width, size, 1, dropout) for width, size in pairs)
        self.outputs = nn.ModuleList(mlp(size, size, labels.shape[1]) for size in sizes)
        self.memories = nn.ModuleList(memories := [_Memory(labels, size) for size in sizes])
        self.memory_of = dict(zip(setup.widths, memories, strict=True))
        self.register_buffer("spread", common.spread(labels.abs()))
        self.register_buffer("epoch", torch.ones(()))

    def before_epoch(self, epoch: int, steps: object) -> None:
        self.epoch.fill_(epoch + 1)

    def losses(self, step: Step) -> dict[str, Tensor]:
        terms, rows, fused = {}, step.rows, step.fused.detach()
        y, fused_shift = self.fused.labels.index_select(0, rows), self.fused(fused)
        parts = zip(self.memory_of.items(), self.branches, self.outputs, strict=True)
        for (name, memory), branch, output in parts:
            features, own = branch(step.vectors[name]), memory.labels.index_select(0, rows)
            present = step.encoded[name].present()
            errors = (own - y).abs().tanh() * (output(features) - own).abs() / self.spread
            terms[name] = self.weight * (errors * present).mean()
            with torch.no_grad():
                shift = memory(features)
                new = (y * shift / (fused_shift + _EPSILON) + y + shift - fused_shift) / 2
                moved = own.lerp(new.clamp(-_PAPERS_LIMIT, _PAPERS_LIMIT), 2 / (self.epoch + 1))
                moves = present & (self.epoch > 1) & ~new.isnan()
                memory.labels.index_copy_(0, rows, torch.where(moves, moved, own))
                memory.store(rows, features, present)
        self.fused.store(rows, fused, torch.ones_like(present))
        return terms
