"""A pretrained network from texts to vectors."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from zoo.data import Array
from zoo_plugins.encoders import hf_networks
from zoo_plugins.extractors import backbones
from zoo_plugins.extractors.model_files import ModelFiles

_TOKENS_AT_ONCE = 1024


class TextBackbone:
    def __init__(self, files: ModelFiles, longest: int, pooling: Mapping[str, Any]) -> None:
        with backbones.blaming(files):
            whole, missing = backbones.network(files)
            tokenizer = backbones.preprocessor(files, "AutoTokenizer", config=whole.config)
            self.padding = tokenizer.pad_token_id or 0
            facts = hf_networks.examine(files.model, whole, (), self.padding)
            self.network = hf_networks.part_of(whole, facts["part"])
            backbones.require_weights(files, whole, self.network, missing)
            # Some models reserve two of their positions.
            positions = hf_networks.positions(getattr(self.network, "config", whole.config)) - 2
            self.tokenizer = tokenizer.backend_tokenizer
            self.tokenizer.no_padding()
            self.tokenizer.enable_truncation(min(longest, tokenizer.model_max_length, positions))
        self.sees_padding, self.width = facts["sees_padding"], facts["width"]
        self.first = pooling.get("pooling_mode_cls_token") or pooling.get("pooling_mode") == "cls"
        self.last = (
            pooling.get("pooling_mode_lasttoken") or pooling.get("pooling_mode") == "lasttoken"
        )

    def _groups(self, lengths: Sequence[int]) -> Iterator[list[int]]:
        """Numbers of windows of about one length, or of just one if the network sees padding."""
        group: list[int] = []
        for number in sorted(range(len(lengths)), key=lengths.__getitem__):
            full = (len(group) + 1) * lengths[number] > _TOKENS_AT_ONCE
            if group and (full or (self.sees_padding and lengths[number] > lengths[group[0]])):
                yield group
                group = []
            group.append(number)
        if group:
            yield group

    def _vectors(self, windows: Sequence[Sequence[int]], place: torch.device) -> Tensor:
        """Token ids [T_i] each → [B, D]"""
        ids = pad_sequence([torch.tensor(w) for w in windows], True, self.padding).to(place)
        lengths = torch.tensor([len(window) for window in windows], device=place)[:, None]
        steps = torch.arange(ids.shape[1], device=place)
        real = steps < lengths
        used = steps == lengths - 1 if self.last else real & (steps == 0) if self.first else real
        states = hf_networks.states(self.network, ids, real).masked_fill(~used[..., None], 0)
        return states.sum(dim=1) / used.sum(dim=1, keepdim=True)

    def __call__(self, texts: Sequence[str], device: str) -> list[Array | None]:
        """[D] each: the mean over its windows, weighted by their lengths."""
        windows, owners = [], []
        for number, encoding in enumerate(self.tokenizer.encode_batch(list(texts))):
            for ids in filter(None, (part.ids for part in (encoding, *encoding.overflowing))):
                windows.append(ids)
                owners.append(number)
        totals, counts = np.zeros((len(texts), self.width)), np.zeros(len(texts))
        with backbones.running(self.network, device) as place:
            for group in self._groups([len(window) for window in windows]):
                vectors = self._vectors([windows[number] for number in group], place).cpu().numpy()
                for number, vector in zip(group, vectors, strict=True):
                    totals[owners[number]] += len(windows[number]) * vector
                    counts[owners[number]] += len(windows[number])
        return [
            (total / count).astype(np.float32) if count else None
            for total, count in zip(totals, counts, strict=True)
        ]
