"""Each entry for conversations against a plain version, one turn at a time, on synthetic data."""

from itertools import permutations

import numpy as np
import pytest
import torch

import zoo
from zoo.testing import ConformanceError, checks_for
from zoo_plugins.encoders.bc_lstm import ContextualLSTM

TALKS = {"one": "ABBCAB", "two": "C", "three": "DADD"}


def stepped(layer, inputs):
    """The states of one of torch's recurrent layers."""
    state, states = None, []
    for step in inputs:
        output, state = layer(step[None], state)
        states.append(output[0])
    return states


def both_ways(recurrent, inputs):
    earlier = stepped(recurrent.forwards[0], inputs)
    later = stepped(recurrent.backwards[0], inputs[::-1])[::-1]
    return [torch.cat(pair) for pair in zip(earlier, later, strict=True)]


def bc_lstm(encoder, turns, speakers):
    return [encoder.dense[0](state).relu() for state in both_ways(encoder.lstm, turns)]


def cgru(encoder, turns, speakers):
    rows = [
        [dense(state).tanh() for state in both_ways(gru, [turn[part] for turn in turns])]
        for gru, dense, part in zip(
            encoder.grus, encoder.dense, (slice(3), slice(3, 5), slice(5, 9)), strict=True
        )
    ]

    def attended(own, others):
        weights = torch.stack([own @ other for other in others]).softmax(dim=0)
        return own * sum(weight * other for weight, other in zip(weights, others, strict=True))

    return [
        torch.cat([attended(m[t], n) for m, n in permutations(rows, 2)] + [m[t] for m in rows])
        for t in range(len(turns))
    ]


def emotions(cells, turns, speakers):
    empty, scenes, parties, spoken = torch.zeros(cells.cells), [], {}, []
    for turn, speaker in zip(turns, speakers, strict=True):
        own, scores = parties.get(speaker, empty), [scene @ cells.query(turn) for scene in scenes]
        weights = torch.tensor(scores).softmax(dim=0)
        recalled = sum((w * scene for w, scene in zip(weights, scenes, strict=True)), empty)
        scenes.append(cells.scene(torch.cat([turn, own]), scenes[-1] if scenes else empty))
        parties[speaker] = cells.party(torch.cat([turn, recalled]), own)
        spoken.append(parties[speaker])
    return stepped(cells.emotion, spoken)


def dialogue_rnn(encoder, turns, speakers):
    states = emotions(encoder.forwards, turns, speakers)
    if encoder.backwards:
        later = emotions(encoder.backwards, turns[::-1], speakers[::-1])[::-1]
        states = [torch.cat(pair) for pair in zip(states, later, strict=True)]
    return [encoder.dense[0](state).relu() for state in states]


@pytest.mark.parametrize(
    ("entry", "overrides", "plain"),
    [
        ("bc-lstm", {}, bc_lstm),
        ("cgru-utterances", {}, cgru),
        ("dialogue-rnn", {}, dialogue_rnn),
        ("dialogue-rnn", {"model.context.bidirectional": True}, dialogue_rnn),
    ],
)
@torch.no_grad()
def test_an_entry_equals_its_plain_version(entry, overrides, plain):
    rng, talks = np.random.default_rng(0), [name for name, own in TALKS.items() for _ in own]
    data = {name: rng.normal(size=(11, width)) for name, width in {"a": 3, "b": 2, "c": 4}.items()}
    data |= {"conversation": talks, "speaker": list("".join(TALKS.values()))}
    model = zoo.compose(entry, data=data | {"label": rng.normal(size=11)}, overrides=overrides)
    found, encoder = zoo.embed(model, data, batch_size=4).vectors, model.eval().context.encoder
    turns = iter(torch.from_numpy(np.hstack([found[name] for name in "abc"])))
    expected = [
        y for own in TALKS.values() for y in plain(encoder, [next(turns) for _ in own], own)
    ]
    np.testing.assert_allclose(found["fused"], torch.stack(expected), atol=1e-5)


def test_the_kit_finds_an_encoder_that_knows_speakers_by_number():
    class ByNumber(ContextualLSTM):
        def converse(self, turns, speakers):
            return super().converse(turns._replace(values=turns.values + speakers[..., None]), None)

    (check,) = (own for own in checks_for(ByNumber) if own.name == "conversing")
    with pytest.raises(ConformanceError, match="other numbers for the same speakers"):
        check()
