"""Attention that ignores padded steps."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from zoo.errors import ZooError
from zoo.interfaces import Stream
from zoo.nn.bfloat16 import keeps_float32
from zoo.nn.dropout import Dropout, cheap_mask
from zoo.nn.layers import mlp

# torch's kernel for a CPU is slow on narrower heads. It alone never holds all the weights.
_NARROW_HEAD, _SHORT = 16, 128
_CACHED_WEIGHTS = 2**19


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


class _StepsLast(torch.autograd.Function):
    """Attention for a CPU, on queries [B, heads, d, Q] and keys and values [B, heads, d, T].
    With the steps last, no product has rows as short as a head. `hidden` is added to the scores."""

    @staticmethod
    def forward(
        ctx: Any, query: Tensor, key: Tensor, value: Tensor, hidden: Tensor, rate: float
    ) -> Tensor:
        kept = weights = (query.mT @ key).add_(hidden).softmax(dim=3)
        ctx.factor = 1
        if rate:
            mask, ctx.factor = cheap_mask(weights.shape, rate)
            kept = mask.to(weights.dtype).mul_(weights)
        mixed = (value @ kept.mT).mul_(ctx.factor)
        ctx.save_for_backward(query, key, value, weights, kept, mixed)
        return mixed

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, to_mixed: Tensor) -> tuple[Tensor | None, ...]:
        query, key, value, weights, kept, mixed = ctx.saved_tensors
        to_mixed = to_mixed.contiguous()
        shared, to_sum = (to_mixed * mixed).sum(dim=2).unsqueeze(3), to_mixed * ctx.factor
        to_scores = (to_sum.mT @ value).mul_(kept).addcmul_(weights, shared, value=-1)
        return key @ to_scores.mT, query @ to_scores, to_sum @ kept, None, None


@keeps_float32
def _attend_steps_last(
    query: Tensor, key: Tensor, value: Tensor, heads: int, visible: Tensor, rate: float
) -> Tensor:
    """As `attend`, for as many samples at a time as fit a cache."""
    inputs = [
        x.mT.contiguous().unflatten(1, (heads, -1))
        for x in (query * (query.shape[2] / heads) ** -0.5, key, value)
    ]
    hidden = (1 - 1 / visible.to(query.dtype)).expand(len(query), -1, -1).unsqueeze(1)  # 0 or −∞
    size = max(1, _CACHED_WEIGHTS // (heads * query.shape[1] * key.shape[1]))
    pieces = zip(*(x.split(size) for x in (*inputs, hidden)), strict=True)
    mixed = [_StepsLast.apply(*piece, rate) for piece in pieces]  # type: ignore[no-untyped-call]
    return torch.cat(mixed).flatten(1, 2).mT.contiguous()


def attend(
    query: Tensor, key: Tensor, value: Tensor, heads: int, visible: Tensor, rate: float = 0.0
) -> Tensor:
    """query [B, Q, D], key and value [B, T, D], visible [B, Q or 1, T] → [B, Q, D]

    Each query must see at least one step. `rate` is the dropout on the weights, which torch's
    kernel for a CPU lacks.
    """
    if query.is_cpu and not torch.compiler.is_exporting():
        narrow = query.shape[2] < _NARROW_HEAD * heads and query.shape[1] > 1
        if rate or (narrow and key.shape[1] <= _SHORT):
            return _attend_steps_last(query, key, value, heads, visible, rate)
    query, key, value = (x.unflatten(2, (heads, -1)).transpose(1, 2) for x in (query, key, value))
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
