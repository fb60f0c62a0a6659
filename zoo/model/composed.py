"""A composed model: normalisation, encoders, adapter, fusion and head."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.config import Config
from zoo.data.dataset import Dataset
from zoo.data.loading import DataSource
from zoo.data.modality import Modality
from zoo.data.schema import DataSchema
from zoo.data.seen import DrawnSplit, Seen
from zoo.errors import ZooError
from zoo.interfaces import Encoder, Fusion, Head, Part, Stream, Streams
from zoo.io.files import data_paths
from zoo.model.adapter import Adapter
from zoo.model.batching import Batcher
from zoo.model.budget import explain_out_of_memory
from zoo.model.new_data import given_options, select_rows
from zoo.model.normalisation import Normaliser
from zoo.nn.precision import without_denormals, without_tf32
from zoo.plugins.catalog import Catalog
from zoo.tasks.predictions import Predictions
from zoo.tasks.target import Array

INFERENCE_BATCH = 128


def _count(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


class Model(nn.Module):
    """Made by `zoo.compose` or `zoo.load`. `config` is filled, with every default written out."""

    seen: Seen | DrawnSplit | None = None

    def __init__(
        self,
        config: Config,
        schema: DataSchema,
        encoders: Mapping[str, Encoder],
        fusion: Fusion,
        head: Head,
        catalog: Catalog,
    ) -> None:
        super().__init__()
        self.config, self.schema, self.catalog = config, schema, catalog
        self.inputs = inputs = schema.inputs
        # Lists rather than dicts of modules, so that a modality may have any name.
        self.normalisers = nn.ModuleList(
            Normaliser(spec.width) if spec.numeric else nn.Identity() for spec in inputs.values()
        )
        self.encoders = nn.ModuleList(encoders.values())
        self.encoder_of = dict(encoders)
        adapter = config.model.adapter
        self.adapter = Adapter(fusion.takes, adapter, encoders, str(adapter.anchor))
        self.fusion, self.head = fusion, head
        anchor = self.adapter.anchor
        split_words = inputs[anchor].kind == "raw_text" and encoders[anchor].splits_words
        aligns = fusion.takes == "aligned" and adapter.words and not encoders[anchor].pools
        self.worded = anchor if split_words and aligns and len(inputs) > 1 else None
        """The text whose steps end in two more values: their word's number, and the count."""

    @property
    def named_parts(self) -> dict[str, Part]:
        encoders = {f"encoders.{name}": encoder for name, encoder in self.encoder_of.items()}
        return {**encoders, "fusion": self.fusion, "head": self.head}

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

    def encode(self, streams: Streams, aligned_steps: int | None = None) -> dict[str, Stream]:
        """Raw values [B, T_m, D_m] each → the fusion's inputs"""
        streams, words = dict(streams), None
        if name := self.worded:
            values, lengths = streams[name]
            streams[name], words = Stream(values[:, :, :-2], lengths), values[:, :, -2:].long()
        stages = zip(self.inputs, self.normalisers, self.encoders, strict=True)
        encoded = {name: encoder(normalise(streams[name])) for name, normalise, encoder in stages}
        adapted: dict[str, Stream] = self.adapter(encoded, aligned_steps, words)
        return adapted

    def forward(self, streams: Streams, aligned_steps: int | None = None) -> Tensor:
        """Raw values [B, T_m, D_m] each → the head's outputs [B, ...]

        `aligned_steps` optionally bounds the aligned length, which saves work on long inputs.
        """
        outputs: Tensor = self.head(self.fusion(self.encode(streams, aligned_steps)))
        return outputs

    def tokenised(self, dataset: Dataset) -> dict[str, Modality]:
        """The model's inputs, with any raw text as token ids."""
        modalities = {name: dataset.modalities[name] for name in self.inputs}
        for name, modality in modalities.items():
            if modality.kind == "raw_text":
                texts = modality.values.tolist()
                tokens = iter(self.encoder_of[name].tokenise(texts) if texts else ())
                modalities[name] = Modality.from_tokens(
                    [next(tokens) if n else () for n in modality.lengths]
                )
                if name == self.worded:
                    modalities[name] = self._with_words(modalities[name], texts)
        if (name := self.worded or "") and modalities[name].values.shape[1] == 1:
            modalities[name] = self._with_words(modalities[name], [])  # it is absent throughout
        return modalities

    def _with_words(self, tokens: Modality, texts: list[str]) -> Modality:
        numbers = self.encoder_of[self.adapter.anchor].words(texts) if texts else []
        counts = [len(text.split()) for text in texts]
        pairs = [(word, n) for own, n in zip(numbers, counts, strict=True) for word in own]
        words = np.array(pairs, dtype=np.int64).reshape(-1, 2)
        return replace(tokens, values=np.hstack([tokens.values, words]))

    def batcher(self, dataset: Dataset, precompute: bool = False) -> Batcher:
        """Put the data where this model is. `precompute` also runs the encoders' fixed stages,
        for data that is passed over many times."""
        modalities = self.tokenised(dataset)
        for name, encoder in self.encoder_of.items():
            if precompute and encoder.precomputes:
                modalities[name] = self._precompute(name, modalities[name])
        return Batcher(modalities, self.adapter.anchor, self.device)

    def _precompute(self, name: str, tokens: Modality) -> Modality:
        tokens, words = replace(tokens, values=tokens.values[:, :1]), tokens.values[:, 1:]
        batcher, steps = Batcher({name: tokens}, name, self.device), np.empty((0, 0), np.float32)
        with self.evaluating():
            for rows in batcher.by_length(np.arange(len(tokens)), INFERENCE_BATCH // 4):
                stream = self.encoder_of[name].precompute(batcher.take(rows).streams[name])
                if not steps.shape[1]:
                    steps = np.empty((len(tokens.values), stream.values.shape[2]), np.float32)
                steps[tokens.step_numbers(rows)] = (
                    stream.values[stream.mask()[:, :, 0]].cpu().numpy()
                )
        steps = np.hstack([steps, words.astype(np.float32)]) if words.shape[1] else steps
        return Modality.from_steps(steps, tokens.lengths)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        was_training = self.training
        try:
            with torch.no_grad(), without_denormals(), without_tf32():
                self.eval()
                yield
        finally:
            self.train(was_training)

    def outputs(
        self,
        batcher: Batcher,
        rows: Array,
        batch_size: int = INFERENCE_BATCH,
        run: Callable[[Array], Tensor] | None = None,
    ) -> Tensor:
        """The head's outputs for distinct rows in ascending order, in evaluation mode.
        `run` replaces the plain forward pass over one batch of rows."""
        if batch_size < 1:
            raise ZooError(f"The batch size must be at least 1, not {batch_size}.")
        batches = batcher.by_length(rows, batch_size)
        with self.evaluating(), explain_out_of_memory("Lower the batch size."):
            outputs = torch.cat([run(b) if run else self(*batcher.take(b)) for b in batches])
        if not outputs.isfinite().all():
            raise ZooError(
                "The model's output is not finite, so there is no result. In training, lower "
                "train.lr; otherwise look for extreme feature values."
            )
        return outputs[torch.from_numpy(np.concatenate(batches).argsort())]

    def predict(
        self,
        data: DataSource,
        *,
        split: str = "all",
        batch_size: int = INFERENCE_BATCH,
        overrides: Mapping[str, Any] | None = None,
    ) -> Predictions:
        """Predict the rows of a file, a folder, a `Dataset` or a dict of arrays."""
        dataset, rows, _ = select_rows(self, data, split, overrides, scoring=False)
        scores = self.head.predict(self.outputs(self.batcher(dataset), rows, batch_size))
        target, sources = self.head.target, data_paths(given_options(data, overrides))
        values = target.decode(scores.numpy(force=True))
        return Predictions(dataset.ids[rows], values, target, sources)

    def summary(self) -> dict[str, Any]:
        """Each part's name, shapes and number of parameters."""
        config, encoders = self.config.model, {}
        for name, encoder in self.encoder_of.items():
            spec = self.inputs[name]
            is_vector = spec.kind == "vector" or encoder.pools
            encoders[name] = {
                "name": config.encoders[name]["name"],
                "kind": spec.kind,
                "input": [1 if spec.kind == "vector" else "T", spec.width],
                "output": [1 if is_vector else "T", encoder.out_width],
                "adapter": self.adapter.describe(name, is_vector),
                "parameters": _count(encoder),
            }
        fusion = {"name": config.fusion["name"], "takes": self.fusion.takes}
        head = {"name": config.head["name"], "task": self.head.task}
        return {
            "encoders": encoders,
            "fusion": fusion
            | {"output": [self.fusion.out_width], "parameters": _count(self.fusion)},
            "head": head | {"output": [self.head.target.outputs], "parameters": _count(self.head)},
            "parameters": _count(self),
        }
