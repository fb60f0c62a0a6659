"""One head for each of several tasks, over one fusion."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from zoo.interfaces import Head, Step
from zoo.io.arrays import Array
from zoo.metrics import Scores, averaged
from zoo.tasks.joint import Joint


class Heads(Head):
    """Its outputs are the heads' side by side. Each head learns from the rows that have its label,
    and the tasks' mean losses add up with their `weights`."""

    task = "joint"  # type: ignore[assignment]
    target: Joint

    def __init__(
        self, width: int, target: Joint, heads: Sequence[Head], weights: Sequence[float]
    ) -> None:
        # A head may have changed its decision rule, as one that weighs classes does.
        super().__init__(width, replace(target, parts=tuple(head.target for head in heads)))
        self.each, self.heads, self.weights = list(heads), nn.ModuleList(heads), list(weights)
        with torch.no_grad():
            self.shapes = [head.eval()(torch.zeros(2, width)).shape[1:] for head in heads]
        self.train()
        self.shares = [1.0] * len(heads)
        """Of the training rows that have each label."""

    @property
    def capturable(self) -> bool:  # type: ignore[override]
        return min(self.shares) == 1 and all(head.capturable for head in self.each)

    @property
    def distributable(self) -> bool:  # type: ignore[override]
        return all(head.distributable for head in self.each)

    def sign(self, metric: str) -> int:  # type: ignore[override]
        return min(head.sign(metric) for head in self.each)

    def forward(self, features: Tensor) -> Tensor:
        """[B, width] → [B, the sum of the heads' sizes]"""
        return torch.cat([head(features).flatten(1) for head in self.each], dim=1)

    def _own(self, outputs: Tensor) -> Iterator[tuple[Head, Tensor]]:
        pieces = outputs.split([shape.numel() for shape in self.shapes], dim=1)
        for head, piece, shape in zip(self.each, pieces, self.shapes, strict=True):
            yield head, piece.reshape(-1, *shape)

    def terms(self, outputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        terms = {}
        tasks = zip(self._own(outputs), labels.T, self.weights, self.shares, strict=True)
        for (head, own), column, weight, share in tasks:
            classes = len(head.target.classes)
            if share < 1 or not self.training:
                known = column < classes if classes else ~column.isnan()
                own, column = own[known], column[known]
                # A row weighs the same in any batch, so that accumulating and DDP change nothing.
                weight *= len(own) / len(known) / share if self.training else 1
            loss = (
                head.loss(own, column.long() if classes else column[:, None])
                if len(own)
                else own.sum()
            )
            terms[f"head.{head.target.names[0]}"] = loss * weight
        return terms

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return torch.stack(list(self.terms(outputs, labels).values())).sum()

    def losses(self, step: Step) -> dict[str, Tensor]:
        return {
            f"{head.target.names[0]}.auxiliary": loss
            for head in self.each
            if (loss := head.auxiliary_loss()) is not None
        }

    def learning_rates(self) -> dict[nn.Module, float]:
        return {
            module: rate for head in self.each for module, rate in head.learning_rates().items()
        }

    def assets(self) -> dict[str, str]:
        return {h.target.names[0]: json.dumps(own) for h in self.each if (own := h.assets())}

    def predict(self, outputs: Tensor) -> Tensor:
        return torch.cat([head.predict(own) for head, own in self._own(outputs)], dim=1)

    def prepare(self, labels: Tensor) -> None:
        own_labels = list(self.target.own_labels(labels.numpy(force=True)))
        self.shares = [float(known.mean()) for _, known, _ in own_labels]
        for head, (*_, own) in zip(self.each, own_labels, strict=True):
            head.prepare(torch.from_numpy(own))

    def metrics(self, predictions: Array, labels: Array) -> Scores:
        by_task: dict[str, Scores] = {}
        tasks = zip(
            self.each,
            self.target.own_labels(labels),
            self.target.own_scores(predictions),
            strict=True,
        )
        for head, (target, known, own), scores in tasks:
            head.target = target  # with the decision rule as it now stands
            found = head.metrics(scores[known], own) if len(own) else {}
            by_task[head.target.names[0]] = found | {"samples": len(own)}
        return averaged(by_task)


def own_assets(assets: Mapping[str, str], name: str) -> list[dict[str, str]]:
    """One task's, from those of `Heads`, as a constructor's further arguments."""
    return [json.loads(assets[name])] if name in assets else []
