"""A study says only what is so, reuses only what still holds, and replaces only its own files."""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import yaml

import zoo
from helpers import ROOT, arrays, catalog_with, read_csv, saved
from zoo import ZooError
from zoo.errors import ZooWarning, warn
from zoo.studies.statistics import holm
from zoo_plugins.fusions.df import DeepFusion

QUICK = {"workers": 1, "output": "study"}
ONE = QUICK | {"epochs": 1, "seeds": 1, "baselines": False}


@pytest.fixture
def data():
    return arrays(60, widths={"text": 3, "audio": 2})


def run_folders(comparison):
    rows = [row for row in comparison.results["rows"] if row["runs"]]
    return {row["name"]: comparison.folder / row["runs"][0]["folder"] for row in rows}


def configs(comparison):
    folders = run_folders(comparison).items()
    return {name: yaml.safe_load((run / "config.yaml").read_text()) for name, run in folders}


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("form", ["mapping", "yaml"])
def test_baselines_take_the_first_models_encoders_head_training_and_fold(data, form):
    model = {
        "model": {
            "fusion": "lmf",
            "encoders": {"text": {"name": "gru", "hidden": 4}},
            "default_encoders": {"sequence": "lstm"},
            "adapter": {"pool": {"text": "max"}},
            "head": {"name": "regression", "loss": "mse"},
        },
        "data": {"cv_folds": 3, "cv_fold": 2},
        "train": {"epochs": 2, "lr": 0.02, "monitor": "rmse", "seed": 5},
    }
    Path("mine.yaml").write_text(json.dumps(model))
    model = model if form == "mapping" else "mine.yaml"
    first, text, audio = configs(zoo.compare([model], data=data, seeds=1, **QUICK)).values()
    for name, own in (("text", text), ("audio", audio)):
        assert own["model"]["encoders"] == {name: first["model"]["encoders"][name]}
        assert (own["model"]["head"], own["train"]) == (first["model"]["head"], first["train"])
        assert own["data"] == first["data"] | {"modalities": [name]}
    assert [own["model"]["adapter"]["pool"] for own in (text, audio)] == ["max", "auto"]


def test_a_baseline_gets_a_sequence_model_where_the_fusion_held_it(data):
    overrides = {"model.encoders.text": "gru"}
    comparison = zoo.compare(["mfn"], data=data, seeds=1, epochs=1, overrides=overrides, **QUICK)
    found = configs(comparison)
    used = [found[f"{m} alone"]["model"]["encoders"][m]["name"] for m in ("text", "audio")]
    assert used == ["gru", "tcn"]
    assert "audio alone has the encoder tcn" in comparison.results["notes"][0]


def test_the_schedule_of_a_pretrained_encoder_stays_with_its_modality(data, tiny_bert):
    from zoo.model.experiment import prepare
    from zoo.plugins.catalog import default_catalog
    from zoo.studies.baselines import alone

    data = {"text": np.array(["a fine film"] * 60), "audio": data["audio"], "label": data["label"]}
    overrides = {"model.encoders.text": {"name": "hf", "model": tiny_bert, "frozen": False}}
    first = prepare("lmf", data, overrides, default_catalog())
    epochs = [alone(first, "lmf", overrides, m)["train"]["epochs"] for m in ("text", "audio")]
    assert epochs == [6, 200]


def test_the_table_names_each_selection_metric_and_means_over_targets(data):
    data["label"] = np.stack([data["label"], -data["label"]], axis=1)
    vary = {"train.monitor": ["corr", "loss"]}
    results = zoo.compare(["df"], data=data, vary=vary, **ONE).results
    text = Path("study/results.md").read_text(encoding="utf-8")
    assert results["selection"]["metric"] is None
    assert "corr (mean of 2 targets) for df monitor=corr; by loss for df monitor=loss." in text
    assert "| mae (mean of 2 targets) |" in text


def test_only_shown_comparisons_are_corrected_for_and_two_seeds_are_too_few(data):
    results = zoo.compare(["df", "lmf"], data=data, seeds=2, epochs=1, **QUICK).results
    pairs, best = results["pairs"], results["best_on_validation"]
    assert [best in (pair["better"], pair["worse"]) for pair in pairs] == [True] * 4
    assert [pair["p_holm"] for pair in pairs] == holm([pair["p"] for pair in pairs])
    assert "too few seeds or groups to tell it from" in results["verdict"]
    assert "within noise" not in Path("study/results.md").read_text(encoding="utf-8")


def test_one_row_is_compared_with_nothing(data):
    verdict = zoo.compare(["df"], data=data, **ONE).results["verdict"]
    assert verdict == "df is the only row, so nothing is compared."


def test_a_run_is_repeated_when_anything_that_it_wrote_has_changed(data):
    data |= {"label": np.resize(["a", "b"], 60), "id": np.arange(60), "group": np.arange(60)}
    data["label"][4] = "x"  # a test row, of a class that training lacks
    changes = [
        {"id": np.arange(60) + 100},
        {"group": np.arange(60) + 100},
        {"label": np.char.upper(data["label"])},
        {"label": np.char.replace(data["label"], "x", "y")},
    ]
    sources = [data, data, *(data | change for change in changes)]
    executed = [zoo.compare(["df"], data=saved(d), **ONE).executed for d in sources]
    assert executed == [1, 0, 1, 1, 1, 1]
    assert zoo.compare(["df"], data=saved(data, "renamed.npz"), **ONE).executed == 1
    Path("moved").mkdir()
    moved = zoo.compare(["df"], data=saved(data, "moved/renamed.npz"), **ONE)
    assert moved.executed == 0
    assert configs(moved)["df"]["data"]["source"] == str(Path("moved/renamed.npz").resolve())
    assert zoo.compare(["df"], data="moved/renamed.npz", **ONE).executed == 0


def test_a_run_with_a_missing_or_damaged_file_is_set_aside_and_repeated(data):
    first = zoo.compare(["df"], data=data, **ONE)
    for number, path in enumerate(sorted(run_folders(first)["df"].glob("[!.]*"))):
        path.write_bytes(path.read_bytes()[:-9]) if number % 2 else path.unlink()
        again = zoo.compare(["df"], data=data, **ONE)
        assert again.executed == 1
        assert again.results["rows"][0]["test"] == first.results["rows"][0]["test"]
    assert len(list(Path("study").glob("damaged*/*"))) == number + 1 >= 8


def test_an_interrupted_run_that_cannot_be_resumed_starts_again(data):
    run = run_folders(zoo.compare(["df"], data=data, **ONE))["df"]
    for name in ("metrics.json", ".receipt.json"):
        (run / name).unlink()
    (run / "provenance.json").write_text("{")
    assert zoo.compare(["df"], data=data, **ONE).results["best_on_validation"] == "df"


@pytest.mark.parametrize(
    ("marker", "message"),
    [('{"format_version": 99}', "Upgrade"), ('{"title": "mine"}', "not a zoo"), ("[", "damaged")],
)
def test_a_study_folder_of_an_unknown_version_is_refused(data, marker, message):
    Path("study").mkdir()
    Path("study/study.json").write_text(marker)
    with pytest.raises(ZooError, match=message):
        zoo.compare(["df"], data=data, **ONE)
    assert contents("study") == {Path("study/study.json"): marker.encode()}


def test_a_study_replaces_neither_its_inputs_nor_a_users_files(data):
    inside = {"trials": 1, "epochs": 1, **QUICK}
    zoo.tune("df", data=saved(data), **inside)
    Path("study/results.csv").write_text("mine")
    before = contents("study")
    with pytest.raises(ZooError, match=r"results\.csv, which zoo did not write"):
        zoo.compare(["df"], data=data, **ONE)
    with pytest.raises(ZooError, match=r"best\.yaml, its input"):
        zoo.tune("study/best.yaml", **inside)
    assert contents("study") == before
    Path("study/results.csv").rename("study/mine.csv")
    zoo.compare(["study/best.yaml"], data=saved(data, "study/data.npz"), **ONE)
    assert Path("study/best.yaml").read_bytes() == before[Path("study/best.yaml")]
    assert Path("study/mine.csv").read_text() == "mine"
    assert Path("study/data.npz").exists()


def test_a_study_folder_of_format_1_keeps_its_runs_and_results():
    formats = ROOT / "tests/formats"
    shutil.copytree(formats / "synthetic-study-1", "study")
    data, runs = formats / "synthetic-data-1.safetensors", contents("study/runs")
    before = {path.name: path.read_bytes() for path in Path("study").glob("re*.*")}
    comparison = zoo.compare(["concat"], data=data, **ONE)
    assert comparison.results["best_on_validation"] == "concat"
    assert runs.items() <= contents("study/runs").items()
    assert {path.name: text for path, text in contents("study/earlier").items()} == before
    (row,) = json.loads(before["results.json"])["rows"]
    for run, accuracy in zip(row["runs"], row["test"]["accuracy"]["seeds"], strict=True):
        assert zoo.evaluate(Path("study", run["folder"]), data)["accuracy"] == accuracy
    assert read_csv("study/earlier/results.csv")[0]["model"] == "concat"


class Grumbles(DeepFusion):
    def refit(self, batches):
        warn("A grumble.")


def test_a_study_gives_each_warning_once(data):
    catalog = catalog_with(("fusion", "grumbles", Grumbles))
    with pytest.warns(ZooWarning, match="grumble") as caught:
        zoo.compare(["grumbles"], data=data, catalog=catalog, **ONE | {"seeds": 2, "epochs": 2})
    assert [str(warning.message) for warning in caught].count("A grumble.") == 1


def test_the_warnings_of_workers_reach_the_caller_once(data, monkeypatch, capfd):
    Path("sitecustomize.py").write_text(
        "from zoo.errors import warn\nfrom zoo.interfaces import Fusion\n"
        "Fusion.refit = lambda *_: warn('A grumble.')"
    )
    monkeypatch.syspath_prepend(Path.cwd())
    with warnings.catch_warnings(record=True, action="always") as caught:
        zoo.compare(["df"], data=data, device="cpu", **ONE | {"seeds": 2, "workers": 2})
    assert [str(warning.message) for warning in caught].count("A grumble.") == 1
    assert "grumble" not in capfd.readouterr().err
