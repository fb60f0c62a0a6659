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

    def _stages(self, streams: Streams, steps: int | None) -> tuple[Streams, Streams, Tensor]:
        """Raw values → the encoders' inputs and outputs, and the fused vectors"""
        model = self.model
        if self.drop_rate and model.training:
            streams = drop_modalities(streams, self.drop_rate)
        inputs, words = model.standardised(streams)
        for method in self.each_method if model.training else ():
            inputs = method.augment(inputs)
        encoded = model.encoded(inputs)
        return inputs, encoded, model.through(model.fusion, model.adapter(encoded, steps, words))

    def _fuse_neighbours(self, streams: Streams, aligned_steps: int) -> Tensor:
        # A sample whose anchor is dropped may need more steps.
        return self._stages(streams, None if self.drop_rate else aligned_steps)[2]

    def step(self, batch: Batch, rows: Tensor) -> Step:
        """The forward pass over a batch of B samples, given their `rows` in the data [B]."""
        model, numbers = self.model, self.numbers.index_select(0, rows.to(self.numbers.device))
        in_context = model.surroundings(batch.streams, self._fuse_neighbours)
        inputs, encoded, fused = self._stages(*batch)
        return Step(
            labels=self.labels.index_select(0, numbers),
            rows=numbers,
            epoch=self.epoch,
            inputs=inputs,
            encoded=encoded,
            fused=fused,
            outputs=model.head(in_context(fused)),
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
