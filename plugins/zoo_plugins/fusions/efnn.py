from collections.abc import Mapping
from itertools import combinations
from typing import Annotated, Literal

import torch
from torch import Tensor, nn

from zoo import nn as blocks
from zoo.interfaces import Fusion, Stream, Streams
from zoo.options import InputRate, Width
from zoo_plugins.fusions import quantum

# Steps this close to the peak count as tied, so that rounding cannot move a repeated frame's phase.
_TIE = 1e-5


class EFNN(Fusion):
    """Entanglement-driven Fusion Neural Network: measurements of entangled pairs of states.

        a_mt = ReLU(CNN_m(x_m))_t
        u_m  = unit(max_t a_mt) ⊙ exp(i θ_m),   θ_mj = t*_j · 10000^(−j/D)
        ψ_mn = unit(W ⊙ flatten(u_m ⊗ u_n))     for each pair m < n
        y_k  = D² · max over pairs of |⟨unit(o_k)|ψ_mn⟩|²

    This is our reading of an incomplete paper, rebuilt from its prose without its equations or
    any public code. The paper does not say how steps become one state. Here each amplitude is
    the maximum over time, and its phase comes from t*_j, the earliest step that reaches it.

    The last four options give the paper's ablations.
    """

    takes = "sequences"
    if_too_large = "Its states grow with a power of `dimension`. Lower that."

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        dimension: Annotated[Width, "D, the size of each modality's state"] = 32,
        measurements: Annotated[Width, "K, the number of measurements and the width of y"] = 128,
        kernel: Annotated[Width, "steps that the convolution spans"] = 3,
        dropout: Annotated[InputRate, "dropout on the inputs"] = "auto",
        start: Annotated[
            Literal["quick", "paper"], "`paper` draws the o_k standard normal, and adds no bias"
        ] = "quick",
        projection: Annotated[Literal["cnn", "gru"], "what reads each sequence"] = "cnn",
        phase: Annotated[Literal["position", "learned"], "`learned` ignores time"] = "position",
        joint: Annotated[
            Literal["entangled", "tensor", "concat"], "pairs with W, or one state of all without"
        ] = "entangled",
        readout: Annotated[Literal["measure", "filters"], "`filters` is ReLU(Lin ψ)"] = "measure",
    ) -> None:
        super().__init__()
        self.out_width, self.dimension, self.joint = measurements, dimension, joint
        self.pairs, count = list(combinations(widths, 2)), len(widths)
        sizes = {"entangled": dimension**2, "tensor": dimension**count, "concat": dimension * count}
        self.size = sizes[joint]
        self.dropout = blocks.Dropout(dropout)
        self.projections = nn.ModuleList(
            blocks.TemporalConv(width, dimension, kernel)
            if projection == "cnn"
            else blocks.Recurrent(nn.GRU, width, dimension)
            for width in widths.values()
        )
        self.phases = nn.Parameter(torch.randn(count, dimension)) if phase == "learned" else None
        # Complex vectors are stored as their real half followed by their imaginary half.
        self.entangler = nn.Parameter(torch.randn(2 * self.size)) if joint == "entangled" else None
        self.filters = nn.Linear(2 * self.size, measurements) if readout == "filters" else None
        if not self.filters:
            # Only an observable's direction counts, and a short one is turned sooner.
            deviation = 0.05 if start == "quick" else 1
            self.observables = nn.Parameter(deviation * torch.randn(measurements, 2 * self.size))
        # States start close to uniform. A product with one of them is then nearly linear in the
        # other, so that each modality's own signal is learned before their interaction.
        for module in self.projections.modules() if start == "quick" else ():
            if isinstance(module, nn.Conv1d) and module.bias is not None:
                module.bias.data += 3

    def _prepare(self, number: int, stream: Stream) -> Tensor:
        """[B, T, D_m] → u_m [B, 2·D]; zeros where the modality is absent"""
        activity = self.projections[number](Stream(self.dropout(stream.values), stream.lengths))
        activity = activity.relu() * stream.mask()
        peak = activity.amax(dim=1)
        if self.phases is not None:
            return quantum.polar(blocks.unit(peak), self.phases[number])
        earliest = (activity >= peak[:, None] - _TIE).to(peak.dtype).argmax(dim=1)
        index = torch.arange(self.dimension, device=peak.device, dtype=peak.dtype)
        return quantum.polar(blocks.unit(peak), earliest * 10_000 ** (-index / self.dimension))

    def joint_states(self, streams: Streams) -> Tensor:
        """[B, T_m, D_m] each → ψ [B, pairs or 1, 2·size]; zeros for a pair with an absent member"""
        states = {name: self._prepare(m, s) for m, (name, s) in enumerate(streams.items())}
        if self.joint == "tensor":
            factors = [quantum.or_ground_state(states[m], s.present()) for m, s in streams.items()]
            return quantum.complex_outer_product(factors).unsqueeze(1)
        if self.entangler is None:
            halves = torch.cat([state.unflatten(1, (2, -1)) for state in states.values()], dim=2)
            return blocks.unit(halves.flatten(1)).unsqueeze(1)
        sides = [
            torch.stack([states[pair[side]] for pair in self.pairs], dim=1).flatten(0, 1)
            for side in (0, 1)
        ]
        product = quantum.complex_outer_product(sides).unflatten(0, (-1, len(self.pairs)))
        (real, imaginary), (w_real, w_imaginary) = product.chunk(2, dim=2), self.entangler.chunk(2)
        weighted = [
            w_real * real - w_imaginary * imaginary,
            w_real * imaginary + w_imaginary * real,
        ]
        return blocks.unit(torch.cat(weighted, dim=2))

    def forward(self, streams: Streams) -> Tensor:
        """[B, T_m, D_m] each → [B, measurements]"""
        psi = self.joint_states(streams)
        if self.filters:
            responses: Tensor = self.filters(psi).relu() * (psi != 0).any(dim=2, keepdim=True)
            return responses.amax(dim=1)
        return quantum.born_probabilities(psi, self.observables).amax(dim=1) * int(self.size)

    def diagnostics(self, streams: Streams) -> dict[str, Tensor]:
        """The Von Neumann entropy of each pair's state, between 0 and log D."""
        if self.entangler is None:
            return {}
        psi = self.joint_states(streams).unflatten(2, (2, self.dimension, self.dimension))
        weights = torch.linalg.svdvals(torch.complex(psi[:, :, 0], psi[:, :, 1])).square()
        entropy = torch.special.entr(weights).sum(dim=2).clamp(min=0)
        entropy = entropy.masked_fill(weights.sum(dim=2) == 0, torch.nan)
        return {f"entropy.{m}+{n}": entropy[:, k] for k, (m, n) in enumerate(self.pairs)}
