"""Comparing and tuning, in this process. Workers and clusters are in test_scale.py."""

import importlib
import json
import sys
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pytest

import zoo
from helpers import arrays, by_gradient, catalog_with, read_csv, saved
from zoo import ZooError
from zoo_plugins.fusions.df import DeepFusion

QUICK = {"epochs": 2, "workers": 1, "output": "study"}


@pytest.fixture
def data():
    return arrays(100, widths={"text": 3, "audio": 2}) | {"group": np.arange(100) % 50}


def rows_of(comparison):
    return {row["name"]: row for row in comparison.results["rows"]}


def test_one_command_gives_constant_unimodal_and_fused_rows_in_every_format(cli, data):
    arguments = [
        "compare",
        "lmf",
        "df",
        "--data",
        saved(data),
        "--seeds",
        3,
        "--epochs",
        4,
        "--workers",
        1,
    ]
    results = cli(*arguments, "--json").json
    rows, folder = {row["name"]: row for row in results["rows"]}, Path(results["folder"])
    assert list(rows) == ["lmf", "df", "text alone", "audio alone", "constant"]
    assert (results["executed"], results["selection"]) == (12, {"split": "valid", "metric": "mae"})
    scores = [
        json.loads((folder / run["folder"] / "metrics.json").read_text())["test"]["mae"]
        for run in rows["lmf"]["runs"]
    ]
    assert len(set(scores)) == 3
    assert rows["lmf"]["test"]["mae"] == {
        "mean": np.mean(scores),
        "sd": np.std(scores, ddof=1),
        "seeds": scores,
    }
    assert np.mean(rows["lmf"]["interval"]) == pytest.approx(np.mean(scores))
    labels, split = data["label"], data["split"]
    constant = np.abs(labels[split == "test"] - np.median(labels[split == "train"])).mean()
    assert rows["constant"]["test"]["mae"]["mean"] == pytest.approx(constant)
    assert float(read_csv(folder / "results.csv")[0]["mae"]) == np.mean(scores)
    for name in ("results.md", "results.tex", "report.html"):
        assert f"{np.mean(scores):.3f}" in (folder / name).read_text(encoding="utf-8")
    assert "cannot be compared with the scores above" in (folder / "report.html").read_text(
        encoding="utf-8"
    )
    assert results["verdict"] in cli(*arguments).out
    assert not (folder / "earlier").exists()


def test_a_config_against_itself_has_no_winner_and_a_real_gap_is_found():
    vary, overrides = {"train.seed": [0, 100]}, {"data.modalities": ["text"]}
    data = arrays(400, widths={"text": 3})
    results = zoo.compare(
        ["concat"], data=data, seeds=4, vary=vary, overrides=overrides, **QUICK | {"epochs": 5}
    ).results
    assert results["winner"] is None
    assert {pair["worse"] for pair in results["pairs"] if pair["significant"]} == {"constant"}
    assert "cannot be told from concat seed=" in results["verdict"]


def test_only_missing_runs_execute_and_earlier_results_are_kept(data):
    first = zoo.compare(["df"], data=data, seeds=2, baselines=False, **QUICK)
    (first.folder / rows_of(first)["df"]["runs"][0]["folder"] / "metrics.json").unlink()
    second = zoo.compare(["df", "lmf"], data=data, seeds=2, baselines=False, **QUICK)
    assert (first.executed, second.executed) == (2, 3)
    assert rows_of(second)["df"]["test"] == rows_of(first)["df"]["test"]
    assert json.loads(Path("study/earlier/results.json").read_text()) == first.results
    changed = data | {"text": data["text"] * 2}
    assert zoo.compare(["df"], data=changed, seeds=2, baselines=False, **QUICK).executed == 2


def test_an_edited_plugin_never_reuses_old_results(data, monkeypatch):
    from zoo.studies import identity

    Path("edited").mkdir()
    Path("edited/__init__.py").write_text(
        "from zoo_plugins.fusions.df import DeepFusion\n"
        "from . import helper\nclass Mine(DeepFusion): ..."
    )
    monkeypatch.syspath_prepend(".")
    executed = []
    for helper in ("SCALE = 1", "SCALE = 1", "SCALE = 2"):
        Path("edited/helper.py").write_text(helper)
        identity._source_hash.cache_clear()
        catalog = catalog_with(("fusion", "mine", importlib.import_module("edited").Mine))
        executed.append(
            zoo.compare(
                ["mine", "df"], data=data, seeds=1, baselines=False, catalog=catalog, **QUICK
            ).executed
        )
    del sys.modules["edited"], sys.modules["edited.helper"]
    assert executed == [2, 0, 1]


class Crashes(DeepFusion):
    def forward(self, streams):
        raise ValueError("<b>no good</b>")


def test_a_failed_run_is_shown_and_stops_nothing(data):
    catalog = catalog_with(("fusion", "crashes", Crashes))
    comparison = zoo.compare(
        ["crashes", "df"], data=data, seeds=2, baselines=False, catalog=catalog, **QUICK
    )
    assert {run["status"] for run in rows_of(comparison)["crashes"]["runs"]} == {"failed"}
    assert comparison.results["verdict"] == "No winner: df is best on validation. crashes failed."
    page = Path("study/report.html").read_text(encoding="utf-8")
    assert "crashes: 2 of 2 runs failed" in page
    assert "<b>no good" not in page


@pytest.mark.parametrize("labels", [["a", "b", "c"], [[0, 1], [1, 1], [1, 0]]])
def test_folds_keep_speakers_apart_and_test_every_row_once(data, labels):
    data["label"] = np.resize(labels, (100, *np.shape(labels)[1:]))
    comparison = zoo.compare(["df"], data=data, seeds=2, folds=3, **QUICK)
    row, tested = rows_of(comparison)["df"], []
    for run in row["runs"][:3]:
        split = np.array(
            [r["split"] for r in read_csv(comparison.folder / run["folder"] / "split.csv")]
        )
        assert all(len(set(split[data["group"] == group])) == 1 for group in range(50))
        assert (
            zoo.evaluate(comparison.folder / run["folder"], data)["samples"]
            == (split == "test").sum()
        )
        tested += np.flatnonzero(split == "test").tolist()
    assert sorted(tested) == list(range(100))
    low, high = row["interval"]
    assert 0 < low < row["test"][comparison.results["metric"]]["mean"] < high < 1


def test_any_key_is_an_axis(cli, data):
    vary = ["--vary", "model.fusion.rank=1,2", "--vary", "train.lr=1e-3"]
    flags = ["--seeds", 1, "--epochs", 1, "--workers", 1, "--no-baselines", "--json"]
    rows = cli("compare", "lmf", "--data", saved(data), *vary, *flags).json["rows"]
    assert [row["name"] for row in rows] == ["lmf rank=1 lr=0.001", "lmf rank=2 lr=0.001"]
    assert rows[0]["parameters"] < rows[1]["parameters"]


def test_comparing_runs_on_different_data_warns(data):
    configs = [
        {
            "model": {"fusion": "df"},
            "data": saved(data | {"audio": data["audio"][:, :, :n]}, f"{n}.npz"),
        }
        for n in (1, 2)
    ]
    notes = zoo.compare(configs, seeds=1, baselines=False, **QUICK).results["notes"]
    assert "different data (1.npz, 2.npz)" in notes[0]


def test_changing_test_labels_changes_no_choice(data):
    def choices(labels):
        comparison = zoo.compare(
            ["df", "lmf"],
            data=data | {"label": labels},
            seeds=1,
            trials=3,
            baselines=False,
            **QUICK,
        )
        return (
            comparison.executed,
            comparison.results["best_on_validation"],
            [(r["tuned"], r["valid"]) for r in comparison.results["rows"]],
        )

    before, after = (
        choices(data["label"]),
        choices(np.where(data["split"] == "test", 9.5, data["label"])),
    )
    assert before[1:] == after[1:]
    assert (before[0], after[0]) == (8, 2)  # the trials do not even depend on those labels


@pytest.mark.parametrize("sampler", ["tpe", "random", "grid"])
def test_best_yaml_reproduces_its_trial_and_no_trial_sees_the_test_split(cli, data, sampler):
    Path("space.yaml").write_text(
        "train.lr: {low: 1e-3, high: 1e-1, log: true}\n"
        "model.encoders.text: [gru, {name: mlp, hidden: 4}]"
    )
    flags = [
        "--trials",
        3,
        "--epochs",
        2,
        "--workers",
        1,
        "--space",
        "space.yaml",
        "--sampler",
        sampler,
        "-o",
        "study",
    ]
    results = cli("tune", "df", "--data", saved(data), *flags, "--json").json
    assert results["best"]["valid"] == min(trial["valid"] for trial in results["trials"])
    assert len({str(trial["values"]) for trial in results["trials"]}) == 3
    assert zoo.train("study/best.yaml").metrics["valid"]["mae"] == results["best"]["valid"]
    assert [
        json.loads(p.read_text())["test"] for p in Path("study/runs").glob("*/metrics.json")
    ] == [{}] * 3


def test_poor_trials_are_pruned_and_a_second_command_replays_the_search(data):
    arguments = {
        "data": data,
        "trials": 14,
        "sampler": "random",
        "space": {"train.lr": {"low": 1e-6, "high": 1e-2, "log": True}},
    }
    first = zoo.tune("concat", **arguments, **QUICK | {"epochs": 7})
    pruned = [trial for trial in first.results["trials"] if trial["status"] == "pruned"]
    assert pruned
    assert all(trial["number"] >= 8 and trial["epochs"] >= 5 for trial in pruned)
    stamps = {path: path.stat().st_mtime_ns for path in Path("study/runs").rglob("*")}
    assert zoo.tune("concat", **arguments, **QUICK | {"epochs": 7}).results == first.results
    assert stamps == {path: path.stat().st_mtime_ns for path in Path("study/runs").rglob("*")}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: zoo.compare(["df", "lfm"], data=d), "Did you mean 'lmf'"),
        (lambda d: zoo.compare(["df"], data=d, folds=1), "at least 2 folds"),
        (lambda d: zoo.compare(["df"], data=d, folds=60), "too few for 60 folds"),
        (lambda d: zoo.compare(["df"], data=d, seeds=10**9), "limit for one study"),
        (lambda d: zoo.compare(["df"], data=d, vary={"model.fusion.rank": [1]}), "Unknown key"),
        (
            lambda d: zoo.compare(["df"], data=d | {"split": np.resize(["train", "valid"], 100)}),
            "--folds",
        ),
        (lambda d: zoo.compare(["df"], data=d, output=".."), "other than a study"),
        (lambda d: zoo.tune("df", data=d, space={"train.rl": [1]}), "Unknown key"),
        (lambda d: zoo.tune("df", data=d, space={"data.split_seed": [1, 2]}), "what is measured"),
        (
            lambda d: zoo.tune("df", data=d, space={"train.lr": {"low": 1, "high": 0}}),
            "low below high",
        ),
    ],
)
def test_a_mistake_is_reported_before_any_training(data, call, message):
    with pytest.raises(ZooError, match=message):
        call(data)
    assert not list(Path().iterdir())


def test_every_value_in_every_registry_entrys_search_space_builds_a_model(data):
    from zoo.model.composition import build
    from zoo.studies.search import Range, Search
    from zoo.studies.study import Study

    study = Study(data, 1, None, None, None)
    for name in by_gradient("model"):
        for key, values in Search(study, name, name, {}, 3).space.items():
            for value in (values.low, values.high) if isinstance(values, Range) else values:
                config = build(study.prepare(name, {key: value})).config.model_dump()
                assert reduce(getitem, key.split("."), config) == value
