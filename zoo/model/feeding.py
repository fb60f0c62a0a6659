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
from zoo.model.network import Network
from zoo.model.precomputing import precomputed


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


def make_batcher(
    network: Network, dataset: Dataset, precompute: bool = False, turns: Turns | None = None
) -> Batcher:
    """Put the data where the network is. `precompute` also runs the encoders' fixed stages, for
    data that is passed over many times."""
    modalities = tokenised(network, dataset, turns)
    for name, encoder in network.encoder_of.items():
        if precompute and encoder.precomputes:
            modalities[name] = precomputed(
                network, name, modalities[name], dataset.modalities[name]
            )
    return Batcher(modalities, network.adapter.anchor, network.device)
