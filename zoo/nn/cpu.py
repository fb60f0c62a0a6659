"""Which of a CPU's routines suit it."""

import torch

_FEW_THREADS = 4


def prefers_plain_products() -> bool:
    """Whether a few matrix products beat torch's whole LSTM or convolution. Those spread better
    over many threads, and on some CPUs they alone use AVX-512."""
    narrow = torch.backends.cpu.get_cpu_capability() == "AVX2"
    return narrow and torch.get_num_threads() <= _FEW_THREADS
