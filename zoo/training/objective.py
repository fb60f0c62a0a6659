"""What a training step minimises."""

import numpy as np
import torch
from torch import Tensor, nn

from zoo.interfaces import Stream, Streams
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
    """The head's loss plus every part's auxiliary loss, as one module that DDP can wrap."""

    def __init__(self, model: Model, rows: Array, labels: Array) -> None:
        super().__init__()
        self.model, self.parts = model, model.parts
        self.drop_rate = model.config.train.drop_modalities
        by_row = np.zeros((rows[-1] + 1, *labels.shape[1:]), labels.dtype)
        by_row[rows] = labels
        self.labels = torch.from_numpy(by_row).to(model.device)

    def forward(self, batch: Batch, rows: Tensor) -> Tensor:
        """A batch of B samples and their rows in the data [B] → a scalar"""
        labels = self.labels.index_select(0, rows.to(self.labels.device))
        streams = (
            drop_modalities(batch.streams, self.drop_rate) if self.drop_rate else batch.streams
        )
        loss = self.model.head.loss(self.model(streams, batch.aligned_steps), labels)
        for part in self.parts:
            if (extra := part.auxiliary_loss()) is not None:
                loss = loss + extra
        return loss
