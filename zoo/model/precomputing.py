"""Running an encoder's fixed stage once, for all epochs and for all the runs of a process."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from zoo.data.modality import Modality
from zoo.io import container
from zoo.model.batching import Batcher
from zoo.model.forecast import Forecast
from zoo.model.network import Network
from zoo.model.weights import as_arrays, on_host

_BATCH = 32

# By the data that they come from, which they do not outlive. A study runs row after row.
_latest: WeakKeyDictionary[Modality, tuple[object, Modality]] = WeakKeyDictionary()


def _fingerprint(network: Network, name: str, tokens: Modality, batcher: Batcher) -> object:
    """The longest text's states stand for whichever of the encoder's options matter."""
    encoder = network.encoder_of[name]
    longest = batcher.take(tokens.lengths.argmax(0, keepdims=True)).streams[name]
    fixed = {k: v for k, v in encoder.state_dict(keep_vars=True).items() if not v.requires_grad}
    arrays = as_arrays(on_host(fixed | {"states": encoder.precompute(longest).values}))
    arrays |= {"tokens": tokens.values, "lengths": tokens.lengths}
    return type(encoder), container.checksum(arrays, None)


def _states(network: Network, name: str, tokens: Modality, batcher: Batcher) -> Modality:
    if network.encoder_of[name].earlier_utterances:
        own = tokens.values[:, 0] >= 0
        counts = np.append(0, np.cumsum(own))
        lengths = counts[tokens.starts + tokens.lengths] - counts[tokens.starts]
        tokens = replace(tokens, values=tokens.values[own], lengths=lengths)
    words, steps = tokens.values[:, 1:], np.empty((0, 0), np.float32)
    forecast, left = Forecast(f"Encoding {name} will take about %s more."), batcher.needs[0].sum()
    for rows in batcher.by_length(np.arange(len(tokens)), _BATCH):
        stream = network.encoder_of[name].precompute(batcher.take(rows).streams[name])
        if not steps.shape[1]:
            steps = np.empty((len(tokens.values), stream.values.shape[2]), np.float32)
        steps[tokens.step_numbers(rows)] = stream.values[stream.mask()[:, :, 0]].cpu().numpy()
        forecast.step(left := left - batcher.needs[0, rows].sum())
    steps = np.hstack([steps, words.astype(np.float32)]) if words.shape[1] else steps
    return Modality.from_steps(steps, tokens.lengths)


def precomputed(network: Network, name: str, tokens: Modality, origin: Modality) -> Modality:
    """The states of `tokens`, which were made from the data set's modality `origin`."""
    batcher = Batcher({name: replace(tokens, values=tokens.values[:, :1])}, name, network.device)
    with network.evaluating():
        key = _fingerprint(network, name, tokens, batcher)
        if _latest.get(origin, (None,))[0] != key:
            _latest.pop(origin, None)  # before the next ones need its memory
            _latest[origin] = key, _states(network, name, tokens, batcher)
    return _latest[origin][1]
