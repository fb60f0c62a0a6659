"""What a training step minimises."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.interfaces import Method, Part, Step, Stream, Streams
from zoo.io.arrays import Array
from zoo.model.batching import Batch
from zoo.model.composed import Model
from zoo.model.network import Stages


def drop_modalities(streams: Streams, rate: float) -> dict[str, Stream]:
    """Make each modality of each sample absent with probability `rate`, but never all of them."""
    lengths = torch.stack([stream.lengths for stream in streams.values()])
    kept = lengths * (torch.rand(lengths.shape, device=lengths.device) >= rate)
    kept = torch.where(kept.any(dim=0), kept, lengths)
    return {
        name: Stream(s.values, own) for (name, s), own in zip(streams.items(), kept, strict=True)
    }


class Objective(nn.Module):
    """The head's loss, and the named losses of every part and method, as one module that DDP can
    wrap. `rows` are the training rows of the data, with these `labels`."""

    def __init__(
        self, model: Model, methods: Mapping[str, Method], rows: Array, labels: Array
    ) -> None:
        super().__init__()
        self.model, self.methods = model, nn.ModuleList(methods.values())
        self.each_method = list(methods.values())
        fusion = model.config.model.fusion["name"]
        self.named_parts: dict[str, Part] = {
            **{fusion if place == "fusion" else place: p for place, p in model.named_parts.items()},
            **{f"{name}-method" if name == fusion else name: m for name, m in methods.items()},
        }
        self.drop_rate, self.epoch = model.config.train.drop_modalities, 0
        numbers = np.zeros(rows[-1] + 1, np.int64)
        numbers[rows] = np.arange(len(rows))
        self.numbers, self.labels = (
            torch.tensor(a, device=model.device) for a in (numbers, labels)
        )

    @property
    def parts(self) -> list[Part]:
        return list(self.named_parts.values())

    def _augmented(self, inputs: Streams) -> Streams:
        for method in self.each_method:
            inputs = method.augment(inputs)
        return inputs

    def _stages(self, streams: Streams, aligned_steps: int | None) -> Stages:
        """With the changes that training makes to a batch."""
        if self.drop_rate:
            # A sample whose anchor is dropped is aligned to its longest modality instead.
            streams, aligned_steps = drop_modalities(streams, self.drop_rate), None
        return self.model.stages(streams, aligned_steps, self._augmented)

    def step(self, batch: Batch, rows: Tensor) -> Step:
        """The forward pass over a batch of B samples, given their `rows` in the data [B]."""
        model, numbers = self.model, self.numbers.index_select(0, rows.to(self.numbers.device))
        own, fused, features = model.trace(*batch, self._stages if model.training else None)
        return Step(
            labels=self.labels.index_select(0, numbers),
            rows=numbers,
            epoch=self.epoch,
            inputs=own.inputs,
            encoded=own.encoded,
            fused=fused,
            outputs=model.head(features),
            pool=model.adapter.pooled,
            head=model.context.before(model.head) if model.context else model.head,
        )

    def forward(self, batch: Batch, rows: Tensor) -> dict[str, Tensor]:
        """A batch of B samples and their rows in the data [B] → a scalar for each term"""
        step = self.step(batch, rows)
        terms = self.model.head.terms(step.outputs, step.labels)
        for name, part in self.named_parts.items():
            for key, loss in part.losses(step).items():
                if not isinstance(loss, Tensor) or loss.dim():
                    raise ZooError(f"The loss {key!r} of {name} must be a tensor with one value.")
                terms[f"{name}.{key}"] = loss
        return terms
