import json
import signal
import subprocess
import sys
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import zoo
from helpers import arrays, by_gradient, catalog_with, read_csv, saved
from zoo import ZooError
from zoo.config import TrainConfig
from zoo.model.experiment import prepare
from zoo.plugins.catalog import default_catalog
from zoo.training.optimisation import rate_factor
from zoo.training.run import make_trainer
from zoo_plugins.conventions.sentiment import Sentiment
from zoo_plugins.fusions.df import DeepFusion


def weights(run):
    return (Path(run) / "model.safetensors").read_bytes()


def trainer_for(model, data, catalog=None, **settings):
    overrides = {key.replace("__", "."): value for key, value in settings.items()}
    return make_trainer(prepare(model, data, overrides, catalog or default_catalog()))


def test_fusing_clearly_beats_each_single_modality_on_demo():
    def mae(model, *modalities):
        overrides = {"data.modalities": list(modalities), "model.default_encoders.sequence": "cnn"}
        overrides["train.methods"] = []
        return zoo.train(model, epochs=10, overrides=overrides).metrics["test"]["mae"]

    names = ("text", "audio", "vision")
    assert mae("hoidp", *names) < 0.6 * min(mae("concat", name) for name in names)


def test_one_seed_gives_the_same_files_and_another_does_not():
    runs = [zoo.train("hoidp", data=arrays(), epochs=3, seed=seed).folder for seed in (1, 1, 2)]
    assert len(set(runs)) == 3
    assert weights(runs[0]) == weights(runs[1]) != weights(runs[2])


def test_a_run_is_rebuilt_from_its_folder_and_its_scores_from_its_predictions():
    data = arrays() | {"metrics": "sentiment"}
    run = zoo.train("lmf", data=saved(data), epochs=3, seed=4, overrides={"model.fusion.rank": 2})
    assert weights(zoo.train(run.folder / "config.yaml").folder) == weights(run.folder)
    assert json.loads((run.folder / "metrics.json").read_text()) == run.metrics
    rows = read_csv(run.folder / "predictions.csv")
    y, p = (
        np.array([row[key] for row in rows], dtype=np.float32) for key in ("label", "prediction")
    )
    assert Sentiment().score(y, p).items() <= run.metrics["test"].items()
    assert run.provenance["selection"].items() >= {"split": "valid", "metric": "mae"}.items()
    assert run.provenance.keys() >= {"versions", "device", "data_hash", "seed"}


@pytest.mark.parametrize("classes", [False, True])
def test_nothing_about_the_test_split_reaches_the_model(classes):
    data = arrays()
    if classes:
        data["label"] = (data["label"] > 0).astype(int)
    test = data["split"] == "test"
    other = data | {"label": np.where(test, 7, data["label"]), "text": data["text"].copy()}
    other["text"][test] *= 100
    first, second = (zoo.train("hoidp", data=d, epochs=3) for d in (data, other))
    assert weights(first.folder) == weights(second.folder)
    assert first.metrics["valid"] == second.metrics["valid"]
    assert first.metrics["test"] != second.metrics["test"]


def test_training_stops_early_and_keeps_the_best_epoch():
    data = arrays() | {"label": np.random.default_rng(1).normal(size=60)}
    run = zoo.train("df", data=data, epochs=200, overrides={"train.patience": 3})
    scores = [record["valid"]["mae"] for record in run.history]
    assert len(scores) == np.argmin(scores) + 4 < 200
    assert zoo.evaluate(run.folder, data, split="valid")["mae"] == pytest.approx(min(scores))
    assert zoo.evaluate(run.folder, data) == pytest.approx(run.metrics["test"])


@pytest.mark.parametrize("name", by_gradient("model"))
def test_every_weight_trains_also_with_a_last_batch_of_one(name):
    data = arrays(55) | {"group": np.arange(55) // 11}  # 33 training rows
    trainer = trainer_for(name, data, train__batch_size=32, train__weight_decay=0)
    before = {key: value.clone() for key, value in trainer.model.named_parameters()}
    for _ in range(3):
        trainer.run_epoch()
    assert not [key for key, value in trainer.model.named_parameters() if value.equal(before[key])]


def test_accumulated_batches_equal_one_large_batch():
    settings = {"model__default_encoders__sequence": "identity", "model__fusion__dropout": 0}
    settings |= {"train__optimizer": "sgd", "train__lr": 0.1, "train__default_methods": False}
    large = trainer_for("df", arrays(), train__batch_size=36, **settings)
    small = trainer_for("df", arrays(), train__batch_size=10, train__accumulate=4, **settings)
    for _ in range(2):
        assert small.run_epoch()["train_loss"] == pytest.approx(large.run_epoch()["train_loss"])
    assert_close(small.model.state_dict(), large.model.state_dict())


def test_clipping_bounds_the_step():
    settings = {
        "optimizer": "sgd",
        "lr": 1,
        "clip": 0.01,
        "weight_decay": 0,
        "warmup": 0,
        "batch_size": 64,
    }
    trainer = trainer_for({"model": {"fusion": "df"}, "train": settings}, arrays())
    before = torch.nn.utils.parameters_to_vector(trainer.model.parameters())
    trainer.run_epoch()
    step = torch.nn.utils.parameters_to_vector(trainer.model.parameters()) - before
    assert step.norm().item() == pytest.approx(0.01, rel=1e-2)


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ("constant", [1, 1, 1]),
        ("linear", [1, 0.75, 0.5]),
        ("cosine", [1, 0.853553, 0.5]),
        ("plateau", [0.25] * 3),
    ],
)
def test_schedules(schedule, expected):
    settings = TrainConfig(schedule=schedule, warmup=0.2)
    rates = [rate_factor(settings, step, 10, halvings=2) for step in range(10)]
    assert rates[:2] == pytest.approx([1 / 3, 2 / 3])
    assert rates[2:7:2] == pytest.approx(expected)


def test_labels_on_any_scale_train_alike():
    data = arrays()
    small, large = (
        zoo.train("df", data=data | {"label": y}, epochs=5)
        for y in (data["label"], 1e5 + 1e4 * data["label"])
    )
    assert large.metrics["test"]["mae"] == pytest.approx(
        1e4 * small.metrics["test"]["mae"], rel=0.02
    )


class WithExtras(DeepFusion):
    refits: ClassVar[list] = []

    def __init__(self, widths):
        super().__init__(widths)
        self.pulled = torch.nn.Parameter(torch.ones(()))

    def learning_rates(self):
        return {self: 0.5}

    def auxiliary_loss(self):
        return self.pulled

    def refit(self, batches):
        self.refits.append((self.training, sum(len(batch["text"].lengths) for batch in batches)))


def test_extras_go_through_the_interface():
    settings = {"schedule": "constant", "warmup": 0, "weight_decay": 0, "batch_size": 64, "clip": 0}
    catalog = catalog_with(("fusion", "extras", WithExtras))
    trainer = trainer_for({"model": {"fusion": "extras"}, "train": settings}, arrays(), catalog)
    trainer.run_epoch()
    assert trainer.model.fusion.pulled.item() == pytest.approx(0.5)
    trainer.run_epoch()
    assert WithExtras.refits == [(False, 36)] * 2


def test_non_finite_features_are_reported_and_the_loss_stays_finite(cli):
    data = arrays()
    data["audio"][:3, 0, 0] = [np.nan, np.inf, -np.inf]
    result = cli("train", "lmf", "--data", saved(data), "--epochs", 2, "--json")
    assert "audio has 3 non-finite value(s). Each becomes the training mean" in result.err
    assert np.isfinite(result.json["test"]["mae"])


def test_a_non_finite_loss_stops_the_run_without_a_score():
    overrides = {"train.lr": 1e30, "train.batch_size": 4}
    with pytest.raises(ZooError, match="loss is not finite"):
        zoo.train("hoidp", data=arrays(), overrides=overrides, output="run")
    assert not {"metrics.json", "model.safetensors"} & {path.name for path in Path("run").iterdir()}


def test_rows_without_a_label_are_left_out_and_still_predicted():
    data = arrays()
    data["label"][data["split"] == "test"] = np.nan
    data["label"][0] = np.inf
    with pytest.warns(zoo.ZooWarning, match=r"13 row\(s\), because it lacks a finite label"):
        run = zoo.train("df", data=data, epochs=1)
    assert (run.provenance["samples"]["train"], run.metrics["test"]) == (35, {})
    assert len(run.model.predict(data)) == 60


def interrupted(epoch, **arguments):
    def stop(trainer):
        if len(trainer.history) == epoch:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        zoo.train(**arguments, on_epoch=stop)


@pytest.mark.parametrize(
    "settings", [{}, {"optimizer": "sgd", "schedule": "plateau", "accumulate": 2}]
)
@pytest.mark.parametrize("epoch", [1, 4, 6])
def test_resuming_ends_at_the_uninterrupted_result(settings, epoch):
    arguments = {
        "model": {"model": {"fusion": "hoidp"}, "train": settings},
        "data": saved(arrays()),
        "epochs": 6,
    }
    whole = zoo.train(**arguments, output="whole")
    interrupted(epoch, **arguments, output="parts")
    resumed = zoo.train(output="parts", resume=True)
    assert (resumed.metrics, weights("parts")) == (whole.metrics, weights("whole"))
    assert zoo.train(**arguments, output="parts", resume=True).metrics == whole.metrics


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_process_resumes(cli, stop):
    arguments = ["train", "hoidp", "--epochs", "8", "--set", "data.samples=400"]
    arguments += ["--set", "model.default_encoders.sequence=cnn"]
    with subprocess.Popen(
        [sys.executable, "-m", "zoo", *arguments], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("epoch 2/"))
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode
    resumed = cli(*arguments, "--resume")
    assert "epoch 2/" not in resumed.err or torch.cuda.is_available()  # which saves less often
    cli(*arguments, "-o", "whole")
    assert weights("runs/hoidp-demo") == weights("whole")


def test_resuming_refuses_another_config_or_other_data():
    interrupted(1, model="df", data=saved(arrays()), epochs=3, output="run")
    with pytest.raises(ZooError, match=r"train\.seed was 0, now 1"):
        zoo.train(output="run", resume=True, seed=1)
    saved(arrays(seed=1))
    with pytest.raises(ZooError, match="data has changed"):
        zoo.train(output="run", resume=True)


def test_earlier_results_are_replaced_only_when_asked():
    arguments = {"data": arrays(), "epochs": 1, "output": "run"}
    zoo.train("df", **arguments)
    Path("run/notes.txt").write_text("mine")
    before = weights("run")
    with pytest.raises(ZooError, match="--force"):
        zoo.train("lmf", **arguments)
    for mistake in ({"train.epocs": 1}, {"train.monitor": "acuracy"}, {"train.device": "tpu"}):
        with pytest.raises(ZooError):
            zoo.train("lmf", **arguments, force=True, overrides=mistake)
    assert weights("run") == before
    zoo.train("lmf", **arguments, force=True)
    assert weights("run") != before
    assert Path("run/notes.txt").read_text() == "mine"


def test_two_runs_cannot_share_a_folder():
    def intrude(_):
        with pytest.raises(ZooError, match="Another run is writing"):
            zoo.train("df", data=arrays(), output="run", force=True)

    assert zoo.train("df", data=arrays(), epochs=1, output="run", on_epoch=intrude).metrics["test"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
@pytest.mark.parametrize("name", default_catalog().names("model"))
def test_a_model_trained_on_a_gpu_predicts_alike_on_the_cpu(name):
    run = zoo.train(name, data=arrays(), epochs=2)
    assert run.model.device.type == "cuda"
    on_cpu = zoo.predict(run.folder, arrays(), device="cpu")
    np.testing.assert_allclose(on_cpu.scores, run.model.predict(arrays()).scores, atol=2e-2)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_training_works_where_the_caller_has_switched_gradients_off(mode):
    def scores():
        run = zoo.train("tfn", data=arrays(widths={"a": 2, "b": 2}), epochs=2)
        small = zoo.compress(
            run.folder, arrays(widths={"a": 2, "b": 2}), ranks=1, epochs=1, curve=()
        )
        return run.metrics, small.results["compressed"]["valid"]

    with mode():
        inside = scores()
        assert not torch.is_grad_enabled()
    assert inside == scores()
