"""Linear layers that predict by the quickest routine that the CPU has."""

from typing import TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.nn.cpu import mkl_ignores_avx512

M = TypeVar("M", bound=nn.Module)

# With fewer rows or multiplications, the two changes of layout cost more than they save.
_MANY_ROWS, _MANY_PRODUCTS = 64, 2**23


def _gains(values: Tensor, weight: Tensor) -> bool:
    if torch.is_grad_enabled() or torch.compiler.is_compiling() or not values.is_cpu:
        return False
    rows = values.shape[:-1].numel()
    large = rows >= _MANY_ROWS and rows * weight.numel() >= _MANY_PRODUCTS
    plain = values.dtype == weight.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return large and plain and values.layout == torch.strided


class _ByOneDNN(nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        """[..., in_features] → [..., out_features]"""
        if not _gains(input, self.weight):
            return F.linear(input, self.weight, self.bias)
        return F.linear(input.to_mkldnn(), self.weight, self.bias).to_dense()


def with_quick_linears(module: M) -> M:
    """The same module. Without gradients, its large `nn.Linear` layers then use oneDNN wherever
    that is twice as fast as MKL, in the same float32."""
    for layer in module.modules() if mkl_ignores_avx512() else ():
        if type(layer) is nn.Linear:
            layer.__class__ = _ByOneDNN
    return module
