"""A batch of one modality, and of several."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor


class Stream(NamedTuple):
    """`values` [B, T, D], padded on the right, and `lengths` [B].

    A vector is one step. Length 0 means that the sample lacks the modality. Padding may hold
    any finite values, and no result may depend on them.
    """

    values: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, values: Tensor) -> "Stream":
        """Wrap vectors [B, D] or unpadded sequences [B, T, D]."""
        values = values.unsqueeze(1) if values.dim() == 2 else values
        return cls(values, values.new_full(values.shape[:1], values.shape[1], dtype=torch.long))

    def mask(self) -> Tensor:
        """[B, T, 1], true at real steps."""
        steps = torch.arange(self.values.shape[1], device=self.values.device)
        return (steps < self.lengths[:, None]).unsqueeze(2)

    def present(self) -> Tensor:
        """[B, 1], true for the samples that have this modality."""
        return (self.lengths > 0).unsqueeze(1)

    def zero_padded(self) -> Tensor:
        """[B, T, D], with zeros at the padded steps."""
        return self.values * self.mask()


Streams = Mapping[str, Stream]
