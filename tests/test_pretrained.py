"""The `hf` encoder, on a tiny BERT that the tests make. Nothing is downloaded."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import zoo
from helpers import arrays
from zoo import ZooError
from zoo_plugins.encoders.hf import HuggingFace


@pytest.fixture
def data():
    data = arrays(widths={"audio": 3})
    texts = np.where(data["label"] > 0, "a fine film", "not good at all , very dull").astype(object)
    texts[0] = ""
    return data | {"text": texts}


@pytest.fixture
def folder(tiny_bert):
    return Path(shutil.copytree(tiny_bert, "bert"))


def train(data, folder, frozen=False, **arguments):
    overrides = {"model.encoders.text": {"model": str(folder), "frozen": frozen}}
    return zoo.train("lmf", data=data, overrides=overrides, **arguments)


def test_it_gives_the_states_that_transformers_gives(folder):
    from transformers import AutoModel, AutoTokenizer

    encoder, text = HuggingFace(1, model=str(folder), project=None).eval(), "A fine, DULL film"
    theirs = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    assert encoder.tokenise([text]) == theirs["input_ids"].tolist()
    ours = encoder(zoo.interfaces.Stream.of(theirs["input_ids"][:, :, None])).values
    torch.testing.assert_close(ours, AutoModel.from_pretrained(folder)(**theirs).last_hidden_state)


@pytest.mark.parametrize("frozen", [False, True])
def test_raw_text_gets_it_by_default_and_its_checkpoint_needs_nothing_else(data, folder, frozen):
    pretrained = HuggingFace(1, model=str(folder)).network.state_dict()
    run = train(data, folder, frozen, epochs=2)
    shutil.rmtree(folder)
    loaded = zoo.load(run.folder)
    assert loaded.config.model.encoders["text"]["name"] == "hf"
    assert zoo.evaluate(loaded, data) == pytest.approx(run.metrics["test"], abs=1e-5)
    weights = loaded.encoder_of["text"].network.state_dict()
    assert all(torch.equal(weights[key], pretrained[key]) for key in weights) == frozen


def test_frozen_features_are_computed_once(data, folder, monkeypatch):
    seen, precompute = [], HuggingFace.precompute
    monkeypatch.setattr(
        HuggingFace, "precompute", lambda e, s: seen.append(len(s.lengths)) or precompute(e, s)
    )
    train(data, folder, frozen=True, epochs=3)
    assert sum(seen) == 60


def test_fine_tuning_has_its_own_rate_and_defaults_which_the_user_overrides(data, folder):
    trainers = []
    run = train(data, folder, epochs=1, on_epoch=trainers.append)
    assert (run.model.config.train.epochs, run.model.config.train.batch_size) == (1, 16)
    assert {group["peak"] for group in trainers[0].optimiser.inner.param_groups} == {2e-5, 1e-3}


def test_a_long_text_is_cut_and_that_is_reported(folder, caplog):
    assert len(HuggingFace(1, model=str(folder)).tokenise(["fine " * 99])[0]) <= 32
    assert "1 text(s) are cut" in caplog.text


def test_a_models_own_code_never_runs(folder):
    (folder / "custom.py").write_text("open('ran', 'w')")
    config = json.loads((folder / "config.json").read_text())
    config |= {"auto_map": {"AutoModel": "custom.Model", "AutoConfig": "custom.Config"}}
    config |= {"_attn_implementation_internal": "someone/kernel"}
    (folder / "config.json").write_text(json.dumps(config))
    for assets in (None, HuggingFace(1, model=str(folder)).assets()):
        assert (
            HuggingFace(1, assets, model=str(folder)).network.config._attn_implementation == "sdpa"
        )
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "custom"}))
    with pytest.raises(ZooError, match="never runs a model's code"):
        HuggingFace(1, model=str(folder))
    assert not Path("ran").exists()


def test_a_missing_model_or_extra_is_named(folder, monkeypatch):
    (folder / "config.json").unlink()
    with pytest.raises(ZooError, match="Cannot load the pretrained model 'bert'"):
        HuggingFace(1, model="bert")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ZooError, match=r'pip install ".\[text\]"'):
        HuggingFace(1)
