"""How float32 is computed: whole and repeatably on a GPU, and quickly on a CPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch

from zoo.nn.cpu import mkl_ignores_avx512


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


@contextmanager
def _rounding_allowed() -> Iterator[None]:
    onednn: Any = torch.backends.mkldnn
    before, onednn.matmul.fp32_precision = onednn.matmul.fp32_precision, "bf16"
    try:
        yield
    finally:
        onednn.matmul.fp32_precision = before


@cache
def _onednn_is_quicker_and_exact() -> bool:
    if not mkl_ignores_avx512():
        return False
    fine = torch.full((256, 256), 1 + 2**-20, dtype=torch.float32, device="cpu")
    with _rounding_allowed(), torch.autocast("cpu", enabled=False):
        return (fine @ torch.eye(256).to(fine)).equal(fine)


def quick_products(large: bool = True) -> AbstractContextManager[None]:
    """Matrix products by oneDNN where that is twice as fast as MKL, if they are `large` enough to
    repay its 10 µs a call. torch's only switch for it also allows rounding to bfloat16. oneDNN
    does that only with Intel's AMX, and a trial makes sure."""
    return _rounding_allowed() if large and _onednn_is_quicker_and_exact() else nullcontext()
