from typing import Any

import torch
from torch import Tensor, nn

from zoo.data import Array


class Stored(nn.Module):
    """A module whose tensors take their shapes from the data, or from the state that it loads."""

    def store(self, **values: Array | Tensor) -> None:
        for name, value in values.items():
            old = getattr(self, name)
            old.data = torch.as_tensor(value).to(old.device, old.dtype, copy=True).contiguous()

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *more: Any) -> None:
        for name, old in [
            *self.named_parameters(recurse=False),
            *self.named_buffers(recurse=False),
        ]:
            if (new := state_dict.get(prefix + name)) is not None and new.dim() == old.dim():
                old.data = old.new_empty(new.shape)
        super()._load_from_state_dict(state_dict, prefix, *more)


def fitted(*shape: int) -> nn.Parameter:
    """Values that count as parameters, but get no gradient."""
    return nn.Parameter(torch.zeros(shape), requires_grad=False)
