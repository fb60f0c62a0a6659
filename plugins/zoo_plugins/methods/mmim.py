from collections.abc import Iterator
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.errors import unknown
from zoo.interfaces import Method, Setup, Step
from zoo.nn import unit
from zoo_plugins.methods.common import Positive, Weight, neutral_points
from zoo_plugins.methods.gaussians import Entropy, Likelihood

_PAPERS_WIDTH = 16


def _sides(setup: Setup, neutral: float | None) -> Tensor:
    """[N, sides]: which training rows share a Gaussian."""
    labels, target = setup.labels, setup.target
    if target.task == "regression" and target.outputs == 1:
        centred = labels - neutral_points(setup, neutral)
        return torch.cat([centred < 0, centred > 0], dim=1)
    if target.task == "classification" and target.outputs == 2:
        return torch.stack([labels == 0, labels == 1], dim=1)
    return labels.new_ones(len(labels), 1, dtype=torch.bool)


def _contrast(vectors: Tensor, guesses: Tensor, present: Tensor) -> Tensor:
    """[B, D] twice, and [B] → the loss of picking each vector's own guess by their cosines"""
    cosines = (unit(vectors) @ unit(guesses).T).masked_fill(~present, -1e4)
    return -(cosines.log_softmax(dim=1).diagonal() * present).mean()


class MMIM(Method):
    """MultiModal InfoMax (Han et al. 2021): keep the mutual information between the anchor
    modality a and each other one, and between the fused vector Z and each modality.

        loss += α Σ_m NCE(z_m, Lin_m Z) − β Σ_{m≠a} (log q_m(z_m | z_a) + H(z_m))

    The Gaussians q_m are fitted in a pass before each epoch, and are then held fixed. H is the
    entropy of a fixed projection, under one Gaussian for each side of neutral or for each of two
    classes, over this batch and the one before. An absent modality adds nothing.

    Unlike in the authors' code, log q keeps its term in the variance, and is scaled to the
    paper's 16 features so that β suits any encoder. The variance is bounded, and H has a ridge
    and starts at the first batch. With any other labels, all samples share one Gaussian.
    """

    min_modalities = 2
    capturable = True
    distributable = False

    sides: Tensor

    def __init__(
        self,
        setup: Setup,
        *,
        alpha: Annotated[Weight, "weight of the fused vector's information"] = 0.1,
        beta: Annotated[Weight, "weight of the information between modalities"] = 0.1,
        anchor: Annotated[str | None, "the modality a; by default `text`, else the first"] = None,
        neutral: Annotated[float | None, "the neutral label; by default the median"] = None,
        lr: Annotated[Positive, "learning rate of the pass that fits q"] = 1e-3,
    ) -> None:
        super().__init__(setup)
        widths = setup.widths
        self.anchor = anchor or ("text" if "text" in widths else next(iter(widths)))
        if self.anchor not in widths:
            raise unknown("modality in train.methods.mmim.anchor:", self.anchor, widths)
        self.alpha, self.beta, self.lr = alpha, beta, lr
        self.others = [name for name in widths if name != self.anchor]
        self.register_buffer("sides", _sides(setup, neutral), persistent=False)
        self.guesses = nn.ModuleList(nn.Linear(setup.fusion.out_width, w) for w in widths.values())
        self.entropies = nn.ModuleList(Entropy(widths[m], self.sides.shape[1]) for m in self.others)
        self.likelihoods = nn.ModuleList(
            Likelihood(widths[self.anchor], widths[name]) for name in self.others
        ).requires_grad_(False)

    def before_epoch(self, epoch: int, steps: Iterator[Step]) -> None:
        optimiser = torch.optim.Adam(self.likelihoods.requires_grad_().parameters(), self.lr)
        for step in steps if self.beta else ():
            torch.autograd.backward(-self._likelihood(step))
            optimiser.step()
            optimiser.zero_grad()
        self.likelihoods.requires_grad_(False)
        for moments in self.entropies.buffers():
            moments.zero_()

    def _paired(self, step: Step, name: str) -> Tensor:
        """[B, 1], true for the samples that have this modality and the anchor."""
        return step.encoded[name].present() & step.encoded[self.anchor].present()

    def _likelihood(self, step: Step) -> Tensor:
        each = [
            (q(step.vectors[self.anchor], step.vectors[name]) * self._paired(step, name)).mean()
            for name, q in zip(self.others, self.likelihoods, strict=True)
        ]
        return _PAPERS_WIDTH * torch.stack(each).sum()

    def losses(self, step: Step) -> dict[str, Tensor]:
        contrasts = [
            _contrast(step.vectors[name], guess(step.fused), step.encoded[name].lengths > 0)
            for name, guess in zip(self.setup.widths, self.guesses, strict=True)
        ]
        sides = self.sides.index_select(0, step.rows)
        entropies = [
            entropy(step.vectors[name], sides & self._paired(step, name))
            for name, entropy in zip(self.others, self.entropies, strict=True)
        ]
        return {
            "contrast": self.alpha * torch.stack(contrasts).sum(),
            "likelihood": -self.beta * self._likelihood(step),
            "entropy": -self.beta * torch.stack(entropies).sum(),
        }
