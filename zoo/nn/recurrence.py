"""Recurrence over right-padded sequences.

Padding follows the real steps, so it never reaches their states: run over everything, then read
the state at `length - 1`. Unlike packing, this keeps shapes static and the fast kernels in use.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from zoo.nn.dropout import Dropout
from zoo.nn.pooling import gather_steps
from zoo.stream import Stream, Streams

State = tuple[Tensor, ...]


def scan(step: Callable[[State, State], State], state: State, inputs: State) -> State:
    """Apply `step(state, inputs at t)` along inputs [B, T, ...] → every state, [B, T, ...]."""
    states = []
    for inputs_now in zip(*(tensor.unbind(1) for tensor in inputs), strict=True):
        state = step(state, inputs_now)
        states.append(state)
    return tuple(torch.stack(history, dim=1) for history in zip(*states, strict=True))


def reverse(stream: Stream) -> Tensor:
    """[B, T, D] → [B, T, D], each sample's real steps in reverse order."""
    steps = torch.arange(stream.values.shape[1], device=stream.values.device)
    return gather_steps(stream.values, (stream.lengths[:, None] - 1 - steps).clamp(min=0))


def _memory_biases(size: int) -> Tensor:
    """Forget-gate biases whose memories last from 2 to 20 steps, for early steps to count."""
    return torch.linspace(1, 19, size).log()


def _layer(cell: type[nn.LSTM] | type[nn.GRU], width: int, hidden: int) -> nn.Module:
    layer = cell(width, hidden, batch_first=True)
    # The second gate is an LSTM's forget gate and a GRU's keep gate.
    biases = layer.get_parameter("bias_ih_l0").data.view(-1, hidden)
    biases[1] = _memory_biases(hidden)
    if cell is nn.LSTM:
        biases[0] = -biases[1]
    return layer


class Recurrent(nn.Module):
    """Stacked LSTM or GRU layers. The backward direction starts at each sample's own end."""

    def __init__(
        self,
        cell: type[nn.LSTM] | type[nn.GRU],
        width: int,
        hidden: int,
        layers: int = 1,
        bidirectional: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.out_width = hidden * (2 if bidirectional else 1)
        widths = [width] + [self.out_width] * (layers - 1)
        self.forwards = nn.ModuleList(_layer(cell, w, hidden) for w in widths)
        self.backwards = nn.ModuleList(_layer(cell, w, hidden) for w in widths if bidirectional)
        self.dropout = Dropout(dropout)

    def forward(self, stream: Stream) -> Tensor:
        """[B, T, width] → [B, T, out_width], the forward direction first."""
        values, lengths = stream
        for layer, forwards in enumerate(self.forwards):
            inputs = self.dropout(values) if layer else values
            values = forwards(inputs)[0]
            if self.backwards:
                backward = self.backwards[layer](reverse(Stream(inputs, lengths)))[0]
                values = torch.cat([values, reverse(Stream(backward, lengths))], dim=2)
        return values


class LSTMBank(nn.Module):
    """One LSTM for each aligned modality, stepped together and with cell states in view.

    States are concatenated to [B, H]. Gates are [B, 4·H]: input, forget, output, candidate.
    """

    def __init__(self, widths: Sequence[int], hidden: Sequence[int], dropout: float = 0.0) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.sizes, self.out_width = list(hidden), sum(hidden)
        self.inputs = nn.ModuleList(
            nn.Linear(width, 4 * size) for width, size in zip(widths, hidden, strict=True)
        )
        for layer, size in zip(self.inputs, hidden, strict=True):
            biases = layer.get_parameter("bias").data.view(4, size)
            biases[0], biases[1] = -_memory_biases(size), _memory_biases(size)
        self.recurrent = nn.ParameterList(
            torch.empty(4, size, size).uniform_(-(size**-0.5), size**-0.5) for size in hidden
        )

    def input_gates(self, streams: Streams) -> Tensor:
        """[B, T, D_m] each → [B, T, 4·H]: the inputs' share of the gates, for all steps at once."""
        gates = [
            layer(self.dropout(stream.values)).unflatten(2, (4, -1))
            for layer, stream in zip(self.inputs, streams.values(), strict=True)
        ]
        return torch.cat(gates, dim=3).flatten(2)

    def recurrent_weight(self) -> Tensor:
        """[H, 4·H], block-diagonal within each gate."""
        gates = zip(*(weight.unbind(0) for weight in self.recurrent), strict=True)
        return torch.cat([torch.block_diag(*blocks) for blocks in gates], dim=1)

    def presence(self, streams: Streams) -> Tensor:
        """[B, H], 0 at the features of an absent modality, whose states stay zero."""
        pairs = zip(streams.values(), self.sizes, strict=True)
        present = torch.cat([stream.present().expand(-1, size) for stream, size in pairs], dim=1)
        return present.to(self.recurrent[0].dtype)

    def cell(self, gates: Tensor, cells: Tensor, presence: Tensor) -> State:
        """gates [B, 4·H], cells and presence [B, H] → the new hidden and cell states."""
        switches, candidate = gates.split([3 * self.out_width, self.out_width], dim=1)
        write, keep, show = switches.sigmoid().chunk(3, dim=1)
        cells = torch.addcmul(keep * cells, write, (candidate * presence).tanh())
        return show * cells.tanh(), cells

    def forward(self, streams: Streams) -> State:
        """[B, T, D_m] each → the hidden and cell states of every step, [B, T, H] each."""
        weight, presence = self.recurrent_weight(), self.presence(streams)

        def step(state: State, inputs: State) -> State:
            return self.cell(torch.addmm(inputs[0], state[0], weight), state[1], presence)

        zeros = torch.zeros_like(presence)
        return scan(step, (zeros, zeros), (self.input_gates(streams),))
