"""Recurrence over right-padded sequences.

Padding follows the real steps, so it never reaches their states: run over everything, then read
the state at `length - 1`. Unlike packing, this keeps shapes static and the fast kernels in use.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.interfaces import Stream, Streams
from zoo.nn.bfloat16 import keeps_float32
from zoo.nn.cpu import prefers_plain_products
from zoo.nn.dropout import Dropout
from zoo.nn.lstm import lstm_cell, lstm_steps
from zoo.nn.pooling import gather_steps
from zoo.nn.scanning import State
from zoo.nn.stretches import in_stretches, is_long
from zoo.options import InputRate

# Up to this total size, fewer calls outweigh multiplying by a block-diagonal matrix's zeros.
_JOINT_WIDTH = 192
_MANY_INPUTS = 8192  # in one step of a batch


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


def _with_gates_in(layer: nn.Module, order: Sequence[int]) -> list[Tensor]:
    """Its weights and biases, with the gates in another order."""
    by_gate = (weight.chunk(len(order)) for weight in layer.parameters())
    return [torch.cat([gates[k] for k in order]) for gates in by_gate]


@keeps_float32
def _whole_layer(layer: nn.Module, inputs: Tensor) -> Tensor:
    """[B, T, D] → [B, T, hidden]"""
    if isinstance(layer, nn.GRU) and is_long(inputs):  # torch records each of its steps

        def run(state: State, stretch: State) -> State:
            return (layer(stretch[0], state[0][None].contiguous())[0],)

        start = inputs.new_zeros(len(inputs), layer.hidden_size)
        return in_stretches(run, (start,), (inputs,), list(layer.parameters()))[0]
    if not (torch.compiler.is_exporting() and torch.onnx.is_in_onnx_export()):
        states: Tensor = layer(inputs)[0]
        return states
    # ONNX's own operator, with its order of gates. torch's conversion fails for a free time axis.
    is_lstm, hidden = isinstance(layer, nn.LSTM), layer.get_parameter("weight_hh_l0").shape[1]
    order = (0, 3, 1, 2) if is_lstm else (1, 0, 2)
    w, r, *biases = (weight[None] for weight in _with_gates_in(layer, order))
    by_step = torch.onnx.ops.symbolic(
        "LSTM" if is_lstm else "GRU",
        [inputs.transpose(0, 1), w, r, torch.cat(biases, dim=1)],
        {"hidden_size": hidden} | ({} if is_lstm else {"linear_before_reset": 1}),
        dtype=inputs.dtype,
        shape=(inputs.shape[1], 1, inputs.shape[0], hidden),
    )
    return by_step[:, 0].transpose(0, 1)


def _states(layer: nn.Module, inputs: Tensor) -> Tensor:
    """[B, T, D] → [B, T, hidden]. On a CPU, torch's LSTM finds its inputs' gradient even if none is
    needed, and under autocast it rounds its cells. So there the inputs are projected apart."""
    if torch.compiler.is_exporting() or not (inputs.is_cpu and isinstance(layer, nn.LSTM)):
        return _whole_layer(layer, inputs)
    wasteful = not inputs.requires_grad and inputs[:, 0].numel() >= _MANY_INPUTS
    if not ((wasteful and prefers_plain_products()) or torch.is_autocast_enabled("cpu")):
        return _whole_layer(layer, inputs)
    weight, recurrent, *biases = _with_gates_in(layer, (0, 1, 3, 2))
    return lstm_steps(F.linear(inputs, weight, torch.add(*biases)), recurrent.T.contiguous())[0]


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

    cell = staticmethod(lstm_cell)

    def forward(self, streams: Streams) -> State:
        """[B, T, D_m] each → the hidden and cell states of every step, [B, T, H] each."""
        if self.out_width > _JOINT_WIDTH and self.recurrent[0].is_cpu:
            apart = map(lstm_steps, self._input_gates(streams), self.recurrent)
            states = tuple(torch.cat(own, dim=2) for own in zip(*apart, strict=True))
        else:
            states = lstm_steps(self.input_gates(streams), self.recurrent_weight())
        presence = self.presence(streams).unsqueeze(1)
        return tuple(state * presence for state in states)
