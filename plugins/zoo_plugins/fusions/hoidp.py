from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import torch
from pydantic import Field
from torch import Tensor, nn

from zoo.interfaces import Compressed, Curves, Fusion, Streams
from zoo.nn import TensorReadout, vectors, with_one
from zoo.options import Rate, Width, fill_options, per_modality
from zoo_plugins.fusions.hooi import error_rate, hooi, ranks_for_error, reduction_ratio, rotate_onto
from zoo_plugins.fusions.tfn import TFN


class HOIDP(Fusion):
    """TFN's tensor, projected onto factor matrices from higher-order orthogonal iteration.

        Z = (U_1ᵀ [1; z_1]) ⊗ ... ⊗ (U_Nᵀ [1; z_N])
        y = ReLU(Lin(ReLU(Lin(dropout flatten Z))))

    This is our reading of an incomplete paper, which has no public code. The paper decomposes
    one sample's tensor, but that has rank one, so its core would be a single number. Here the
    U_m are shared: they are fitted before each epoch to the stacked training samples, then
    rotated onto the previous U_m so that the dense layers stay valid.
    """

    compresses = (TFN,)
    if_too_large = "Its core grows with the product of the ranks. Lower `ranks`, or use lmf."

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        ranks: Annotated[
            Width | dict[str, Width], "J_m, at most the width + 1; or by modality"
        ] = 8,
        hidden: Annotated[Width, "width of the two dense layers"] = 64,
        dropout: Annotated[Rate, "dropout on the projected tensor"] = 0.15,
        sweeps: Annotated[int, Field(ge=0, le=1000), "most HOOI sweeps in a fit"] = 10,
        tolerance: Annotated[Rate, "relative change of the core's norm that ends a fit"] = 1e-6,
    ) -> None:
        super().__init__()
        self.out_width, self.sweeps, self.tolerance = hidden, sweeps, tolerance
        sizes = [width + 1 for width in widths.values()]
        self.ranks = list(map(min, per_modality(ranks, widths, "ranks"), sizes))
        for mode, shape in enumerate(zip(sizes, self.ranks, strict=True)):
            self.register_buffer(f"factor_{mode}", nn.init.orthogonal_(torch.empty(shape)))
        self.dense = TensorReadout(self.ranks, hidden, dropout)

    @property
    def factors(self) -> list[Tensor]:
        return [self.get_buffer(f"factor_{mode}") for mode in range(len(self.ranks))]

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, hidden]"""
        projected = [with_one(z) @ u for z, u in zip(vectors(streams), self.factors, strict=True)]
        fused: Tensor = self.dense(projected)
        return fused

    def refit(self, batches: Iterable[Streams]) -> None:
        fitted = hooi(_samples(batches), self.ranks, self.sweeps, self.tolerance)
        for factor, new in zip(self.factors, fitted, strict=True):
            factor.copy_(rotate_onto(new, factor.cpu()).to(factor.dtype))

    def profile(self, batches: Iterable[Streams]) -> Curves:
        samples = _samples(batches)
        sizes = [z.shape[1] for z in samples]

        def curve(axis: str, fits: Mapping[int, list[Tensor]]) -> dict[str, list[float]]:
            return {
                axis: list(fits),
                "error rate δ": [error_rate(samples, fit) for fit in fits.values()],
                "reduction ratio ξ": [
                    reduction_ratio(len(samples[0]), fit) for fit in fits.values()
                ],
            }

        ranks = sorted({round(max(sizes) ** (step / 15)) for step in range(16)})
        by_rank = {rank: hooi(samples, [min(rank, size) for size in sizes]) for rank in ranks}
        by_sweep = {sweeps: hooi(samples, self.ranks, sweeps, tolerance=0) for sweeps in range(11)}
        return {
            "Over ranks": curve("rank", by_rank),
            "Over iterations, at the model's ranks": curve("iteration", by_sweep),
        }

    @classmethod
    def compress(
        cls, source: Fusion, batches: Sequence[Streams], error: float | None, ranks: Any
    ) -> Compressed:
        """Fit the U_m to a TFN's embeddings, and contract its first weight with each of them."""
        assert isinstance(source, TFN)
        samples, names = _samples(batches), list(batches[0])
        sizes = [z.shape[1] for z in samples]
        if error is None:
            wanted = per_modality(fill_options(cls, {"ranks": ranks}, "")["ranks"], names, "ranks")
            factors = hooi(samples, ranks := list(map(min, wanted, sizes)))
        else:
            ranks, factors = ranks_for_error(samples, error)
        weight = source.dense.weight.cpu().double().view(*sizes, -1)  # MPS has no float64
        for mode, factor in enumerate(factors):
            weight = (weight.movedim(mode, -1) @ factor).movedim(-1, mode)
        fitted = {f"factor_{mode}": factor for mode, factor in enumerate(factors)}
        fitted["dense.weight"] = weight.flatten(1, -2)
        dtype = source.dense.weight.dtype
        state = source.state_dict() | {key: value.to(dtype) for key, value in fitted.items()}
        by_name = dict(zip(names, ranks, strict=True))
        options = {
            "ranks": by_name,
            "hidden": source.out_width,
            "dropout": source.dense.dropout.rate,
        }
        facts = {
            "error": error_rate(samples, factors),
            "reduction": reduction_ratio(len(samples[0]), factors),
        }
        return Compressed(options, state, facts | {"ranks": by_name})


def _samples(batches: Iterable[Streams]) -> list[Tensor]:
    """[S, 1 + D_m] for each modality, on the CPU."""
    by_modality = zip(*(vectors(batch) for batch in batches), strict=True)
    return [with_one(torch.cat(embeddings)).cpu() for embeddings in by_modality]
