"""Matrix products in bfloat16, between inputs and outputs in float32."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

import torch
from torch import Tensor

from zoo.interfaces import Stream
from zoo.nn.cpu import has_instructions

P = ParamSpec("P")
T = TypeVar("T")


def fast_at_bfloat16(device: torch.device) -> bool:
    """Whether it has instructions for it. Without them, bfloat16 is several times slower."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and has_instructions("avx512_bf16", "amx_bf16")


def _widened(value: Any) -> Any:
    if isinstance(value, Stream):
        return Stream(_widened(value.values), value.lengths)
    if isinstance(value, Mapping):
        return {key: _widened(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_widened, value))
    return value.float() if isinstance(value, Tensor) and value.dtype == torch.bfloat16 else value


def in_bfloat16(device: torch.device, function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)` under autocast, with its result in float32."""
    with torch.autocast(device.type, torch.bfloat16):
        return cast(T, _widened(function(*arguments)))


def keeps_float32(function: Callable[P, T]) -> Callable[P, T]:
    """Under autocast, it still runs in float32, on float32 copies of its arguments."""

    @wraps(function)
    def guarded(*arguments: P.args, **options: P.kwargs) -> T:
        kind = next(filter(torch.is_autocast_enabled, ("cpu", "cuda", "mps")), None)
        if kind is None:
            return function(*arguments, **options)
        with torch.autocast(kind, enabled=False):
            return function(*_widened(arguments), **_widened(options))

    return guarded
