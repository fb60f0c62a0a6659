"""From a data set to what a network is fed: tokens, precomputed states, and resident tensors."""

from dataclasses import replace

import numpy as np

from zoo.data.accounts import turn_warnings
from zoo.data.dataset import Dataset
from zoo.data.modality import Modality
from zoo.data.turns import Turns
from zoo.errors import warn
from zoo.interfaces import Encoder, Utterance
from zoo.io.arrays import Array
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


def _dialogues(modality: Modality, turns: Turns, count: int) -> list[list[Utterance]]:
    """For each row with a text, those of the `count` rows before it, and then its own."""
    rows = np.flatnonzero(modality.lengths)
    said = {row: Utterance(modality[row][0], turns.speakers[row]) for row in rows.tolist()}
    windows = np.column_stack([turns.earlier(count, rows), rows]).tolist()
    return [[said[row] for row in window if row in said] for window in windows]


def _with_context(tokens: Modality, contexts: Modality, has_text: Array) -> Modality:
    """Each text's steps, followed by those of its context, which belong to no word."""
    added = np.zeros_like(tokens.lengths)
    added[has_text] = contexts.lengths
    steps = np.full((len(contexts.values), tokens.values.shape[1]), -1)
    steps[:, :1] -= contexts.values
    values = np.insert(tokens.values, np.repeat(np.cumsum(tokens.lengths), added), steps, axis=0)
    return replace(tokens, values=values, lengths=tokens.lengths + added)


def tokenised(
    network: Network, dataset: Dataset, turns: Turns | None = None
) -> dict[str, Modality]:
    """The network's inputs, with any raw text as token ids. `turns` replace the data's own."""
    inputs = {}
    for name, encoder in network.encoder_of.items():
        modality = dataset.modalities[name]
        inputs[name] = _tokens(encoder, modality, name == network.worded)
        if encoder.earlier_utterances and modality.kind == "raw_text" and len(modality.values):
            for warning in turn_warnings(dataset, speakers=False):
                warn(warning)
            said = _dialogues(modality, turns or dataset.turns, encoder.earlier_utterances)
            contexts = Modality.from_tokens(encoder.tokenise_context(said))
            inputs[name] = _with_context(inputs[name], contexts, modality.lengths > 0)
    return inputs


def _precomputed(network: Network, name: str, tokens: Modality) -> Modality:
    batcher = Batcher({name: replace(tokens, values=tokens.values[:, :1])}, name, network.device)
    if network.encoder_of[name].earlier_utterances:
        own = tokens.values[:, 0] >= 0
        counts = np.append(0, np.cumsum(own))
        lengths = counts[tokens.starts + tokens.lengths] - counts[tokens.starts]
        tokens = replace(tokens, values=tokens.values[own], lengths=lengths)
    words, steps = tokens.values[:, 1:], np.empty((0, 0), np.float32)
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


def make_batcher(
    network: Network, dataset: Dataset, precompute: bool = False, turns: Turns | None = None
) -> Batcher:
    """Put the data where the network is. `precompute` also runs the encoders' fixed stages, for
    data that is passed over many times."""
    modalities = tokenised(network, dataset, turns)
    for name, encoder in network.encoder_of.items():
        if precompute and encoder.precomputes:
            modalities[name] = _precomputed(network, name, modalities[name])
    return Batcher(modalities, network.adapter.anchor, network.device)
