"""Training a recurrence over very many steps. Autograd keeps tens of kilobytes for each step of a
loop, so only one stretch at a time is recorded: when the backward pass reaches it.

torch's own checkpointing either keeps the graph's nodes, or hides the weights from DDP.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

State = tuple[Tensor, ...]
Run = Callable[[State, State], State]
"""From a state and inputs [B, T, ...] to every later state, [B, T, ...]."""

STRETCH = 2048


class _Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, run: Run, sizes: tuple[int, int], *tensors: Tensor) -> State:
        """`tensors` are the state, the inputs and the weights. The first two end at `sizes`."""
        ctx.run, ctx.sizes, ctx.weights = run, sizes, tensors[sizes[1] :]
        ctx.random = torch.get_rng_state()
        dtype, enabled = torch.get_autocast_dtype("cpu"), torch.is_autocast_enabled("cpu")
        ctx.autocast = partial(torch.autocast, "cpu", dtype, enabled)
        ctx.save_for_backward(*tensors[: sizes[1]])
        # A weight that is cast now has no gradient, so no later use may find it in the cache.
        with ctx.autocast(cache_enabled=False):
            return run(tensors[: sizes[0]], tensors[sizes[0] : sizes[1]])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        given = tuple(t.detach().requires_grad_(t.is_floating_point()) for t in ctx.saved_tensors)
        with torch.random.fork_rng([]), torch.enable_grad(), ctx.autocast():
            torch.set_rng_state(ctx.random)
            states = ctx.run(given[: ctx.sizes[0]], given[ctx.sizes[0] :])
        tensors = (*given, *ctx.weights)
        wanted = [tensor for tensor in tensors if tensor.requires_grad]
        found = iter(torch.autograd.grad(states, wanted, gradients, allow_unused=True))
        return None, None, *(next(found) if t.requires_grad else None for t in tensors)


def is_long(inputs: Tensor) -> bool:
    """Whether training on [B, T, ...] calls for `in_stretches`."""
    eager = torch.is_grad_enabled() and not torch.compiler.is_compiling()
    return eager and inputs.is_cpu and inputs.shape[1] > STRETCH


def in_stretches(run: Run, state: State, inputs: State, weights: Sequence[Tensor]) -> State:
    """The same as `run(state, inputs)`, on a CPU. `weights` are all other tensors in it that need
    a gradient, none of them computed from another."""
    histories, sizes = [], (len(state), len(state) + len(inputs))
    for stretch in zip(*(tensor.split(STRETCH, dim=1) for tensor in inputs), strict=True):
        histories.append(_Recomputed.apply(run, sizes, *state, *stretch, *weights))  # type: ignore[no-untyped-call]
        state = tuple(history[:, -1] for history in histories[-1])
    return tuple(torch.cat(own, dim=1) for own in zip(*histories, strict=True))
