"""Which of a CPU's routines suit it."""

from collections.abc import Mapping

import torch

_FEW_THREADS = 4


def has_instructions(*names: str) -> bool:
    """Whether it has any of these. An older torch does not say, which counts as no."""
    features: Mapping[str, object] = getattr(torch.cpu, "get_capabilities", dict)()
    return any(features.get(name) for name in names)


def prefers_plain_products() -> bool:
    """Whether a few matrix products beat torch's whole LSTM or convolution. Those spread better
    over many threads, and on some CPUs they alone use AVX-512."""
    narrow = torch.backends.cpu.get_cpu_capability() == "AVX2"
    return narrow and torch.get_num_threads() <= _FEW_THREADS


def mkl_ignores_avx512() -> bool:
    """It does so on AMD's CPUs, which alone have SSE4a."""
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512" and torch.backends.mkl.is_available()
    return wide and has_instructions("sse4a") and torch.backends.mkldnn.is_available()
