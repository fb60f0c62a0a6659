"""The built-in methods in real runs."""

import json
import math
import socket
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from safetensors.torch import load_file
from torch.testing import assert_close

import zoo
from helpers import arrays, by_gradient, python, saved
from zoo.errors import ZooWarning
from zoo.model.experiment import prepare
from zoo.plugins.catalog import Catalog, default_catalog
from zoo.training.run import make_trainer

METHODS = ["unimodal", "self-mm", "mmim", "ogm-ge", "supcon"]
SETTINGS = {"train.epochs": 4, "train.batch_size": 16, "train.device": "cpu"}


def data(count=55):
    found = arrays(count, steps=3)
    found["audio_lengths"][::4] = 0
    return found


def trainer_for(model, methods, found, **settings):
    overrides = SETTINGS | {"train.methods": methods} | settings
    return make_trainer(prepare(model, found, overrides, default_catalog()))


def interrupt(trainer):
    if len(trainer.history) == 2:
        raise KeyboardInterrupt


class WithoutMethods(Catalog):
    def load(self, kind, name):
        assert kind != "method"
        return super().load(kind, name)


@pytest.mark.parametrize("name", METHODS)
def test_it_changes_training_resumes_exactly_and_stays_out_of_the_saved_model(name):
    # Without clipping, which would pass on the size of the method's own gradients.
    common = {
        "data": data(),
        "overrides": SETTINGS | {"train.clip": 0, "train.drop_modalities": 0.1},
    }
    plain = zoo.train("lmf", output="plain", **common)
    run = zoo.train("lmf", methods=[name], output="whole", **common)
    with suppress(KeyboardInterrupt):
        zoo.train("lmf", methods=[name], output="parts", on_epoch=interrupt, **common)
    assert not Path("parts/model.safetensors").exists()
    resumed = zoo.train("lmf", methods=[name], output="parts", resume=True, **common)
    without, whole, parts = (
        load_file(r.folder / "model.safetensors") for r in (plain, run, resumed)
    )
    assert_close(parts, whole, rtol=0, atol=0)
    assert [r["losses"] for r in resumed.history] == [r["losses"] for r in run.history]
    assert any(v for key, v in run.history[-1]["losses"].items() if key.startswith(f"{name}."))
    assert run.history[-1]["valid"] != plain.history[-1]["valid"]
    assert whole.keys() == without.keys()
    loaded = zoo.load("whole", catalog=WithoutMethods.discover())
    np.testing.assert_array_equal(loaded.predict(data()).scores, run.model.predict(data()).scores)


@pytest.mark.parametrize("fusion", by_gradient("fusion"))
def test_all_of_them_train_with_every_fusion(fusion):
    trainer = trainer_for(fusion, METHODS, data(15))
    for _ in range(3):
        terms = trainer.run_epoch()["losses"]
    assert {key.partition(".")[0] for key in terms} >= set(METHODS)
    assert all(map(math.isfinite, terms.values()))


@pytest.mark.parametrize(
    "labels",
    [
        np.random.default_rng(0).normal(size=(55, 3)) * [1, 1e4, 0],
        np.where(np.arange(55) % 9, 0, 2.5),
        np.where(np.arange(55), np.linspace(1, 5, 55), 1e9),
    ],
    ids=["several", "mostly zero", "one absurd"],
)
def test_awkward_numbers_give_finite_terms(labels):
    trainer = trainer_for("df", METHODS, data() | {"label": labels}, **{"model.head": "regression"})
    for _ in range(3):
        assert all(map(math.isfinite, trainer.run_epoch()["losses"].values()))


def test_what_a_method_cannot_do_is_said():
    with pytest.raises(zoo.ZooError, match="'self-mm' is for regression"):
        trainer_for("lmf", "self-mm", data() | {"label": np.resize(["a", "b"], 55)})
    with pytest.raises(zoo.ZooError, match=r"mmim\.anchor.*speech"):
        trainer_for("lmf", {"mmim": {"anchor": "speech"}}, data())
    with pytest.warns(ZooWarning, match="'unimodal' teaches this model nothing"):
        trainer_for("ef-lstm", "unimodal", data())


RANK = """
import json, pathlib, torch, zoo
torch.distributed.init_process_group("gloo")
config, refusals = json.loads(pathlib.Path("config.json").read_text()), {}
for name in %r:
    try:
        zoo.train(config, methods=[name], output=name)
    except zoo.ZooError as error:
        refusals[name] = str(error)
if torch.distributed.get_rank() == 0:
    print(json.dumps(refusals))
torch.distributed.destroy_process_group()
"""


def test_two_ranks_train_as_one_process_does_or_refuse_by_name(monkeypatch):
    config = {
        "model": {
            "fusion": {"name": "df", "dropout": 0},
            "default_encoders": {"sequence": {"dropout": 0}},
        },
        "data": saved(data()),
        "train": {"epochs": 2, "batch_size": 4, "optimizer": "sgd", "lr": 0.05, "device": "cpu"},
    }
    config["train"]["default_methods"] = False
    Path("config.json").write_text(json.dumps(config))
    Path("rank.py").write_text(RANK % METHODS)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = ["--master-addr", "127.0.0.1", "--master-port", server.getsockname()[1]]
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    launched = python("-m", "torch.distributed.run", "--nproc-per-node", 2, *address, "rank.py")
    refusals = json.loads(launched.stdout.splitlines()[-1])
    assert list(refusals) == METHODS[1:]
    assert all(f"{name} cannot be trained by several" in text for name, text in refusals.items())
    alone = zoo.train(config, methods=["unimodal"], output="alone")
    assert_close(zoo.load("unimodal").state_dict(), alone.model.state_dict(), atol=1e-4, rtol=1e-3)
    together = json.loads(Path("unimodal/history.json").read_text())
    assert together[-1]["losses"] == pytest.approx(alone.history[-1]["losses"], rel=1e-3)


@pytest.mark.parametrize("name", ["self-mm", "mmim"])
def test_a_papers_model_trains_on_transcripts(name, tiny_bert):
    found = arrays(widths={"audio": 2}) | {"text": np.resize(["a fine film", "dull"], 60)}
    trainer = trainer_for(name, {name: {}}, found, **{"model.encoders.text.model": tiny_bert})
    assert any(key.startswith(f"{name}.") for key in trainer.run_epoch()["losses"])
