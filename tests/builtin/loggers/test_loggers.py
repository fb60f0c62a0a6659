"""Each built-in logger, against its tracker's real local store and with the tracker's reader."""

import json
import os
import random
import shutil
import subprocess
import sys
from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

import zoo
from helpers import arrays, saved
from zoo.config import Config
from zoo.errors import ZooError
from zoo.interfaces import RunInfo
from zoo.plugins.catalog import default_catalog
from zoo.studies import receipt
from zoo_plugins.loggers.naming import run_name

pytestmark = pytest.mark.filterwarnings("error:The logger:zoo.errors.ZooWarning")
NAMES = ("tensorboard", "mlflow", "wandb")


@dataclass
class Tracked:
    name: str = ""
    group: str = ""
    seed: int | None = None
    finished: bool | None = None
    curves: dict = field(default_factory=lambda: defaultdict(list))

    def final(self, key):
        return self.curves[key][-1][1]


def read_tensorboard():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    for folder in {path.parent for path in Path().rglob("events.out.*")}:
        events = EventAccumulator(str(folder), purge_orphaned_data=False).Reload()
        config, status = (
            events.Tensors(f"{tag}/text_summary")[-1].tensor_proto.string_val[0]
            for tag in ("config", "status")
        )
        group, _, name = folder.as_posix()[:-7].partition("/tensorboard/")
        run = Tracked(name, group, json.loads(config)["train"]["seed"], status == b"finished")
        for tag in events.Tags()["scalars"]:
            run.curves[tag] = [(point.step, point.value) for point in events.Scalars(tag)]
        yield run


def read_mlflow():
    from mlflow import MlflowClient

    client = MlflowClient(f"sqlite:///{Path('mlflow.db').absolute()}")
    for experiment in client.search_experiments():
        for found in client.search_runs([experiment.experiment_id]):
            info, seed = found.info, int(found.data.params["train.seed"])
            finished = {"FINISHED": True, "FAILED": False}[info.status]
            run = Tracked(info.run_name, experiment.name, seed, finished)
            for key in found.data.metrics:
                points = client.get_metric_history(info.run_id, key)
                run.curves[key] = sorted((point.step, point.value) for point in points)
            yield run


def read_wandb():
    from wandb.util import get_core_path

    runs = defaultdict(Tracked)
    for path in sorted(Path().rglob("offline-run-*/*.wandb"), key=os.path.getmtime):
        command = [get_core_path(), "leet", "inspect", "--no-observability", "--json"]
        command += ["--run-file", path.absolute(), path.parents[1].absolute()]
        run = runs[path.name]
        for record in map(json.loads, subprocess.check_output(command).splitlines()):
            if facts := record.get("run"):
                run.name, run.group = facts["display_name"], facts.get("run_group")
                run.seed = facts["config"]["update"]["train"]["seed"]
            elif "exit" in record:
                run.finished = record["exit"]["exit_code"] == 0
            row = record.get("history", {}).get("item", {})
            summary = record.get("summary", {}).get("update", {})
            for key, value in (row | {k: v for k, v in summary.items() if "final" in k}).items():
                run.curves[key].append((row.get("_step"), value))
    return runs.values()


def tracked(name):
    return list(globals()[f"read_{name}"]())


@pytest.fixture(autouse=True)
def new_user(monkeypatch, tmp_path_factory):
    """No account, no server and no telemetry."""
    for name in [name for name in os.environ if name.startswith(("MLFLOW_", "WANDB_", "NETRC"))]:
        monkeypatch.delenv(name)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path_factory.getbasetemp()))
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    """MLflow takes seconds to create one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.chdir(tmp_path_factory.mktemp("mlflow"))
        assert not tracked("mlflow")
        return Path("mlflow.db").absolute()


@pytest.fixture
def stores(empty_database):
    shutil.copy(empty_database, ".")


def train(**options):
    return zoo.train("lmf", **{"data": arrays(), "epochs": 4, "output": "run"} | options)


def stop_after(epochs):
    def stop(trainer):
        if len(trainer.history) == epochs:
            raise KeyboardInterrupt

    return stop


def assert_tells(run, folder):
    history, metrics = (
        json.loads(Path(folder, f"{name}.json").read_text()) for name in ("history", "metrics")
    )
    assert run.finished
    for key, values in {
        "train/loss": [record["train_loss"] for record in history],
        "train/lr": [record["lr"] for record in history],
        "valid/mae": [record["valid"]["mae"] for record in history],
    }.items():
        assert run.curves[key] == [(n, pytest.approx(v)) for n, v in enumerate(values, 1)]
    for split in ("valid", "test"):
        assert run.final(f"final_{split}/mae") == pytest.approx(metrics[split]["mae"])


def test_the_trackers_hold_the_run_and_leave_it_as_it_is(stores, cli):
    flags = [word for name in NAMES for word in ("--log", name)]
    command = ["train", "lmf", "--data", saved(arrays()), "--epochs", 3, "--seed", 7]
    assert cli(*command, *flags, "-o", "run", "--json").json["test"]
    cli(*command, "-o", "plain")
    for file in ("model.safetensors", "predictions.csv", "metrics.json"):
        assert Path("run", file).read_bytes() == Path("plain", file).read_bytes()
    for name in NAMES:
        (run,) = tracked(name)
        assert (run.name, run.seed) == ("run", 7)
        assert_tells(run, "run")


def test_a_stopped_run_is_marked_and_goes_on_without_a_gap_or_a_repeat(stores):
    with pytest.raises(KeyboardInterrupt):
        train(log=NAMES, on_epoch=stop_after(1))
    for name in NAMES:
        (run,) = tracked(name)
        assert (run.finished, len(run.curves["train/loss"])) == (False, 1)
    with pytest.raises(KeyboardInterrupt):  # an epoch that no tracker hears of
        train(resume=True, on_epoch=stop_after(2))
    zoo.train(data=arrays(), output="run", resume=True)  # with the loggers that it began with
    for name in NAMES:
        (run,) = tracked(name)
        assert_tells(run, "run")


def test_a_run_that_replaces_another_is_tracked_apart(stores):
    with pytest.raises(KeyboardInterrupt):
        train(log=NAMES, on_epoch=stop_after(1))
    with pytest.raises(KeyboardInterrupt):
        train(force=True, on_epoch=stop_after(2))
    train(log=NAMES, resume=True)
    for name in NAMES:
        old, new = sorted(tracked(name), key=lambda run: run.finished)
        assert (old.finished, len(old.curves["train/loss"])) == (False, 1)
        assert_tells(new, "run")


def invented_run(history=()):
    Path("run").mkdir(exist_ok=True)
    config = Config(model={"fusion": {"name": "lmf"}}).model_dump(mode="json")
    return RunInfo(Path("run"), config, {}, history)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", NAMES)
def test_each_epoch_arrives_once_wherever_a_run_stops(name, seed, stores):
    """Each sitting starts at one epoch and hears of the next few, or of none."""
    scores = {"auc": None, "f1.<5": 0.25, "f1.>5": 0.5, "f1.a/../b": 0.75}
    facts = {"train_loss": 3.0, "lr": 0.1, "seconds": 1.0, "valid": scores}
    history = [facts | {"epoch": n, "losses": {"supcon.pairs": n / 2}} for n in range(1, 7)]
    cuts = sorted(random.Random(seed).choices(range(6), k=3))
    for start, stop in [(0, 0), cuts[:2], (cuts[2], 6)]:
        logger = default_catalog().load("logger", name)()
        logger.start(invented_run(history[:start]))
        for record in history[start:stop]:
            logger.epoch(record)
        logger.end({"valid": scores, "test": {}} if stop == 6 else None)
    (run,) = tracked(name)
    assert run.curves["losses/supcon.pairs"] == [(n, n / 2) for n in range(1, 7)]
    valid = [run.final(key) for key in run.curves if key.startswith("valid/")]
    assert sorted(valid) == [0.25, 0.5, 0.75]


def test_a_study_on_two_workers_is_grouped_and_keeps_its_runs(stores):
    options = {"data": saved(arrays()), "seeds": 2, "epochs": 2, "baselines": False, "output": "s"}
    zoo.compare(["lmf", "df"], workers=2, overrides={"train.log": list(NAMES)}, **options)
    folders = sorted(Path("s/runs").iterdir())
    zoo.compare(["lmf", "df"], workers=1, **options)
    assert sorted(Path("s/runs").iterdir()) == folders
    assert all(map(receipt.verified, folders))
    assert not Path("s/damaged").exists()
    for name in NAMES:
        runs = {run.name: run for run in tracked(name)}
        assert len(runs) == 4
        assert len({key.partition("/")[0] for key in runs}) == 2
        for folder in folders:
            seed = json.loads((folder / "provenance.json").read_text())["seed"]
            model = folder.name.partition("-")[0]
            (run,) = (
                r for k, r in runs.items() if k.startswith(model) and k[-6:] == f"/seed{seed}"
            )
            assert run.group == "s"
            assert_tells(run, folder)


def test_a_name_in_a_study_tells_model_seed_and_fold():
    def named(fusion=(), data=(), **train):
        model = {"fusion": {"name": "lmf", **dict(fusion)}}
        config = Config(model=model, data={"cv_folds": 3, **dict(data)}, train=train)
        run = RunInfo(Path("s/runs/x"), config.model_dump(mode="json"), {})
        return run_name(replace(run, study=Path("s"))).split("/")

    model, first = named()
    assert first == "seed0-fold0"
    elsewhere = {"device": "cpu", "log": {"wandb": {"project": "p"}}}
    assert named(data={"cv_fold": 2}, seed=1, **elsewhere) == [model, "seed1-fold2"]
    assert len({model, named(fusion={"rank": 2})[0], named(lr=0.5)[0]}) == 3
    assert named(methods={"supcon": {}})[0].startswith("lmf+supcon-")
    assert named(data={"modalities": ["text"]})[0].startswith("lmf-text-")


@pytest.mark.parametrize("name", NAMES)
def test_a_missing_extra_is_named_before_any_training(name, monkeypatch, cli):
    monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(ZooError, match=rf'pip install "\.\[{name}\]"'):
        train(log=[name])
    assert not Path("run").exists()
    flags = ["--data", saved(arrays()), "--workers", 1, "--seeds", 1, "--log", name]
    said = cli("compare", "lmf", *flags, fails=True)
    assert f'".[{name}]"' in said.out + said.err
    assert not list(Path().rglob("*.safetensors"))


@pytest.mark.parametrize(
    ("name", "variable", "off"),
    [("mlflow", "MLFLOW_DISABLE_TELEMETRY", "true"), ("wandb", "WANDB_ERROR_REPORTING", "false")],
)
def test_telemetry_is_off_before_the_tracker_is_imported(name, variable, off, monkeypatch):
    monkeypatch.delenv(variable)
    logger, seen = default_catalog().load("logger", name), []
    monkeypatch.setattr("zoo.errors.import_module", lambda _: seen.append(os.environ[variable]))
    logger()
    assert seen == [off]


KEY = "0" * 40


@pytest.mark.parametrize(
    ("variables", "files", "mode"),
    [
        ({}, {}, "offline"),
        ({}, {".netrc": f"machine example.invalid login user password {KEY}"}, "offline"),
        ({}, {".netrc": f"machine api.wandb.ai login user password {KEY}"}, None),
        ({"WANDB_API_KEY": KEY}, {}, None),
        ({"WANDB_API_KEY": KEY, "WANDB_MODE": "offline"}, {}, "offline"),
        ({"WANDB_MODE": "online"}, {}, "online"),
        ({}, {".config/wandb/settings": "[default]\nmode = disabled"}, "disabled"),
    ],
)
def test_wandb_is_offline_unless_the_user_has_chosen(variables, files, mode, monkeypatch):
    """`wandb.init` is replaced, so that nothing is sent. A mode of None leaves it to W&B."""
    for name, value in (
        variables | {"HOME": str(Path.cwd()), "USERPROFILE": str(Path.cwd())}
    ).items():
        monkeypatch.setenv(name, value)
    for path, text in files.items():
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_text(text)
    asked = {}
    monkeypatch.setattr("wandb.init", asked.update)
    default_catalog().load("logger", "wandb")().start(invented_run())
    assert asked["mode"] == mode
    assert asked["settings"].x_disable_stats
    assert asked["settings"].x_disable_machine_info


def test_mlflow_takes_an_experiment_and_starts_anew_in_another_store(stores, empty_database):
    with pytest.raises(KeyboardInterrupt):
        train(log=["mlflow"], on_epoch=stop_after(2))
    Path("other").mkdir()
    os.chdir("other")
    shutil.copy(empty_database, ".")
    train(log=[{"name": "mlflow", "experiment": "paper"}], resume=True, output="../run")
    (run,) = tracked("mlflow")
    assert run.group == "paper"
    assert_tells(run, "../run")
