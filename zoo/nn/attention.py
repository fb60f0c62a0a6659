"""Attention that ignores padded steps."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.interfaces import Stream
from zoo.nn.bfloat16 import keeps_float32
from zoo.nn.dropout import Dropout, dropout
from zoo.nn.layers import mlp


@keeps_float32
def sinusoids(values: Tensor) -> Tensor:
    """The positional encoding [T, D] for values [B, T, D]: sines, then cosines."""
    _, steps, width = values.shape
    frequencies = torch.logspace(0, -4, (width + 1) // 2, device=values.device, dtype=values.dtype)
    angles = torch.arange(1, steps + 1, device=values.device)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)[:, :width]


def check_heads(width: int, heads: int) -> None:
    if width % heads:
        raise ZooError(f"The width {width} must be a multiple of the {heads} attention heads.")


def attend(
    query: Tensor, key: Tensor, value: Tensor, heads: int, visible: Tensor, rate: float = 0.0
) -> Tensor:
    """query [B, Q, D], key and value [B, T, D], visible [B, Q or 1, T] → [B, Q, D]

    Each query must see at least one step. `rate` is the dropout on the weights.
    """
    query, key, value = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, key, value))
    if rate and query.is_cpu:  # torch's kernel has no dropout there, and its fallback is slow
        hidden = torch.where(visible.unsqueeze(1), 0.0, -torch.inf)
        scores = (query * query.shape[3] ** -0.5 @ key.transpose(2, 3)).add_(hidden)
        mixed = dropout(scores.softmax(dim=3), rate) @ value
    else:
        mixed = F.scaled_dot_product_attention(query, key, value, visible.unsqueeze(1), rate)
    return mixed.transpose(1, 2).flatten(2)


def visible_steps(stream: Stream) -> Tensor:
    """[B, 1, T]. An empty sequence shows its first step, as a softmax of nothing is undefined."""
    return Stream(stream.values, stream.lengths.clamp(min=1)).mask().transpose(1, 2)


class Attention(nn.Module):
    """Multi-head attention to the real steps of a source. An empty source gives zeros."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        check_heads(width, heads)
        self.heads = heads
        self.query = nn.Linear(width, width)
        self.key_value = nn.Linear(width, 2 * width)
        self.output = nn.Linear(width, width)

    def forward(self, queries: Tensor, source: Stream) -> Tensor:
        """queries [B, Q, width], source [B, T, width] → [B, Q, width]"""
        key, value = self.key_value(source.values).chunk(2, dim=2)
        mixed = attend(self.query(queries), key, value, self.heads, visible_steps(source))
        output: Tensor = self.output(mixed)
        return output * source.present().unsqueeze(2)


class TransformerLayer(nn.Module):
    """Pre-norm self-attention and a feed-forward network, each with a residual connection."""

    def __init__(
        self, width: int, heads: int, dropout: float = 0.0, activation: type[nn.Module] = nn.ReLU
    ) -> None:
        super().__init__()
        self.attention_norm, self.feed_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = Attention(width, heads)
        self.feed = mlp(width, 4 * width, width, dropout, activation)
        self.dropout = Dropout(dropout)

    def forward(self, stream: Stream, first: int | None = None) -> Stream:
        """[B, T, width] → [B, T, width], or only the `first` steps of that"""
        values, lengths = stream
        normed = self.attention_norm(values)
        attended = self.attention(normed[:, :first], Stream(normed, lengths))
        values = values[:, :first] + self.dropout(attended)
        return Stream(values + self.dropout(self.feed(self.feed_norm(values))), lengths)
