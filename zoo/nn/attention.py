"""Attention that ignores padded steps."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.nn.layers import mlp
from zoo.stream import Stream


def sinusoids(values: Tensor) -> Tensor:
    """The positional encoding [T, D] for values [B, T, D]: sines, then cosines."""
    _, steps, width = values.shape
    frequencies = torch.logspace(0, -4, (width + 1) // 2, device=values.device, dtype=values.dtype)
    angles = torch.arange(1, steps + 1, device=values.device)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


class Attention(nn.Module):
    """Multi-head attention to the real steps of a source. An empty source gives zeros."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        if width % heads:
            raise ZooError(f"The width {width} must be a multiple of the {heads} attention heads.")
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)

    def forward(self, queries: Tensor, source: Stream) -> Tensor:
        """queries [B, Q, width], source [B, T, width] → [B, Q, width]"""
        query, key, value = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for part in (self.query(queries), *self.key_value(source.values).chunk(2, dim=2))
        )
        # An empty source exposes its first step, because a softmax over nothing is undefined.
        visible = Stream(source.values, source.lengths.clamp(min=1)).mask().transpose(1, 2)
        mixed = F.scaled_dot_product_attention(query, key, value, visible.unsqueeze(1))
        output: Tensor = self.output(mixed.transpose(1, 2).flatten(2))
        return output * source.present().unsqueeze(2)


class TransformerLayer(nn.Module):
    """Pre-norm self-attention and a feed-forward network, each with a residual connection."""

    def __init__(self, width: int, heads: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.feed = mlp(width, 4 * width, width, dropout)
        self.dropout = nn.Dropout(dropout)

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, T, width]"""
        values, lengths = stream
        normed = self.attention_norm(values)
        values = values + self.dropout(self.attention(normed, Stream(normed, lengths)))
        return Stream(values + self.dropout(self.feed(self.feed_norm(values))), lengths)
