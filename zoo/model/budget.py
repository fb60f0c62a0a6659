"""Refusing a model that is too large, before its memory is allocated."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from zoo.errors import ZooError
from zoo.memory import gigabytes, total_memory

# Training holds each float32 weight, its gradient, two optimiser moments, an average and a best.
TRAINING_BYTES = 6 * 4

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.full)


class Budget(TorchFunctionMode):
    """While active, counts the values in new tensors and stops the one that passes the limit."""

    def __init__(self, limit: int, complaint: Callable[[int], str]) -> None:
        super().__init__()
        self.limit, self.complaint, self.used = limit, complaint, 0

    @classmethod
    def for_training(cls) -> "Budget":
        memory = total_memory()
        return cls(
            memory // TRAINING_BYTES,
            lambda values: (
                f"training it needs at least {gigabytes(values * TRAINING_BYTES)}, "
                f"and this machine has {gigabytes(memory)}"
            ),
        )

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func in _FACTORIES and str(kwargs.get("device")) != "meta":
            size = kwargs.get("size", args[0] if args else ())
            # A floor, so that countless tiny layers are stopped too.
            self.used += max(64, prod(size if isinstance(size, Sequence) else args))
            if self.used > self.limit:
                raise MemoryError(self.complaint(self.used))
        return func(*args, **kwargs)


@contextmanager
def explain_out_of_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # The CPU allocator raises a plain RuntimeError.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "allocate" in str(error):
            raise ZooError(f"Out of memory. {remedy}") from error
        raise
