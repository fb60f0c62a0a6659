from collections.abc import Mapping
from itertools import permutations
from typing import Annotated

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from zoo import nn as blocks
from zoo.interfaces import Fusion, Stream, Streams
from zoo.options import InputRate, Layers, Rate, Width


class Affine(nn.Module):
    """One linear map for each of S stacks, with Xavier-uniform weights and zero biases."""

    def __init__(self, stacks: int, width: int, out_width: int) -> None:
        super().__init__()
        bound = (6 / (width + out_width)) ** 0.5
        self.weight = nn.Parameter(torch.empty(stacks, width, out_width).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.zeros(stacks, 1, out_width))

    def forward(self, values: Tensor, only: int | None, relu: bool = False) -> Tensor:
        """[S·B, T, width] → [S·B, T, out_width]; or [B, ...] for the stack numbered `only`"""
        weight, bias = (w if only is None else w[only : only + 1] for w in (self.weight, self.bias))
        mapped = torch.baddbmm(bias, values.reshape(len(weight), -1, values.shape[2]), weight)
        return (mapped.relu_() if relu else mapped).view(*values.shape[:2], -1)


class Scale(nn.Module):
    """The learned half of a layer norm, for each of S stacks."""

    def __init__(self, stacks: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(stacks, 1, width))
        self.bias = nn.Parameter(torch.zeros(stacks, 1, width))

    def forward(self, values: Tensor, only: int | None) -> Tensor:
        """[S·B, T, width] → the same"""
        weight, bias = (w if only is None else w[only : only + 1] for w in (self.weight, self.bias))
        scaled = torch.addcmul(bias, values.reshape(len(weight), -1, values.shape[2]), weight)
        return scaled.view(values.shape)


def _standardise(values: Tensor) -> Tensor:
    return F.layer_norm(values, values.shape[-1:])


class Layer(nn.Module):
    def __init__(
        self, stacks: int, width: int, heads: int, attention: float, dropout: float
    ) -> None:
        super().__init__()
        self.heads, self.attention_dropout, self.dropout = heads, attention, blocks.Dropout(dropout)
        self.attention_norm, self.feed_norm = Scale(stacks, width), Scale(stacks, width)
        self.query, self.output = Affine(stacks, width, width), Affine(stacks, width, width)
        self.key_value = Affine(stacks, width, 2 * width)
        self.expand, self.reduce = (
            Affine(stacks, width, 4 * width),
            Affine(stacks, 4 * width, width),
        )

    def forward(self, z: Tensor, source: Stream, visible: Tensor, only: int | None) -> Tensor:
        """z [S·B, Q, width], the standardised source [S·B, T, width] → [S·B, Q, width]"""
        query = self.query(self.attention_norm(_standardise(z), only), only)
        key, value = self.key_value(self.attention_norm(source.values, only), only).chunk(2, dim=2)
        rate = self.attention_dropout * self.training
        mixed = self.output(blocks.attend(query, key, value, self.heads, visible, rate), only)
        z = torch.addcmul(z, self.dropout(mixed), source.present().unsqueeze(2).to(z.dtype))
        inner = self.expand(self.feed_norm(_standardise(z), only), only, relu=True)
        fed: Tensor = z + self.dropout(self.reduce(self.dropout(inner), only))
        return fed


class Stacks(nn.Module):
    """S transformers of one shape. They run as one batch when their inputs have one length."""

    def __init__(
        self, stacks: int, width: int, heads: int, layers: int, rates: list[float], causal: bool
    ) -> None:
        super().__init__()
        self.causal, self.embedding_dropout = causal, blocks.Dropout(rates[0])
        self.layers = nn.ModuleList(Layer(stacks, width, heads, *rates[1:]) for _ in range(layers))
        self.norm = Scale(stacks, width)

    def _embed(self, values: Tensor) -> Tensor:
        embedded = torch.add(blocks.sinusoids(values), values, alpha=values.shape[2] ** 0.5)
        dropped: Tensor = self.embedding_dropout(embedded)
        return dropped

    def _visible(self, target: Stream, source: Stream) -> Tensor:
        visible = blocks.visible_steps(source)
        if not self.causal:
            return visible
        i, j = (torch.arange(s.values.shape[1], device=visible.device) for s in (target, source))
        return visible & (j - i[:, None] <= (source.lengths - target.lengths).abs()[:, None, None])

    def _run(self, target: Stream, source: Stream | None, only: int | None) -> Tensor:
        z, visible = self._embed(target.values), self._visible(target, source or target)
        fixed = source and Stream(_standardise(self._embed(source.values)), source.lengths)
        for layer in self.layers:
            keys = fixed or Stream(_standardise(z), target.lengths)
            if not fixed and layer is self.layers[-1]:  # only the last step is read
                z = blocks.last_step(Stream(z, target.lengths))[:, None]
                visible = blocks.visible_steps(target)
            z = layer(z, keys, visible, only)
        normed: Tensor = self.norm(_standardise(z), only)
        return normed

    def forward(self, targets: list[Stream], sources: list[Stream] | None = None) -> list[Tensor]:
        """S times [B, T, width] → the same; without sources, only each last step [B, 1, width]"""
        if (
            torch.compiler.is_exporting()
            or len({int(stream.values.shape[1]) for stream in targets + (sources or [])}) > 1
        ):
            return [self._run(t, sources[k] if sources else None, k) for k, t in enumerate(targets)]

        def joined(streams: list[Stream]) -> Stream:
            return Stream(*map(torch.cat, zip(*streams, strict=True)))

        together = self._run(joined(targets), joined(sources) if sources else None, None)
        return list(together.unflatten(0, (len(targets), -1)).unbind(0))


class MulT(Fusion):
    """Multimodal Transformer: every modality attends to every other, with no alignment.

    P_m = Conv(x_m),   Z_mn = CrossTransformer(queries P_m, keys and values P_n)
    r   = [last step of Transformer([Z_mn for all n ≠ m]), for each m]
    y   = r + MLP(r)
    """

    takes = "sequences"
    mixed_precision = True

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        width: Annotated[Width, "d, a multiple of `heads`"] = 24,
        heads: Annotated[Width, "attention heads"] = 2,
        layers: Annotated[Layers, "L; the self-attention stacks have max(L, 3)"] = 1,
        kernel: Annotated[Width, "steps that the convolution spans"] = 3,
        input_dropout: Annotated[InputRate, "dropout on the inputs"] = "auto",
        embedding_dropout: Annotated[Rate, "dropout on each stack's embedded inputs"] = 0.1,
        attention_dropout: Annotated[Rate, "dropout on the attention weights"] = 0.0,
        dropout: Annotated[Rate, "dropout on the residual branches and after their ReLU"] = 0.0,
        output_dropout: Annotated[Rate, "dropout inside the final MLP"] = 0.1,
        causal: Annotated[bool, "hide the future, as the authors' code does"] = False,
    ) -> None:
        super().__init__()
        blocks.check_heads(width, heads)
        count, rates = len(widths), [embedding_dropout, attention_dropout, dropout]
        self.out_width = count * (count - 1) * width
        self.dropout = blocks.Dropout(input_dropout)
        self.convolutions = nn.ModuleList(
            blocks.TemporalConv(size, width, kernel, bias=False) for size in widths.values()
        )
        self.cross = Stacks(count * (count - 1), width, heads, layers, rates, causal)
        self.own = Stacks(count, (count - 1) * width, heads, max(layers, 3), rates, causal)
        self.output = blocks.mlp(self.out_width, self.out_width, self.out_width, output_dropout)

    def forward(self, streams: Streams) -> Tensor:
        """[B, T_m, D_m] each → [B, N·(N−1)·width]"""
        projected = [
            Stream(convolution(Stream(self.dropout(values), lengths)), lengths)
            for convolution, (values, lengths) in zip(
                self.convolutions, streams.values(), strict=True
            )
        ]
        crossed = iter(self.cross(*map(list, zip(*permutations(projected, 2), strict=True))))
        gathered = [
            Stream(torch.cat([next(crossed) for _ in projected[1:]], dim=2), target.lengths)
            for target in projected
        ]
        lasts = zip(self.own(gathered), gathered, strict=True)
        joined = torch.cat([last[:, 0] * stream.present() for last, stream in lasts], dim=1)
        fused: Tensor = joined + self.output(joined)
        return fused
