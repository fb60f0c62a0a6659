"""A loop over time that can be exported."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from zoo.nn.stretches import State as State
from zoo.nn.stretches import in_stretches, is_long


def scan(
    step: Callable[[State, State], State],
    state: State,
    inputs: State,
    weights: Sequence[Tensor] = (),
) -> State:
    """Apply `step(state, inputs at t)` along inputs [B, T, ...] → every state, [B, T, ...].

    With `weights`, which are all other tensors in `step` that need a gradient, a very long sequence
    trains in little memory.
    """
    if torch.compiler.is_exporting():  # one operator, so that the number of steps stays free
        from torch._higher_order_ops.scan import scan as scan_operator

        def combine(state: State, inputs_now: State) -> tuple[State, State]:
            state = step(state, inputs_now)
            return state, tuple(tensor.clone() for tensor in state)

        start, steps = tuple(t.clone() for t in state), tuple(t.transpose(0, 1) for t in inputs)
        return tuple(t.transpose(0, 1) for t in scan_operator(combine, start, steps)[1])
    if weights and is_long(inputs[0]):
        return in_stretches(partial(scan, step), state, inputs, weights)
    states = []
    for inputs_now in zip(*(tensor.unbind(1) for tensor in inputs), strict=True):
        state = step(state, inputs_now)
        states.append(state)
    return tuple(torch.stack(history, dim=1) for history in zip(*states, strict=True))
