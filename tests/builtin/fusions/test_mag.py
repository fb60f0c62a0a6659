"""The Multimodal Adaptation Gate, inside a text network and before an LSTM."""

import copy
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import zoo
from helpers import arrays, assert_matches_plain, stream
from zoo import ZooError
from zoo.interfaces import Stream
from zoo.model.feeding import make_batcher

TEXTS = ["not, all fine.", "a film", "", "dull-dull film a", "fine"]
# The word of each token, between two special ones.
WORDS = [[0, 0, 1, 2, 2], [0, 1], None, [0, 0, 0, 1, 2], [0]]


def spoken():
    """The third sample has no text and more steps than the network has positions. The last has
    no vision."""
    rng, counts = np.random.default_rng(0), [len(t.split()) or 40 for t in TEXTS]
    return {
        "audio": [rng.normal(size=(count, 3)) for count in counts],
        "vision": [rng.normal(size=(count, 2)) for count in [*counts[:-1], 0]],
        "text": np.array(TEXTS),
        "label": np.arange(5) + 0.5,
        "split": ["train", "train", "train", "valid", "test"],
    }


@pytest.fixture
def bert(tiny_bert):
    """With two blocks, and an embedding layer whose states are not standardised."""
    from transformers import BertConfig, BertModel

    network = BertModel(BertConfig.from_pretrained(tiny_bert, num_hidden_layers=2)).eval()
    network.embeddings.LayerNorm.weight.data.uniform_(0.5, 2)
    network.save_pretrained(shutil.copytree(tiny_bert, "bert"))
    return network


def composed(**options):
    encoders = {
        "text": {"model": "bert", "project": None},
        "audio": "identity",
        "vision": "identity",
    }
    model = zoo.compose(fusion={"name": "mag", **options}, data=spoken(), encoders=encoders).eval()
    return model, make_batcher(model, zoo.load_data(spoken())).take(np.arange(5))


def plain_gate(fusion, states, others, has_text=True):
    """One token at a time. A modality that is absent has no steps."""
    shifted = []
    for t, state in enumerate(states):
        shift = torch.zeros_like(state)
        for steps, gate, project in zip(others, fusion.gates, fusion.shifts, strict=True):
            if len(steps):
                shift = shift + gate(torch.cat([steps[t], state])).relu() * project(steps[t])
        alpha = min(1, fusion.beta * state.norm() / (shift.norm() + 1e-6)) if has_text else 1
        shifted.append(fusion.norm(state + alpha * shift))
    return torch.stack(shifted)


@pytest.mark.parametrize("options", [{}, {"layer": 1}, {"beta": 0.05, "norm": True}])
def test_it_equals_bert_taken_apart(bert, options):
    model, batch = composed(**options)
    for weight in model.fusion.parameters():
        weight.data.normal_(std=0.4)
    found = model.fusion(model.encode(*batch))
    for row, words in enumerate(WORDS):
        others = []
        for name in ("audio", "vision"):
            own, normaliser = torch.tensor(spoken()[name][row]).float(), model.normaliser_of[name]
            own, blank = (own - normaliser.mean) / normaliser.scale, torch.zeros(1, own.shape[1])
            others.append(torch.cat([blank, own[words], blank]) if words and len(own) else own)
        if words:
            states = bert.embeddings(torch.tensor(model.encoder_of["text"].tokenise([TEXTS[row]])))
        else:
            longest = model.encoder_of["text"].max_tokens
            states = bert.embeddings(inputs_embeds=torch.zeros(1, longest, 16))
        for number, block in enumerate(bert.encoder.layer):
            if number == options.get("layer", 0):
                states = plain_gate(model.fusion, states[0], others, bool(words))[None]
            states = block(states)
        assert_close(found[row], states[0].mean(dim=0), atol=1e-4, rtol=0)


@pytest.mark.parametrize("layer", [0, 1])
def test_a_shut_gate_leaves_the_plain_states_and_each_weight_is_there_and_runs_once(bert, layer):
    (model, batch), calls = composed(layer=layer), []
    model = copy.deepcopy(model)
    for weight in model.fusion.gates.parameters():
        weight.data.zero_()
    encoder = model.encoder_of["text"]
    for module in encoder.network.modules():
        if list(module.parameters(recurse=False)):
            module.register_forward_hook(lambda module, *_: calls.append(module))
    states = model.fusion.inside(model.encode(*batch), "text", model.fusion.shifted).values
    assert len(calls) == len(set(calls)) > 10
    assert len({v.data_ptr() for v in model.state_dict().values()}) == len(model.state_dict())
    for row in (0, 1, 3):
        plain = bert(torch.tensor(encoder.tokenise([TEXTS[row]])))[0][0]
        assert_close(states[row, : len(plain)], plain)


@pytest.mark.parametrize("frozen", [False, True])
def test_it_trains_loads_offline_and_explains(bert, frozen):
    arguments = {"fusion": "mag", "encoders": {"text": {"model": "bert", "frozen": frozen}}}
    start = zoo.compose(data=spoken(), **arguments).state_dict()
    run = zoo.train(data=spoken(), epochs=2, overrides={"train.weight_decay": 0}, **arguments)
    shutil.rmtree("bert")
    model = zoo.load(run.folder)
    moved = {key for key, value in model.state_dict().items() if not value.equal(start[key])}
    assert "fusion.gates.0.weight" in moved
    assert any(".network." in key for key in moved) != frozen
    together = model.predict(spoken()).scores
    np.testing.assert_allclose(
        together, run.model.predict(spoken(), batch_size=1).scores, atol=1e-5
    )
    assert zoo.explain(model, spoken(), split="train").results["shapley"]["audio"]["prediction"] > 0


def test_it_exports(bert):
    assert zoo.export(composed(layer=1)[0], "model.onnx")["difference"] < 1e-4


def test_raw_text_of_another_name_is_never_resampled_in_silence(bert):
    data = zoo.load_data(spoken())
    data = replace(
        data, modalities={n.replace("text", "said"): m for n, m in data.modalities.items()}
    )
    arguments = {"fusion": "mag", "data": data, "encoders": {"said": {"model": "bert"}}}
    with pytest.raises(ZooError, match=r"model\.adapter\.anchor=said"):
        zoo.train(**arguments, epochs=1, overrides={"model.adapter.anchor": "audio"})
    run = zoo.train(**arguments, epochs=1, overrides={"model.adapter.anchor": "said"})
    assert run.model.fusion.text == "said"


def test_a_block_or_a_modality_that_is_not_there_is_refused(bert):
    with pytest.raises(ZooError, match="has 2 block"):
        composed(layer=2)
    with pytest.raises(ZooError, match="text has none"):
        zoo.compose(fusion={"name": "mag", "layer": 1}, data=arrays())
    with pytest.raises(ZooError, match="txt"):
        zoo.compose(fusion={"name": "mag", "text": "txt"}, data=arrays())


@pytest.mark.parametrize("beta", [0.05, 1.0])
def test_on_numeric_text_an_lstm_follows_the_gate(beta):
    model = zoo.compose(fusion={"name": "mag", "beta": beta, "cells": 3}, data=arrays())
    lengths = {"text": [4, 2, 0], "audio": [4, 0, 3], "vision": [4, 2, 3]}
    streams = {n: stream(own, model.encoder_of[n].out_width) for n, own in lengths.items()}

    def plain(fusion, steps):
        text, *others = steps
        states = text if len(text) else text.new_zeros(3, text.shape[1])
        shifted = plain_gate(fusion, states, others, len(text) > 0)
        return fusion.lstm(Stream.of(shifted[None]))[0].mean(dim=0)

    assert_matches_plain(model.fusion, plain, streams)
