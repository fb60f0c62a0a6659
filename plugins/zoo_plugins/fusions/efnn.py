from collections.abc import Mapping
from itertools import combinations
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.interfaces import Fusion, Stream, Streams
from zoo.nn import TemporalConv, unit
from zoo.options import Rate, Width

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
    """

    takes = "sequences"

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        dimension: Annotated[Width, "D, the size of each modality's state"] = 32,
        measurements: Annotated[Width, "K, the number of measurements and the width of y"] = 128,
        kernel: Annotated[Width, "steps that the convolution spans"] = 3,
        dropout: Annotated[Rate, "dropout on the inputs"] = 0.1,
    ) -> None:
        super().__init__()
        self.out_width, self.dimension = measurements, dimension
        self.pairs = list(combinations(widths, 2))
        self.dropout = nn.Dropout(dropout)
        self.convolutions = nn.ModuleList(
            TemporalConv(width, dimension, kernel) for width in widths.values()
        )
        # Complex vectors are stored as their real half followed by their imaginary half.
        self.entangler = nn.Parameter(torch.randn(2 * dimension**2))
        self.observables = nn.Parameter(torch.randn(measurements, 2 * dimension**2))

    def _prepare(self, convolution: nn.Module, stream: Stream) -> Tensor:
        """[B, T, D_m] → the modulus and phase of u_m, [B, 2, D]"""
        activity = convolution(Stream(self.dropout(stream.values), stream.lengths)).relu()
        activity = activity * stream.mask()
        peak = activity.amax(dim=1)
        earliest = (activity >= peak[:, None] - _TIE).to(peak.dtype).argmax(dim=1)
        index = torch.arange(self.dimension, device=peak.device, dtype=peak.dtype)
        return torch.stack([unit(peak), earliest * 10_000 ** (-index / self.dimension)], dim=1)

    def entangled_states(self, streams: Streams) -> Tensor:
        """[B, T_m, D_m] each → ψ [B, pairs, 2·D²]; zeros for a pair with an absent modality"""
        states = {
            name: self._prepare(convolution, stream)
            for convolution, (name, stream) in zip(self.convolutions, streams.items(), strict=True)
        }
        left = torch.stack([states[m] for m, _ in self.pairs], dim=1)[..., :, None]
        right = torch.stack([states[n] for _, n in self.pairs], dim=1)[..., None, :]
        modulus = (left[:, :, 0] * right[:, :, 0]).flatten(2)
        phase = (left[:, :, 1] + right[:, :, 1]).flatten(2).detach()
        real, imaginary = modulus * phase.cos(), modulus * phase.sin()
        w_real, w_imaginary = self.entangler.chunk(2)
        weighted = [
            w_real * real - w_imaginary * imaginary,
            w_real * imaginary + w_imaginary * real,
        ]
        return unit(torch.cat(weighted, dim=2))

    def forward(self, streams: Streams) -> Tensor:
        """[B, T_m, D_m] each → [B, measurements]"""
        psi = self.entangled_states(streams)
        real, imaginary = psi.chunk(2, dim=2)
        # Re⟨o|ψ⟩ is the dot product of o with ψ, and Im⟨o|ψ⟩ that with −iψ.
        overlaps = torch.stack([psi, torch.cat([imaginary, -real], dim=2)]) @ self.observables.T
        probabilities = overlaps.square().sum(dim=0) / self.observables.square().sum(dim=1)
        return probabilities.amax(dim=1) * self.dimension**2

    def diagnostics(self, streams: Streams) -> dict[str, Tensor]:
        """The Von Neumann entropy of each pair's state, between 0 and log D."""
        psi = self.entangled_states(streams).unflatten(2, (2, self.dimension, self.dimension))
        weights = torch.linalg.svdvals(torch.complex(psi[:, :, 0], psi[:, :, 1])).square()
        entropy = torch.special.entr(weights).sum(dim=2).clamp(min=0)
        entropy = entropy.masked_fill(weights.sum(dim=2) == 0, torch.nan)
        return {f"entropy.{m}+{n}": entropy[:, k] for k, (m, n) in enumerate(self.pairs)}
