"""The settings that a config leaves open follow from the data, by general rules."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import ROOT, arrays, said, saved
from zoo.config import TrainConfig
from zoo.interfaces import Stream
from zoo.io.yamlio import read_yaml
from zoo.model.experiment import prepare
from zoo.model.schedule import budgeted
from zoo.plugins.catalog import default_catalog
from zoo.training.run import make_trainer


def config(model="concat", data=None, **overrides):
    overrides = {key.replace("__", "."): value for key, value in overrides.items()}
    return zoo.compose(model, data=arrays() if data is None else data, overrides=overrides).config


def encoders(*arguments, **options):
    return {choice["name"] for choice in config(*arguments, **options).model.encoders.values()}


def signals(smooth=True, steps=20, width=3):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(2, 40, steps, width))
    first, second = noise.cumsum(axis=2) if smooth else noise
    return {"first": first, "second": second, "label": rng.normal(size=40)}


@given(rows=st.integers(160, 10**6), size=st.sampled_from([8, 32, 48]))
def test_a_run_gets_one_to_five_budgets_of_updates_or_ten_epochs(rows, size):
    train = budgeted(TrainConfig(batch_size=size), rows, ())
    per_epoch = -(-rows // train.batch_size)
    assert size <= train.batch_size <= 256
    assert train.epochs * per_epoch >= min(1000, 200 * per_epoch)
    assert train.epochs == 10 or (train.epochs - 1) * per_epoch < 5000
    assert abs(train.patience - train.epochs / 2) <= 1


def test_what_the_user_sets_is_left_out_of_the_budget():
    free, given = config().train, config(train__epochs=7).train
    assert (free.epochs, free.patience) == (200, 100)
    assert (given.epochs, given.patience, given.average) == (7, 15, 1)
    assert config(train__patience=3).train.patience == 3
    assert config(train__updates=0).train.epochs == 30
    assert budgeted(TrainConfig(), 100_000, ["batch_size"]).batch_size == 32


def test_sequences_are_augmented_unless_that_is_switched_off():
    assert list(config().train.methods) == ["augment"]
    assert list(config(train__methods="unimodal").train.methods) == ["unimodal", "augment"]
    assert config(train__methods__augment__crop=0).train.methods["augment"]["crop"] == 0
    vectors = {"a": np.random.default_rng(0).normal(size=(40, 3)), "label": np.arange(40) / 7}
    for without in (
        config(train__methods=[]),
        config(train__methods__augment=False),
        config(train__default_methods=False),
        config(data=vectors),
        config("forest"),
    ):
        assert without.train.methods == {}


def test_labels_are_smoothed_towards_the_shares_of_five_or_more_classes():
    few, many = (arrays(105) | {"label": np.resize(list(c), 105)} for c in ("abcd", "aaabcde"))
    assert "smooth" not in config(data=few).train.methods
    trainer = make_trainer(prepare("concat", many, {"train.device": "cpu"}, default_catalog()))
    step = trainer.objective.step(trainer.batcher.take(trainer.rows), torch.tensor(trainer.rows))
    logs = step.outputs.log_softmax(dim=1)
    wanted = -0.1 * sum(logs[:, label].mean() for label in step.labels) / len(step.labels)
    torch.testing.assert_close(trainer.objective.each_method[1].losses(step)["shares"], wanted)


def test_presets_keep_their_settings():
    presets = [m["name"] for m in zoo.installed("models")["models"]]
    presets = [name for name in presets if name.endswith(("-mosi", "-mmsa"))]
    assert len(presets) > 10
    for name in presets:
        own = config(name, signals())
        assert own.train.methods == {}
        assert own.train.epochs in (40, 100)
        assert own.train.patience in (0, 8, 12)
        assert not {"tcn", "coarse"} & {choice["name"] for choice in own.model.encoders.values()}


def test_the_efnn_preset_starts_as_its_paper_says():
    paper, quick = (zoo.compose(name, data=arrays()).fusion for name in ("efnn-mosi", "efnn"))
    assert paper.observables.std().item() == pytest.approx(1, abs=0.02)
    assert paper.projections[0].conv.bias.abs().max() < 1 < quick.projections[0].conv.bias.min()


def test_a_fusion_of_steps_reads_signals_coarsely_and_words_as_they_are():
    assert encoders("mfn", signals()) == {"coarse"}
    assert encoders("efnn", signals(smooth=False, steps=60)) == {"coarse"}
    assert encoders("mfn", signals(smooth=False)) == {"identity"}
    words = signals(smooth=False, steps=60, width=50)["first"]
    assert encoders("mfn", signals() | {"first": words}) == {"identity"}
    assert encoders("mfn", signals(), model__default_encoders__sequence="gru") == {"gru"}


def test_the_default_encoder_keeps_its_steps_where_they_are_needed():
    assert encoders("lmf") == {"tcn"}
    assert encoders("mag") == encoders("lmf", model__adapter__pool="last") == {"cnn"}
    assert encoders("lmf", model__adapter__pool={"text": "max"}) == {"cnn", "tcn"}


def test_only_training_rows_make_a_target_skewed():
    data = arrays(200)
    amounts = data | {"label": np.exp(2 * data["label"])}
    assert config(data=amounts).model.head["name"] == "skewed"
    held_out = np.where(data["split"] == "train", 10 + data["label"], 1000 * amounts["label"])
    for plain in (
        config(data=data),
        config(data=data | {"label": held_out}),
        config(data=amounts, model__head__loss="mse"),
        config(data=amounts, model__head="regression"),
    ):
        assert plain.model.head["name"] == "regression"


def test_a_skewed_target_is_learned_over_all_its_magnitudes():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(400, 2))
    data = {"x": features, "label": 50 * np.exp(1.5 * features[:, 0])}
    errors = {}
    for head in (None, "regression"):
        model = zoo.train("concat", data=data, head=head, epochs=12).model
        errors[head] = np.median(np.abs(model.predict(data).scores[:, 0] / data["label"] - 1))
        if head is None:
            far = model.head(
                torch.full((2, model.fusion.out_width), 1e6) * torch.tensor([[1], [-1]])
            )
            assert far.abs().max() <= 3.1 * data["label"].max()
    assert errors[None] < min(0.06, errors["regression"] / 2)


@pytest.mark.parametrize(("least", "unit"), [(1, 2 / 3), (0, 10.9)])
def test_a_skewed_scale_is_logarithmic_for_all_labels_unless_some_are_zero(least, unit):
    head = zoo.compose("concat", data=arrays(), head="skewed").head
    head.prepare(torch.arange(least, least + 101.0)[:, None])
    assert head.unit.item() == pytest.approx(unit)


@pytest.mark.parametrize(("model", "normed"), [("hoidp", True), ("tfn", True), ("lmf", False)])
def test_the_tensor_fusions_get_embeddings_of_one_size(model, normed):
    encoder = zoo.compose(model, data=arrays(widths={"text": 3, "audio": 3})).encoder_of["text"]
    values = torch.randn(2, 9, 3) * torch.tensor([1, 30])[:, None, None]
    sizes = encoder.eval()(Stream.of(values)).values.square().mean(dim=2).sqrt()
    assert torch.allclose(sizes, torch.tensor(0.5), atol=1e-2) == normed


def test_a_saved_config_takes_nothing_more_from_the_defaults():
    overrides = {"train.methods": [], "train.updates": 4}
    first = zoo.train("blend", data=saved(arrays()), epochs=2, overrides=overrides, output="first")
    again = zoo.train("first/config.yaml", output="again")
    assert again.model.config == first.model.config
    assert again.metrics == first.metrics


def test_a_config_saved_by_the_first_release_runs_as_it_did():
    shutil.copy(ROOT / "tests/formats/synthetic-run-1/config.yaml", "old.yaml")
    data = arrays() | {"label": np.resize(["a", "b"], 60)}
    assert "saved by zoo 0.1.0" in said(config, "old.yaml", data)
    now, then = config("old.yaml", data), read_yaml(Path("old.yaml"))
    assert (now.train.methods, now.data.outliers) == ({}, "keep")
    assert now.train.model_dump(include=set(then["train"])) == then["train"]
    assert now.model.encoders == then["model"]["encoders"]


def test_an_entrys_width_goes_only_to_an_encoder_that_has_one():
    def encoder(name):
        overrides = {"model.default_encoders.sequence": name}
        return zoo.compose("tfn", data=arrays(), overrides=overrides).config.model.encoders["text"]

    assert encoder("identity") == {"name": "identity"}
    assert encoder("gru")["hidden"] == 24


@pytest.mark.parametrize("asked", [{"model.adapter.pool": "max"}, {"model.fusion": "mfn"}])
def test_an_entrys_options_also_suit_the_encoder_that_keeps_the_steps(asked):
    found = zoo.compose("tfn", data=arrays(), overrides=asked).config.model.encoders["text"]
    assert (found["name"], found["hidden"]) == ("cnn", 24)
