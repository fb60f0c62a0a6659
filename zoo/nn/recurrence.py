"""Recurrence over right-padded sequences.

Padding follows the real steps, so it never reaches their states: run over everything, then read
the state at `length - 1`. Unlike packing, this keeps shapes static and the fast kernels in use.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from zoo.interfaces import Stream, Streams
from zoo.nn.dropout import Dropout
from zoo.nn.pooling import gather_steps
from zoo.options import InputRate

State = tuple[Tensor, ...]

# Up to this total size, fewer calls outweigh multiplying by a block-diagonal matrix's zeros.
_JOINT_WIDTH = 192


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


def _states(layer: nn.Module, inputs: Tensor) -> Tensor:
    """[B, T, D] → [B, T, hidden]"""
    if not (torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()):
        states: Tensor = layer(inputs)[0]
        return states
    # ONNX's own operator, with its order of gates. torch's conversion fails for a free time axis.
    is_lstm, hidden = isinstance(layer, nn.LSTM), layer.get_parameter("weight_hh_l0").shape[1]
    order = (0, 3, 1, 2) if is_lstm else (1, 0, 2)
    w, r, *biases = (
        torch.cat([p.split(hidden)[k] for k in order])[None] for p in layer.parameters()
    )
    by_step = torch.onnx.ops.symbolic(
        "LSTM" if is_lstm else "GRU",
        [inputs.transpose(0, 1), w, r, torch.cat(biases, dim=1)],
        {"hidden_size": hidden} | ({} if is_lstm else {"linear_before_reset": 1}),
        dtype=inputs.dtype,
        shape=(inputs.shape[1], 1, inputs.shape[0], hidden),
    )
    return by_step[:, 0].transpose(0, 1)


class Recurrent(nn.Module):
    """Stacked LSTM or GRU layers. The backward direction starts at each sample's own end."""

    def __init__(
        self,
        cell: type[nn.LSTM] | type[nn.GRU],
        width: int,
        hidden: int,
        layers: int = 1,
        bidirectional: bool = False,
        dropout: InputRate = 0.0,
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
            values = _states(forwards, inputs)
            if self.backwards:
                backward = _states(self.backwards[layer], reverse(Stream(inputs, lengths)))
                values = torch.cat([values, reverse(Stream(backward, lengths))], dim=2)
        return values


class LSTMBank(nn.Module):
    """One LSTM for each aligned modality, stepped together and with cell states in view.

    States are concatenated to [B, H]. Gates are [B, 4·H]: input, forget, output, candidate.
    """

    def __init__(
        self, widths: Sequence[int], hidden: Sequence[int], dropout: InputRate = 0.0
    ) -> None:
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
            torch.empty(size, 4 * size).uniform_(-(size**-0.5), size**-0.5) for size in hidden
        )

    def _input_gates(self, streams: Streams) -> list[Tensor]:
        pairs = zip(self.inputs, streams.values(), strict=True)
        return [layer(self.dropout(stream.values)) for layer, stream in pairs]

    def input_gates(self, streams: Streams) -> Tensor:
        """[B, T, D_m] each → [B, T, 4·H]: the inputs' share of the gates, for all steps at once."""
        return torch.cat(
            [g.unflatten(2, (4, -1)) for g in self._input_gates(streams)], dim=3
        ).flatten(2)

    def recurrent_weight(self) -> Tensor:
        """[H, 4·H], block-diagonal within each gate."""
        gates = zip(*(weight.chunk(4, dim=1) for weight in self.recurrent), strict=True)
        return torch.cat([torch.block_diag(*blocks) for blocks in gates], dim=1)

    def presence(self, streams: Streams) -> Tensor:
        """[B, H], 0 at the features of an absent modality, whose states count as zero."""
        pairs = zip(streams.values(), self.sizes, strict=True)
        return torch.cat([stream.present().expand(-1, size) for stream, size in pairs], dim=1)

    @staticmethod
    def cell(gates: Tensor, cells: Tensor) -> State:
        """gates [B, 4·H], cells [B, H] → the new hidden and cell states."""
        write, keep, show, candidate = gates.chunk(4, dim=1)
        cells = torch.addcmul(keep.sigmoid() * cells, write.sigmoid(), candidate.tanh())
        return show.sigmoid() * cells.tanh(), cells

    def _run(self, gates: Tensor, weight: Tensor) -> State:
        def step(state: State, inputs: State) -> State:
            return self.cell(torch.addmm(inputs[0], state[0], weight), state[1])

        zeros = gates.new_zeros(gates.shape[0], len(weight))
        return scan(step, (zeros, zeros), (gates,))

    def forward(self, streams: Streams) -> State:
        """[B, T, D_m] each → the hidden and cell states of every step, [B, T, H] each."""
        if self.out_width > _JOINT_WIDTH and self.recurrent[0].is_cpu:
            apart = map(self._run, self._input_gates(streams), self.recurrent)
            states = tuple(torch.cat(own, dim=2) for own in zip(*apart, strict=True))
        else:
            states = self._run(self.input_gates(streams), self.recurrent_weight())
        presence = self.presence(streams).unsqueeze(1)
        return tuple(state * presence for state in states)
