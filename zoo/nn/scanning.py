"""A loop over time that can be exported."""

from collections.abc import Callable

import torch
from torch import Tensor

State = tuple[Tensor, ...]


def scan(step: Callable[[State, State], State], state: State, inputs: State) -> State:
    """Apply `step(state, inputs at t)` along inputs [B, T, ...] → every state, [B, T, ...]."""
    if torch.compiler.is_exporting():  # one operator, so that the number of steps stays free
        from torch._higher_order_ops.scan import scan as scan_operator

        def combine(state: State, inputs_now: State) -> tuple[State, State]:
            state = step(state, inputs_now)
            return state, tuple(tensor.clone() for tensor in state)

        start, steps = tuple(t.clone() for t in state), tuple(t.transpose(0, 1) for t in inputs)
        return tuple(t.transpose(0, 1) for t in scan_operator(combine, start, steps)[1])
    states = []
    for inputs_now in zip(*(tensor.unbind(1) for tensor in inputs), strict=True):
        state = step(state, inputs_now)
        states.append(state)
    return tuple(torch.stack(history, dim=1) for history in zip(*states, strict=True))
