"""The interface of a method, seen through toy ones."""

import json
from base64 import b64decode
from pathlib import Path
from re import findall

import numpy as np
import pytest
import torch
from torch import nn

import zoo
from helpers import arrays, catalog_with, saved
from zoo.interfaces import Method
from zoo.model.experiment import prepare
from zoo.training.run import make_trainer


class Spy(Method):
    def __init__(self, setup, *, weight: float = 1.0):
        super().__init__(setup)
        self.modes = []
        setup.fusion.register_forward_hook(lambda fusion, *_: self.modes.append(fusion.training))
        self.weight, self.own = weight, nn.Parameter(torch.ones(()))
        self.calls, self.steps, self.previews, self.gradients = [], [], [], []

    def before_epoch(self, epoch, steps):
        self.calls.append(f"epoch {epoch}")
        self.previews.append(list(steps))

    def losses(self, step):
        self.calls.append("losses")
        self.steps.append(step)
        return {"own": self.weight * self.own, "size": step.fused.square().mean()}

    def after_backward(self):
        self.calls.append("backward")
        self.gradients.append((self.own.grad.item(), self.own.item()))

    def after_step(self):
        self.calls.append("step")
        assert self.own.item() < self.gradients[-1][1]


class Vector(Method):
    def losses(self, step):
        return {"each": step.fused.sum(dim=1)}


CATALOG = catalog_with(("method", "spy", Spy), ("method", "vector", Vector))


def trained(methods="spy", epochs=2, **settings):
    overrides = {f"train.{key}": value for key, value in (settings | {"methods": methods}).items()}
    overrides["train.default_methods"] = False
    trainer = make_trainer(prepare("df", arrays(), overrides, CATALOG))
    for _ in range(epochs):
        trainer.run_epoch()
    return trainer, *trainer.objective.each_method


def test_the_order_of_the_hooks():
    _, spy = trained(batch_size=12, accumulate=2)
    epoch = ["losses", "losses", "backward", "step", "losses", "backward", "step"]
    assert spy.calls == ["epoch 0", *epoch, "epoch 1", *epoch]
    assert [step.epoch for step in spy.steps] == [0, 0, 0, 1, 1, 1]


def test_rows_number_the_same_training_samples_in_every_epoch():
    _, spy = trained(batch_size=12, device="cpu")
    labels = arrays()["label"][arrays()["split"] == "train"]
    np.testing.assert_array_equal(spy.setup.labels[:, 0], labels)
    for steps in (spy.steps[:3], spy.steps[3:], spy.previews[1]):
        rows = torch.cat([step.rows for step in steps])
        assert sorted(rows.tolist()) == list(range(36))
        np.testing.assert_array_equal(torch.cat([s.labels[:, 0] for s in steps]), labels[rows])


def test_the_pass_before_an_epoch_evaluates_without_gradients():
    _, spy = trained(epochs=1)
    assert [step.fused.requires_grad for step in spy.previews[0]] == [False, False]
    assert spy.modes[-5:] == [False, False, True, True, False]  # the pass, training, validation


def test_after_backward_sees_the_whole_gradient_before_it_is_clipped():
    _, spy = trained({"spy": {"weight": 50}}, 1, batch_size=12, accumulate=3, clip=0.01)
    assert spy.gradients == [(pytest.approx(50), 1)]


def test_the_terms_add_up_to_the_training_loss():
    for record in trained()[0].history:
        assert list(record["losses"]) == ["head", "spy.own", "spy.size"]
        assert sum(record["losses"].values()) == pytest.approx(record["train_loss"])


def test_a_term_that_is_no_scalar_is_named():
    with pytest.raises(zoo.ZooError, match="'each' of vector"):
        trained("vector")


@pytest.mark.parametrize(
    ("written", "weights"),
    [
        ("spy", {"spy": 1}),
        ("Spy, vector", {"spy": 1, "vector": None}),
        (["vector", {"name": "spy", "weight": 2}], {"vector": None, "spy": 2}),
        ({"name": "spy", "weight": 2}, {"spy": 2}),
        ({"spy": None, "vector": False}, {"spy": 1}),
        ([], {}),
    ],
)
def test_the_short_forms(written, weights):
    overrides = {"train.methods": written, "train.default_methods": False}
    chosen = prepare("df", arrays(), overrides, CATALOG).config.train.methods
    assert {name: options.get("weight") for name, options in chosen.items()} == weights


@pytest.mark.parametrize(
    ("written", "left"),
    [("spy", ["mmim", "spy", "augment"]), ({"mmim": False}, ["augment"]), ([], [])],
)
def test_a_later_layer_adds_to_an_entrys_methods_or_clears_them(written, left):
    config = prepare("mmim", arrays(), {"train.methods": written}, CATALOG).config
    assert list(config.train.methods) == left


def test_the_flag_is_repeatable(cli):
    methods = ["--method", "unimodal", "--method", "supcon"]
    cli("train", "df", *methods, "--data", saved(arrays()), "--epochs", 1, "-o", "run")
    terms = json.loads(Path("run/history.json").read_text())[0]["losses"]
    assert {"unimodal.audio", "supcon.contrast"} < terms.keys()


def test_a_study_plots_the_terms_and_its_baselines_keep_the_methods_that_suit_them():
    data = arrays(widths={"text": 3, "audio": 2})
    zoo.compare(["df"], data=data, methods=["unimodal", "supcon"], seeds=1, epochs=2, workers=1)
    (page,) = Path("runs").glob("*/report.html")
    section = page.read_text("utf-8").partition("Loss terms</h2>")[2].partition("<h2")[0]
    plots = [b64decode(svg).decode() for svg in findall(r"base64,([\w+/=]+)", section)]
    assert ["supcon.contrast" in plot for plot in plots] == [True] * 3
    assert ["unimodal.audio" in plot for plot in plots] == [True, False, False]
