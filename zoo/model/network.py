"""The modules of a model, from raw values to the head's outputs."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from zoo.config import AdapterConfig
from zoo.data.schema import Input
from zoo.interfaces import Encoder, Fusion, Head, Part, Stream, Streams
from zoo.model.adapter import Adapter
from zoo.model.context import Context, Windows
from zoo.model.neighbours import Accompanied
from zoo.model.normalisation import Normaliser
from zoo.nn import in_bfloat16
from zoo.nn.precision import quick_products, without_denormals, without_tf32

Variation = Callable[[Streams], Streams]

_LARGE_MATRIX = 2**16


class Stages(NamedTuple):
    """A batch as the encoders get it, as they leave it, and as the fusion gets it."""

    inputs: Streams
    encoded: Streams
    adapted: Streams


class Network(nn.Module):
    """normaliser → encoder, for each modality; then adapter → fusion → any context → head"""

    def __init__(
        self,
        inputs: Mapping[str, Input],
        encoders: Mapping[str, Encoder],
        adapter: AdapterConfig,
        fusion: Fusion,
        head: Head,
        context: Context | None = None,
    ) -> None:
        super().__init__()
        self.inputs = dict(inputs)
        # Lists rather than dicts of modules, so that a modality may have any name.
        self.normalisers = nn.ModuleList(
            Normaliser(spec.width) if spec.numeric else nn.Identity() for spec in inputs.values()
        )
        self.encoders = nn.ModuleList(encoders.values())
        self.encoder_of = dict(encoders)
        self.adapter = Adapter(fusion.takes, adapter, encoders, anchor := str(adapter.anchor))
        self.fusion, self.context, self.head = fusion, context, head
        split_words = inputs[anchor].kind == "raw_text" and encoders[anchor].splits_words
        aligns = fusion.takes == "aligned" and adapter.words and not encoders[anchor].pools
        self.worded = anchor if split_words and aligns and len(inputs) > 1 else None
        """The text whose steps end in two more values: their word's number, and the count."""
        self.frozen: list[str] = []
        self.trains_in_bfloat16 = False

    def freeze(self, places: list[str]) -> None:
        """These of `named_parts` keep their weights and statistics in training."""
        self.frozen = places
        for place in places:
            self.named_parts[place].requires_grad_(False)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for place in self.frozen:
            for module in self.named_parts[place].modules():
                # cuDNN passes gradients through a recurrence only in training mode.
                module.training = mode and isinstance(module, nn.RNNBase)
        return self

    @property
    def named_parts(self) -> dict[str, Part]:
        encoders = {f"encoders.{name}": encoder for name, encoder in self.encoder_of.items()}
        context = {"context": self.context} if self.context else {}
        return {**encoders, "fusion": self.fusion, **context, "head": self.head}

    @property
    def parts(self) -> list[Part]:
        return list(self.named_parts.values())

    @property
    def normaliser_of(self) -> dict[str, Normaliser]:
        pairs = zip(self.inputs, self.normalisers, strict=True)
        return {name: module for name, module in pairs if isinstance(module, Normaliser)}

    @property
    def device(self) -> torch.device:
        return next(chain(self.parameters(), self.buffers())).device

    @cached_property
    def has_large_products(self) -> bool:
        return any(weight.numel() >= _LARGE_MATRIX for weight in self.parameters())

    def standardised(self, streams: Streams) -> tuple[Streams, Tensor | None]:
        """Raw values [B, T_m, D_m] each → the encoders' inputs, and any numbers of words"""
        streams, words = dict(streams), None
        if name := self.worded:
            values, lengths = streams[name]
            streams[name], words = Stream(values[:, :, :-2], lengths), values[:, :, -2:].long()
        pairs = zip(self.inputs, self.normalisers, strict=True)
        return {name: normalise(streams[name]) for name, normalise in pairs}, words

    def through(self, part: Part, inputs: Stream | Streams) -> Any:
        """An encoder's or the fusion's output, which is float32 in any precision."""
        if self.trains_in_bfloat16 and part.training and part.mixed_precision:
            return in_bfloat16(self.device, part, inputs)
        return part(inputs)

    def stages(
        self, streams: Streams, aligned_steps: int | None = None, vary: Variation | None = None
    ) -> Stages:
        """From raw values [B, T_m, D_m] each. `vary` changes what the encoders get."""
        inputs, words = self.standardised(streams)
        summaries = self.fusion.input_summaries(inputs)
        inputs = vary(inputs) if vary else inputs
        encoded = {name: self.through(own, inputs[name]) for name, own in self.encoder_of.items()}
        adapted = self.adapter(encoded, aligned_steps, words)
        for name, summary in summaries.items():
            values, lengths = adapted[name]
            adapted[name] = Stream(torch.cat([values, summary[:, None]], dim=2), lengths)
        return Stages(inputs, encoded, adapted)

    def encode(self, streams: Streams, aligned_steps: int | None = None) -> Streams:
        """Raw values [B, T_m, D_m] each → the fusion's inputs"""
        return self.stages(streams, aligned_steps).adapted

    def trace(
        self,
        streams: Streams,
        aligned_steps: int | None = None,
        stages: Callable[[Streams, int | None], Stages] | None = None,
    ) -> tuple[Stages, Tensor, Tensor]:
        """Raw values [B, T_m, D_m] each → their `stages`, the fused vectors [B, its width], and
        the head's features, which are the same but for a context"""
        stages, around = stages or self.stages, None
        if self.context and isinstance(streams, Accompanied):
            around = streams.neighbours
        # The neighbours go first, since a part may keep state from its latest pass.
        others = [self.through(self.fusion, stages(*batch).adapted) for batch in around or ()]
        own = stages(streams, aligned_steps)
        fused = self.through(self.fusion, own.adapted)
        if self.context is None:
            return own, fused, fused
        windows = Windows.alone(fused) if around is None else around.windows
        return own, fused, self.context(torch.cat([fused, *others]), windows)

    def forward(self, streams: Streams, aligned_steps: int | None = None) -> Tensor:
        """Raw values [B, T_m, D_m] each → the head's outputs [B, ...]

        `aligned_steps` optionally bounds the aligned length, which saves work on long inputs.
        Unless a `TurnBatcher` made the streams, each sample is a conversation of its own.
        """
        outputs: Tensor = self.head(self.trace(streams, aligned_steps)[-1])
        return outputs

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        was_training = self.training
        try:
            quickly = quick_products(self.has_large_products)
            with torch.no_grad(), without_denormals(), without_tf32(), quickly:
                if any(module.training for module in self.modules()):
                    self.eval()
                yield
        finally:
            if was_training:
                self.train()
