from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.interfaces import Method, Setup, Step
from zoo_plugins.methods import common


class OGMGE(Method):
    """On-the-fly gradient modulation with generalisation enhancement (Peng et al. 2022).

        ρ_m = s_m / mean of the other s,   k_m = 1 − tanh(α ρ_m) if ρ_m > 1, else 1
        g ← k_m g + N(0, std(g)²)   for each gradient g of the encoder m

    s_m is the mean probability that modality m alone gives the truth, over the samples of an
    update that have it. The paper trains by SGD; Adam cancels much of a steady k_m.

    The paper reads s_m off a linear fusion's share of the logits. To suit any fusion, it comes
    here from one more head on z_m, whose loss does not reach the encoder. The paper has only
    classes: for yes-or-no labels s_m is the mean over the labels, and for numbers it is
    exp(−|error| / the labels' mean deviation).
    """

    tasks = ("regression", "classification", "multilabel")
    min_modalities = 2
    distributable = False

    sums: Tensor
    counts: Tensor

    def __init__(
        self,
        setup: Setup,
        *,
        alpha: Annotated[common.Weight, "how strongly a leading modality is slowed"] = 0.5,
        noise: Annotated[bool, "add the Gaussian noise (GE)"] = True,
        epochs: Annotated[int, Field(ge=1), "modulate for this many epochs"] = 50,
    ) -> None:
        super().__init__(setup)
        common.warn_of_fixed_encoders("ogm-ge", setup)
        self.alpha, self.noise, self.epochs, self.active = alpha, noise, epochs, True
        heads = [setup.new_head(width) for width in setup.widths.values()]
        self.heads, self.head_of = nn.ModuleList(heads), dict(zip(setup.widths, heads, strict=True))
        self.register_buffer("sums", torch.zeros(len(heads)))
        self.register_buffer("counts", torch.zeros(len(heads)))
        if setup.target.task == "regression":
            self.spread = common.spread((setup.labels - setup.labels.median(dim=0).values).abs())

    def before_epoch(self, epoch: int, steps: object) -> None:
        self.active = epoch < self.epochs

    def _scores(self, predictions: Tensor, labels: Tensor) -> Tensor:
        """[B, K] → how probable each sample's truth is found [B]"""
        if self.setup.target.task == "classification":
            return predictions.gather(1, labels[:, None])[:, 0]
        errors = (predictions - labels).abs()
        numbers = self.setup.target.task == "regression"
        return (torch.exp(-errors / self.spread) if numbers else 1 - errors).mean(dim=1)

    def losses(self, step: Step) -> dict[str, Tensor]:
        terms = {}
        for number, (name, head) in enumerate(self.head_of.items()):
            outputs, present = head(step.vectors[name].detach()), step.encoded[name].lengths > 0
            terms[name] = common.loss_of_present(head, outputs, step.labels, present)
            with torch.no_grad():
                scores = self._scores(head.predict(outputs), step.labels)
                self.sums[number] += scores[present].sum()
                self.counts[number] += present.sum()
        return terms

    def after_backward(self) -> None:
        scores, seen = self.sums / self.counts.clamp(min=1), (self.counts > 0).sum()
        ratios = scores * (seen - 1) / (scores.sum() - scores).clamp(min=1e-12)
        factors = torch.where(ratios > 1, 1 - torch.tanh(self.alpha * ratios), 1)
        self.sums.zero_()
        self.counts.zero_()
        if not self.active:
            return
        for encoder, factor in zip(self.setup.encoders.values(), factors, strict=True):
            for gradient in (p.grad for p in encoder.parameters() if p.grad is not None):
                noisy = self.noise and gradient.numel() > 1
                noise = torch.randn_like(gradient) * gradient.std() if noisy else 0
                gradient.mul_(factor).add_(noise)
