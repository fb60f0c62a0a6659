"""How float32 is computed: whole and repeatably on a GPU, and without tiny numbers on a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch


@contextmanager
def without_tf32() -> Iterator[None]:
    """cuDNN's convolutions and recurrences otherwise keep 10 bits of each input's mantissa, so
    that a GPU predicts other values than a CPU."""
    cudnn: Any = torch.backends.cudnn
    before = cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision
    # torch has an old and a new switch, and refuses to read the old one if they disagree.
    cudnn.allow_tf32 = False
    cudnn.conv.fp32_precision = cudnn.rnn.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.allow_tf32 = before == ("tf32", "tf32")
        cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision = before


@contextmanager
def repeatably() -> Iterator[None]:
    """cuDNN's convolutions otherwise add their gradients up in another order each time."""
    cudnn = torch.backends.cudnn
    before, cudnn.deterministic = cudnn.deterministic, True
    try:
        yield
    finally:
        cudnn.deterministic = before


@contextmanager
def without_denormals() -> Iterator[None]:
    """Treat numbers below 1e-38 as zero. Vanishing gradients reach them, and they are very slow.
    Worker threads that torch starts inside the block keep the setting."""
    smallest = 5e-324
    already = smallest * 1.0 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(already)
