"""An LSTM's steps, given the inputs' share of the gates: input, forget, output, candidate."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import once_differentiable

from zoo.nn.scanning import State, scan


def lstm_cell(gates: Tensor, cells: Tensor) -> State:
    """gates [B, 4·H], cells [B, H] → the new hidden and cell states."""
    write, keep, show, candidate = gates.chunk(4, dim=1)
    cells = torch.addcmul(keep.sigmoid() * cells, write.sigmoid(), candidate.tanh())
    return show.sigmoid() * cells.tanh(), cells


class _InPlace(torch.autograd.Function):
    """The same steps for a CPU, into arrays that hold them all. The backward pass keeps in its loop
    only what depends on later steps, and finds the weight's gradient in one product.

    Products are in the type of `shares`, and states in that of `weight`. A CPU finds
    tanh x = 2 σ(2x) − 1 sooner than tanh itself.
    """

    @staticmethod
    def forward(ctx: Any, shares: Tensor, weight: Tensor) -> State:
        batch, steps, _ = shares.shape
        size, factor = len(weight), weight.to(shares.dtype)
        gates = weight.new_empty(batch, steps, 4 * size)
        hidden, cells, squashed = (weight.new_empty(batch, steps, size) for _ in range(3))
        h = c = weight.new_zeros(batch, size)
        less_one = weight.new_full((), -1)
        arrays = shares, gates, *gates.chunk(4, dim=2), hidden, cells, squashed
        for share, now, write, keep, show, candidate, new_h, new_c, tanh_c in zip(
            *(array.unbind(1) for array in arrays), strict=True
        ):
            torch.add(share, h.to(factor.dtype) @ factor, out=now)
            candidate.add_(candidate)
            now.sigmoid_()
            torch.add(less_one, candidate, alpha=2, out=candidate)
            c = torch.mul(keep, c, out=new_c).addcmul_(write, candidate)
            torch.add(less_one, torch.add(c, c, out=tanh_c).sigmoid_(), alpha=2, out=tanh_c)
            h = torch.mul(show, tanh_c, out=new_h)
        ctx.save_for_backward(factor, gates, hidden, cells, squashed)
        return hidden, cells

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_hidden: Tensor, to_cells: Tensor) -> State:
        factor, gates, hidden, cells, squashed = ctx.saved_tensors
        write, keep, show, candidate = gates.chunk(4, dim=2)
        # The slope of the cell by each gate's input; for the output gate, that of the hidden state.
        slopes = torch.addcmul(gates, gates, gates, value=-1)
        by_write, by_keep, by_show, by_candidate = slopes.chunk(4, dim=2)
        by_write.mul_(candidate)
        by_keep[:, 1:].mul_(cells[:, :-1])
        by_keep[:, 0].zero_()
        by_show.mul_(squashed)
        torch.addcmul(write, write * candidate, candidate, value=-1, out=by_candidate)
        by_cell = torch.addcmul(show, hidden, squashed, value=-1)

        later_h = later_c = torch.zeros_like(hidden[:, 0])
        for t in reversed(range(gates.shape[1])):
            dh = to_hidden[:, t] + later_h
            dc = (to_cells[:, t] + later_c).addcmul_(dh, by_cell[:, t])
            now = slopes[:, t].mul_(torch.cat([dc, dc, dh, dc], dim=1))
            if t:
                later_h, later_c = now.to(factor.dtype) @ factor.T, dc.mul_(keep[:, t])
        slopes, before = slopes.to(factor.dtype), F.pad(hidden.to(factor.dtype), (0, 0, 1, -1))
        return slopes, before.flatten(0, 1).T @ slopes.flatten(0, 1)


def lstm_steps(shares: Tensor, weight: Tensor) -> State:
    """shares [B, T, 4·H], the recurrent weight [H, 4·H] → hidden and cell states, [B, T, H] each"""
    if shares.is_cpu and not torch.compiler.is_exporting():
        return tuple(_InPlace.apply(shares, weight))  # type: ignore[no-untyped-call]

    def step(state: State, inputs: State) -> State:
        return lstm_cell(torch.addmm(inputs[0], state[0], weight), state[1])

    zeros = weight.new_zeros(shares.shape[0], len(weight))  # so the cells never are bfloat16
    return scan(step, (zeros, zeros), (shares,))
