"""The bridge between what the encoders give and what a fusion takes."""

from collections.abc import Mapping

from torch import Tensor, nn

from zoo.config import AdapterConfig
from zoo.interfaces import Encoder, Stream, Streams, Takes
from zoo.nn import align, pool
from zoo.options import Pooling


class Adapter(nn.Module):
    def __init__(
        self, takes: Takes, config: AdapterConfig, encoders: Mapping[str, Encoder], anchor: str
    ) -> None:
        super().__init__()
        self.takes, self.resampling, self.anchor = takes, config.align, anchor
        self.pooling: dict[str, Pooling] = {name: e.pooling for name, e in encoders.items()}
        if isinstance(config.pool, dict):
            self.pooling |= config.pool
        elif config.pool != "auto":
            self.pooling = dict.fromkeys(encoders, config.pool)

    def pooled(self, streams: Streams) -> dict[str, Tensor]:
        """[B, T_m, D_m] each → [B, D_m] each"""
        return {name: pool(stream, self.pooling[name]) for name, stream in streams.items()}

    def forward(
        self, streams: Streams, aligned_steps: int | None = None, words: Tensor | None = None
    ) -> dict[str, Stream]:
        """[B, T_m, D_m] each → one step each, one T for all, or unchanged; zeros where absent"""
        if self.takes == "vectors":
            pooled = self.pooled(streams).items()
            return {n: Stream(z[:, None], streams[n].lengths.clamp(max=1)) for n, z in pooled}
        if self.takes == "aligned":
            streams = align(streams, self.anchor, self.resampling, aligned_steps, words)
        return {name: Stream(s.zero_padded(), s.lengths) for name, s in streams.items()}

    def describe(self, name: str, is_vector: bool) -> str:
        if self.takes == "vectors" and not is_vector:
            return f"pool: {self.pooling[name]}"
        if self.takes != "aligned":
            return "none"
        if name == self.anchor:
            return "anchor"
        return (
            f"repeat along {self.anchor}" if is_vector else f"{self.resampling} onto {self.anchor}"
        )
