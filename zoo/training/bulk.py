"""Copying many tensors with few kernels, and with little spare memory."""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

GROUP_BYTES = 2**24


def grouped(tensors: Iterable[Tensor]) -> Iterator[list[Tensor]]:
    """Tensors of one type and of a few megabytes together, which one kernel can handle."""
    group: list[Tensor] = []
    size = 0
    for tensor in sorted(tensors, key=lambda tensor: tensor.dtype != torch.float32):
        if group and (size + tensor.nbytes > GROUP_BYTES or tensor.dtype != group[0].dtype):
            yield group
            group, size = [], 0
        group.append(tensor)
        size += tensor.nbytes
    if group:
        yield group


def copies(group: list[Tensor]) -> list[Tensor]:
    made = list(map(torch.empty_like, group))
    torch._foreach_copy_(made, group)
    return made


def swap(group: list[Tensor], others: list[Tensor]) -> None:
    """Exchange their values in place."""
    own = copies(group)
    torch._foreach_copy_(group, others)
    torch._foreach_copy_(others, own)
