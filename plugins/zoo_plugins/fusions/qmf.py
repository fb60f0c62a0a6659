from collections.abc import Mapping
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from zoo import nn as blocks
from zoo.errors import unknown
from zoo.interfaces import Fusion, Stream, Streams
from zoo.options import InputRate, Rate, Width
from zoo_plugins.fusions import quantum


def _best_window(probabilities: Tensor, weights: Tensor, real: Tensor, size: int) -> Tensor:
    """probabilities [B, T, K], weights and real [B, T, 1] → the best window's mixture [B, K]"""
    steps, margins = real.shape[1], (0, 0, (size - 1) // 2, size // 2)

    def shifted(values: Tensor, fill: float) -> list[Tensor]:
        padded = F.pad(values, margins, value=fill)
        return [padded[:, shift : shift + steps] for shift in range(size)]

    shares = torch.stack(shifted(weights.masked_fill(~real, -1e30), -1e30)).softmax(dim=0)
    return ((shares * torch.stack(shifted(probabilities, 0))).sum(dim=0) * real).amax(dim=1)


class QMF(Fusion):
    """Quantum-inspired Multimodal Fusion: measurements of word states mixed over short windows.

        φ_mt = unit(a_mt) ⊙ exp(i Θ_m(word t)),   ψ_t = φ_1t ⊗ ... ⊗ φ_Nt
        λ_t  = Σ_m softmax(β)_m ‖a_mt‖
        f_k  = d^N · max over windows of Σ_t softmax_window(λ)_t |⟨unit(o_k)|ψ_t⟩|²
        y    = ReLU(Lin(ReLU(Lin(dropout f))))

    a_mt comes from an LSTM for the words, and from three dense layers for the others. Features
    carry no word identities, so each Θ_m is a linear map of the word's features, not a table.
    """

    takes = "aligned"
    if_too_large = "Its states have dimension^N entries. Lower `dimension`."

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        dimension: Annotated[Width, "d, the size of each modality's state"] = 6,
        measurements: Annotated[Width, "K, the number of measurements"] = 96,
        windows: Annotated[
            tuple[Annotated[int, Field(ge=1, le=64)], ...],
            Field(min_length=1, max_length=16),
            "window sizes",
        ] = (2, 3),
        words: Annotated[str | None, "the modality of the words; `text`, else the first"] = None,
        inner: Annotated[Width, "width of the LSTM and of the dense layers"] = 32,
        hidden: Annotated[Width, "width of y"] = 128,
        dropout: Annotated[Rate, "dropout on the LSTM's states and on f"] = 0.1,
        input_dropout: Annotated[InputRate, "dropout on the inputs"] = "auto",
    ) -> None:
        super().__init__()
        self.words = words or ("text" if "text" in widths else next(iter(widths)))
        if self.words not in widths:
            raise unknown("modality in `words`:", words, widths)
        self.out_width, self.windows, self.size = hidden, windows, dimension ** len(widths)
        self.observables = nn.Parameter(torch.randn(measurements, 2 * self.size))
        self.dropout = blocks.Dropout(input_dropout)
        self.lstm = blocks.Recurrent(nn.LSTM, widths[self.words], inner)
        self.amplitudes = nn.ModuleList(
            nn.Sequential(blocks.Dropout(dropout), nn.Linear(inner, dimension))
            if name == self.words
            else nn.Sequential(
                blocks.dense_stack(width, inner, 2), blocks.readout(inner, dimension)
            )
            for name, width in widths.items()
        )
        for name, network in zip(widths, self.amplitudes, strict=True):
            if name != self.words:  # a state whose every ReLU starts dead would never recover
                nn.init.constant_(network.get_parameter("1.0.bias"), 0.2)
        self.phases = nn.Linear(widths[self.words], len(widths) * dimension, bias=False)
        nn.init.zeros_(self.phases.weight)
        self.importance = nn.Parameter(torch.zeros(len(widths)))
        self.output = blocks.dense_stack(measurements, hidden, 2, dropout)

    def forward(self, streams: Streams) -> Tensor:
        """[B, T, D_m] each → [B, hidden]"""
        inputs = {name: self.dropout(stream.zero_padded()) for name, stream in streams.items()}
        phases = self.phases(inputs[self.words]).chunk(len(streams), dim=2)
        inputs[self.words] = self.lstm(Stream(inputs[self.words], streams[self.words].lengths))
        factors, norms = [], []
        for network, phase, (name, stream) in zip(
            self.amplitudes, phases, streams.items(), strict=True
        ):
            amplitude, present = network(inputs[name]), stream.present().unsqueeze(2)
            state = quantum.polar(blocks.unit(amplitude), phase)
            factors.append(quantum.or_ground_state(state, present).flatten(0, 1))
            norms.append(torch.linalg.vector_norm(amplitude, dim=2, keepdim=True) * present)
        weights = torch.cat(norms, dim=2) @ self.importance.softmax(dim=0)[:, None]
        probabilities = quantum.born_probabilities(
            quantum.complex_outer_product(factors), self.observables
        )
        probabilities = probabilities.unflatten(0, weights.shape[:2])
        real = Stream(weights, blocks.common_lengths(streams)).mask()
        best = torch.stack([_best_window(probabilities, weights, real, n) for n in self.windows])
        fused: Tensor = self.output(best.amax(dim=0) * self.size)
        return fused
