"""Frozen layers, LoRA and gradient checkpointing in `hf`, on tiny random networks."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import zoo
from helpers import arrays
from tiny_models import save_tiny
from zoo import ZooError
from zoo.interfaces import Stream
from zoo_plugins.encoders.hf import HuggingFace
from zoo_plugins.encoders.hf_blocks import blocks

KINDS = ["roberta", "deberta-v2", "mpnet", "xlnet", "t5", "bart", "gpt2", "llama", "fnet"]
TOKENS = Stream(torch.arange(5, 32).view(3, 9, 1), torch.tensor([5, 9, 1]))


@pytest.fixture
def data():
    data = arrays(30, widths={"audio": 3})
    return data | {"text": np.where(data["label"] > 0, "a fine film", "not a film dull")}


def encoder_of(kind, **options):
    torch.manual_seed(0)
    encoder = HuggingFace(1, model=kind, precision="float32", **options)
    encoder.before_training()
    return encoder


def backward(encoder):
    """The gradients by name, and how many values the forward pass kept for them."""
    sizes = []
    torch.manual_seed(1)
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.numel()) or t, lambda t: t
    ):
        states = encoder(TOKENS).zero_padded()
    states.square().sum().backward()
    return {k: w.grad for k, w in encoder.named_parameters() if w.grad is not None}, sum(sizes)


@pytest.mark.parametrize("kind", KINDS)
def test_each_architecture_takes_each_option(kind):
    save_tiny(kind, layers=3)
    whole, kept = backward(encoder_of(kind))

    again, fewer = backward(encoder_of(kind, checkpointing=True))
    assert_close(again, whole, rtol=1e-4, atol=1e-5)
    assert fewer < kept / 2

    encoder, needed = encoder_of(kind, frozen_layers=2, checkpointing=True), []
    stack = blocks(encoder.network)
    for block in stack:
        block.register_forward_hook(lambda _, given, out: needed.append(out[0].requires_grad))
    upper, _ = backward(encoder)
    assert needed[:3] == [False, False, True]
    assert_close(upper, {key: whole[key] for key in upper})
    assert all(weight.requires_grad for weight in stack[2].parameters())

    adapted = encoder_of(kind, lora=2, frozen_layers=1).eval()
    trained = {k: w for k, w in adapted.network.named_parameters() if w.requires_grad}
    assert all("lora_" in key for key in trained)
    assert not [k for k in blocks(adapted.network)[0].state_dict() if "lora_" in k]
    assert {f"network.{key}" for key in trained} <= backward(adapted)[0].keys()  # as DDP needs
    before = adapted(TOKENS).zero_padded()
    for weight in trained.values():
        torch.nn.init.normal_(weight, std=0.3)
    plain = HuggingFace(1, adapted.assets(), lora=2).eval()
    plain.load_state_dict(adapted.saved_state())
    assert_close(plain(TOKENS).zero_padded(), adapted(TOKENS).zero_padded(), atol=1e-4, rtol=0)
    assert not torch.allclose(plain(TOKENS).zero_padded(), before, atol=1e-3)


@pytest.mark.parametrize("inner", [True, False])
def test_the_networks_own_dropout_can_be_left_out(inner):
    save_tiny("bert", layers=2)
    encoder = encoder_of("bert", inner_dropout=inner, dropout=0)
    assert encoder(TOKENS).values.equal(encoder(TOKENS).values) != inner
    assert any(key.startswith("network.") for key in backward(encoder)[0])


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("albert", {"frozen_layers": 1}, "share their weights"),
        ("bert", {"frozen_layers": 2}, r"has 2 block\(s\)"),
        ("bert", {"frozen": True, "lora": 2}, "Set one"),
        ("squeezebert", {"lora": 2}, "no linear maps"),
    ],
)
def test_what_cannot_work_is_refused(kind, options, message):
    save_tiny(kind, layers=2)
    with pytest.raises(ZooError, match=message):
        encoder_of(kind, **options)


def test_a_block_is_recomputed_as_it_ran_though_a_frozen_sibling_ran_since():
    save_tiny("bert", layers=2)
    gradients = []
    for checkpointing in (False, True):
        encoder = encoder_of("bert", checkpointing=checkpointing)
        sibling = encoder.sibling().eval()
        sibling.before_training()
        (encoder(TOKENS).values * sibling(TOKENS).values).sum().backward()
        gradients.append([w.grad for w in encoder.parameters() if w.grad is not None])
    assert_close(*gradients)


class Stop(Exception):
    pass


def stop(trainer):
    raise Stop


def train(model, data, output, options, **arguments):
    text = {"model": "bert", "precision": "float32", **options}
    overrides = {"model.encoders.text": text, "train.average": 1}
    return zoo.train(model, data=data, overrides=overrides, epochs=2, output=output, **arguments)


@pytest.mark.parametrize("model", ["concat", "mag"])
def test_adapters_resume_exactly_and_are_saved_merged(data, model, monkeypatch):
    save_tiny("bert", layers=2)
    options = {"lora": 2, "lora_lr": 0.05, "frozen_layers": 1, "checkpointing": True}
    whole = train(model, data, "whole", options)
    with pytest.raises(Stop):
        train(model, data, "cut", options, on_epoch=stop)
    stored = [key for key in load_file("cut/resume.safetensors") if ".network." in key]
    assert stored
    assert all("lora_" in key for key in stored)
    train(model, data, "cut", options, resume=True)
    assert_close(*(load_file(f"{f}/model.safetensors") for f in ("cut", "whole")), rtol=0, atol=0)

    expected = whole.model.predict(data).scores
    with pytest.warns(zoo.errors.ZooWarning, match="already finished"):
        reopened = train(model, data, "cut", options, resume=True).model
    assert_close(reopened.predict(data).scores, expected)
    pretrained = HuggingFace(1, model="bert").network.state_dict()
    monkeypatch.setattr("zoo_plugins.encoders.hf._download", None)
    further = zoo.compose(data=data, overrides={"train.init": "whole"})
    assert_close(
        further.encoder_of["text"].saved_state(), whole.model.encoder_of["text"].saved_state()
    )
    assert [key for key in further.state_dict() if "lora_" in key]

    monkeypatch.setitem(sys.modules, "peft", None)
    loaded = zoo.load("whole")
    assert_close(loaded.predict(data).scores, expected)
    weights = loaded.encoder_of["text"].network.state_dict()
    changed = [key for key in weights if not weights[key].equal(pretrained[key])]
    assert len(changed) == 6
    assert all(key.startswith("encoder.layer.1.") for key in changed)
    zoo.train(init="whole", data=data, freeze="text", epochs=1)
    with pytest.raises(ZooError, match="`lora` needs the package peft"):
        zoo.train(init="whole", data=data, epochs=1)


def test_a_model_that_still_has_its_adapters_can_be_compressed(data):
    save_tiny("bert")
    model = train("tfn", data, "run", {"lora": 2, "lora_lr": 0.05, "project": 4}).model
    small = zoo.compress(model, data, ranks=1, epochs=0, curve=()).model
    assert_close(small.encoder_of["text"].state_dict(), model.encoder_of["text"].saved_state())


def test_the_best_weights_copy_nothing_frozen(data):
    save_tiny("bert", layers=2)
    trainers = []
    train("concat", data, "run", {"frozen_layers": 1}, on_epoch=trainers.append)
    model, best = trainers[0].model, trainers[0].best_weights
    for key, weight in model.named_parameters():
        assert (best[key].data_ptr() != weight.data_ptr()) == weight.requires_grad
    assert len(trainers[0].optimiser.averages) == sum(w.requires_grad for w in model.parameters())


def test_a_state_holds_no_frozen_weight_and_notices_if_they_have_changed(data):
    save_tiny("bert", layers=2)
    with pytest.raises(Stop):
        train("concat", data, "cut", {"frozen_layers": 1}, on_epoch=stop)
    stored = " ".join(load_file("cut/resume.safetensors"))
    assert "best/encoders.1.network.encoder.layer.1." in stored
    assert "embeddings" not in stored
    assert "layer.0" not in stored
    weights = load_file(path := Path("bert/model.safetensors"))
    save_file({key: weight + 0.01 for key, weight in weights.items()}, path)
    with pytest.raises(ZooError, match="frozen weights are not those"):
        train("concat", data, "cut", {"frozen_layers": 1}, resume=True)
