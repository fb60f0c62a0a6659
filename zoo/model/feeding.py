"""From a data set to what a network is fed: tokens, precomputed states, and resident tensors."""

from dataclasses import replace

import numpy as np

from zoo.data.dataset import Dataset
from zoo.data.modality import Modality
from zoo.interfaces import Encoder
from zoo.model.batching import Batcher
from zoo.model.forecast import Forecast
from zoo.model.network import Network

_PRECOMPUTED_BATCH = 32


def _tokens(encoder: Encoder, modality: Modality, with_words: bool) -> Modality:
    texts = modality.values.tolist() if modality.kind == "raw_text" else []
    if modality.kind == "raw_text":
        ids = iter(encoder.tokenise(texts) if texts else ())
        modality = Modality.from_tokens([next(ids) if n else () for n in modality.lengths])
    if not with_words:
        return modality
    numbered = zip(encoder.words(texts) if texts else [], texts, strict=True)
    pairs = [(word, len(text.split())) for words, text in numbered for word in words]
    words = np.array(pairs, dtype=np.int64).reshape(-1, 2)
    return replace(modality, values=np.hstack([modality.values, words]))


def tokenised(network: Network, dataset: Dataset) -> dict[str, Modality]:
    """The network's inputs, with any raw text as token ids."""
    return {
        name: _tokens(encoder, dataset.modalities[name], name == network.worded)
        for name, encoder in network.encoder_of.items()
    }


def _precomputed(network: Network, name: str, tokens: Modality) -> Modality:
    tokens, words = replace(tokens, values=tokens.values[:, :1]), tokens.values[:, 1:]
    batcher, steps = Batcher({name: tokens}, name, network.device), np.empty((0, 0), np.float32)
    forecast, left = Forecast(f"Encoding {name} will take about %s more."), batcher.needs[0].sum()
    with network.evaluating():
        for rows in batcher.by_length(np.arange(len(tokens)), _PRECOMPUTED_BATCH):
            stream = network.encoder_of[name].precompute(batcher.take(rows).streams[name])
            if not steps.shape[1]:
                steps = np.empty((len(tokens.values), stream.values.shape[2]), np.float32)
            steps[tokens.step_numbers(rows)] = stream.values[stream.mask()[:, :, 0]].cpu().numpy()
            forecast.step(left := left - batcher.needs[0, rows].sum())
    steps = np.hstack([steps, words.astype(np.float32)]) if words.shape[1] else steps
    return Modality.from_steps(steps, tokens.lengths)


def make_batcher(network: Network, dataset: Dataset, precompute: bool = False) -> Batcher:
    """Put the data where the network is. `precompute` also runs the encoders' fixed stages, for
    data that is passed over many times."""
    modalities = tokenised(network, dataset)
    for name, encoder in network.encoder_of.items():
        if precompute and encoder.precomputes:
            modalities[name] = _precomputed(network, name, modalities[name])
    return Batcher(modalities, network.adapter.anchor, network.device)
