from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from zoo.interfaces import Method, Setup, Step
from zoo.nn import mlp, unit
from zoo.options import Width
from zoo_plugins.methods.common import Positive, Weight


def _classes(setup: Setup, bins: int) -> Tensor:
    """[N]: equal for the training rows that are partners."""
    labels = setup.labels.reshape(len(setup.labels), -1)
    if setup.target.task == "regression":
        columns, count = labels.T.contiguous(), max(2, round(bins ** (1 / labels.shape[1])))
        ordered = columns.sort(dim=1).values
        # Equal labels share their middle rank, and so a bin.
        below, up_to = (torch.searchsorted(ordered, columns, right=r) for r in (False, True))
        labels = ((below + up_to) * count // (2 * len(labels))).T
    classes: Tensor = labels.unique(dim=0, return_inverse=True)[1]
    return classes


class SupCon(Method):
    """The supervised contrastive loss (Khosla et al. 2020), on the fused vector Z.

        p = unit(MLP Z),   loss += weight · mean_i mean_{j ∈ P(i)} −log softmax_{k≠i}(p_i·p_k / τ)_j

    P(i) holds the batch's other samples of i's class. A sample with no partner adds nothing, so
    many classes need large batches.

    The paper pretrains on two augmented views of each sample. Here there is one view, and the
    head learns at the same time. The paper has only classes: here samples with yes-or-no labels
    are partners if they agree in all of them, and numbers are first cut into equally full bins.
    """

    tasks = ("regression", "classification", "multilabel")
    capturable = True
    distributable = False

    classes: Tensor

    def __init__(
        self,
        setup: Setup,
        *,
        weight: Annotated[Weight, "of the contrastive loss"] = 0.1,
        temperature: Annotated[Positive, "τ"] = 0.1,
        hidden: Annotated[Width, "width of the projection"] = 128,
        bins: Annotated[int, Field(ge=2, le=10_000), "classes to make of numeric labels"] = 5,
    ) -> None:
        super().__init__(setup)
        self.weight, self.temperature = weight, temperature
        self.project = mlp(setup.fusion.out_width, hidden, hidden)
        self.register_buffer("classes", _classes(setup, bins), persistent=False)

    def losses(self, step: Step) -> dict[str, Tensor]:
        points, classes = unit(self.project(step.fused)), self.classes.index_select(0, step.rows)
        itself = torch.eye(len(points), dtype=torch.bool, device=points.device)
        logits = (points @ points.T / self.temperature).masked_fill(itself, -1e30)
        partners = (classes[:, None] == classes) & ~itself
        sums = torch.where(partners, -logits.log_softmax(dim=1), 0).sum(dim=1)
        return {"contrast": self.weight * (sums / partners.sum(dim=1).clamp(min=1)).mean()}
