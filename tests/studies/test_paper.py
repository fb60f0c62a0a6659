"""The tables and figures for a paper, and the score that a comparison ranks by."""

import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics as sk

import layouts
import zoo
from helpers import ROOT, arrays, catalog_with, read_csv, saved, write_table
from zoo import ZooError
from zoo.errors import ZooWarning
from zoo.metrics import Column, Convention, errors
from zoo.studies.paper import folder
from zoo_plugins.fusions.df import DeepFusion
from zoo_plugins.heads.regression import Regression

IN_ONE_EPOCH = {"train.lr": 0.03, "model.default_encoders.sequence": "cnn", "train.methods": []}
QUICK = {"workers": 1, "epochs": 1, "baselines": False, "overrides": IN_ONE_EPOCH}
CLASSES = np.array(["$a_b$", "<i>sad</i>", "=1+1"])
TEXTS = [r"\input{x} 100% <script>", "@SUM(1) 中文", "plain words " * 30]


def numbers(count=100):
    data = arrays(count, widths={"text": 2, "audio": 2}, steps=3)
    data["label"] = data["label"] + np.random.default_rng(1).normal(size=count) / 2
    return data | {"transcript": np.resize(TEXTS, count)}


def classes(count=100):
    data = numbers(count)
    return data | {"label": CLASSES[np.digitize(data["label"], [-0.5, 0.5])]}


def study_of(comparison):
    """With each row's predictions by seed, as its runs wrote them."""
    results, paper = comparison.results, comparison.folder / "paper"
    runs = {
        row["name"]: [comparison.folder / r["folder"] for r in row["runs"]]
        for row in results["rows"]
    }
    return SimpleNamespace(
        results=results,
        rows={row["name"]: row for row in results["rows"]},
        runs=runs,
        predictions={n: [read_csv(r / "predictions.csv") for r in own] for n, own in runs.items()},
        paper=paper,
        page=(comparison.folder / "report.html").read_text(encoding="utf-8"),
        table=lambda name: read_csv(paper / f"{name}.csv"),
    )


def column(records, key):
    return [record[key].removeprefix("'") for record in records]


@pytest.fixture(autouse=True)
def without_the_usual_figures(monkeypatch):
    """They take most of a tiny study's time, and `of_classes` has them."""
    monkeypatch.setattr("zoo.studies.report._figures", lambda *_: [])


@pytest.fixture(scope="module")
def of_classes(tmp_path_factory):
    output, asked = tmp_path_factory.mktemp("classes"), {"metric": "F1", "robustness": True}
    return study_of(
        zoo.compare(["concat", "df"], data=classes(), seeds=2, output=output, **asked, **QUICK)
    )


def test_the_table_has_the_benchmarks_columns_with_the_best_in_bold_and_marks():
    data, settings = (
        numbers(300) | {"metrics": "sentiment"},
        QUICK | {"baselines": True, "epochs": 3},
    )
    data = {key: value for key, value in data.items() if "audio" not in key}
    study = study_of(zoo.compare(["concat"], data=data, seeds=3, output="study", **settings))
    model, constant = study.table("scores")
    assert [key for key in model if not key.endswith((" sd", " mark"))] == [
        *("Model", "Acc-7", "Acc-2 (has-0)", "Acc-2 (non-0)", "F1 (has-0)", "F1 (non-0)"),
        *("MAE ↓", "Corr"),
    ]
    scores, latex = study.rows["concat"]["test"], Path("study/results.tex").read_text()
    assert model["Acc-2 (non-0)"] == f"{100 * scores['acc2_non0']['mean']:.1f}"
    assert (model["MAE ↓ mark"], constant["MAE ↓ mark"], constant["Corr"]) == ("", "†", "")
    mae = f"{scores['mae']['mean']:.3f}"
    assert rf"\textbf{{{mae}}}$_{{\pm {scores['mae']['sd']:.3f}}}$" in latex
    assert constant["MAE ↓"] + r"$^{\dagger}$" in latex
    assert r"\multicolumn{2}{c}{Acc-2}" in latex
    assert f"<b>{mae}</b>" in study.page

    seeds = np.array([column(own, "prediction") for own in study.predictions["concat"]], float)
    truth = np.array(column(study.predictions["concat"][0], "label"), float)
    worst, first = np.abs(seeds - truth).mean(axis=0).argmax(), study.table("errors-concat")[0]
    assert first["Id"] == study.predictions["concat"][0][worst]["id"]
    assert first["Text"].removeprefix("'") == TEXTS[int(first["Id"]) % 3]
    assert np.array(column(study.table("predicted-concat"), "prediction"), float) == pytest.approx(
        seeds[0]
    )

    asked = {"metric": "ccc", "columns": "MAE, acc2,parameters"}
    again = zoo.compare(["concat"], data=data, seeds=3, output="study", **asked, **settings)
    assert again.executed == 0
    model, constant = study.table("scores")
    assert [key for key in model if not key.endswith(" sd")] == [
        *("Model", "MAE ↓", "Acc-2 (has-0)", "Acc-2 (non-0)", "Parameters")
    ]
    assert constant["Model"] == "constant†"
    low, high = again.results["rows"][0]["interval"]
    assert 0 < low < scores["ccc"]["mean"] < high < 1


def test_the_manuals_command_gives_the_table_of_ten_models(cli):
    (command,) = re.findall("zoo (.* EFNN .*)", (ROOT / "docs/papers.md").read_text("utf-8"))
    Path(layouts.mmsa(layouts.make_samples((4, 2, 2)))).rename("mosi.pkl")
    cli(*shlex.split(command), "--seeds", 1, "--epochs", 1, "--workers", 1, "-o", "study")
    table = read_csv("study/paper/scores.csv")
    assert column(table, "Model") == command.split()[1:11]
    assert all(row["Acc-7"] and row["F1 (has-0)"] and row["MAE ↓"] for row in table)


def test_the_chosen_metric_is_tested_and_ranked_by(of_classes):
    results, rows = of_classes.results, of_classes.rows
    assert results["metric"] == "f1"
    assert results["best_on_validation"] == max(rows, key=lambda n: rows[n]["valid"]["f1"]["mean"])
    first, second = (row["test"]["f1"]["mean"] for row in rows.values())
    assert results["pairs"][0]["difference"] == pytest.approx(abs(first - second))


def test_the_classes_tables_equal_scikit_learns(of_classes):
    best = of_classes.results["best_on_validation"]
    seeds, names = of_classes.predictions[best], sorted(CLASSES)
    truth, guesses = column(seeds[0], "label"), [column(own, "prediction") for own in seeds]
    chances = [np.array([column(own, f"probability_{n}") for n in names], float).T for own in seeds]
    counts = [list(map(int, [*r.values()][1:])) for r in of_classes.table(f"confusion-{best}")]
    assert counts == sum(sk.confusion_matrix(truth, own) for own in guesses).tolist()

    def shown(table):
        (row,) = (row for row in of_classes.table(table) if row["Model"] == best)
        return [float(value) for key, value in row.items() if key != "Model" and key[-3:] != " sd"]

    f1 = np.mean([sk.f1_score(truth, own, average=None) for own in guesses], axis=0)
    auc = [sk.roc_auc_score(truth, own, multi_class="ovr", average=None) for own in chances]
    brier = [np.square(own - np.equal.outer(truth, names)).sum(axis=1).mean() for own in chances]
    assert shown("f1-by-class") == pytest.approx(100 * f1, abs=0.051)
    assert shown("auc-by-class") == pytest.approx(100 * np.mean(auc, axis=0), abs=0.051)
    assert shown("calibration")[1] == pytest.approx(np.mean(brier), abs=6e-4)
    wrong = {r["id"] for own in seeds for r in own if r["label"] != r["prediction"]}
    assert set(column(of_classes.table(f"errors-{best}"), "Id")) == wrong


def test_robustness_starts_at_each_models_test_score_and_keeps_the_seeds(of_classes):
    records = of_classes.table("robustness-missing-modalities")
    for name, row in of_classes.rows.items():
        clean, *_, gone = (
            r for r in records if (r["model"], r["modality"]) == (name, "all at once")
        )
        assert float(clean["f1"]) == pytest.approx(row["test"]["f1"]["mean"])
        assert float(clean["f1_sd"]) == pytest.approx(row["test"]["f1"]["sd"])
        assert (float(gone["f1"]) < float(clean["f1"]), gone["seeds"]) == (True, "2")
        assert f" {name}</text>" in (of_classes.paper / "robustness-noise.svg").read_text("utf-8")


def test_users_text_stays_text_in_every_form(of_classes):
    assert not re.search("<i>|<script>", of_classes.page)
    assert "&lt;i&gt;sad" in of_classes.page
    for path in of_classes.paper.glob("*.csv"):
        assert not re.search(r'(^|,)"?[=@]', path.read_text(encoding="utf-8"), re.MULTILINE)
    (figure,) = of_classes.paper.glob("confusion-*.svg")
    assert ">$a_b$</text>" in figure.read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_every_table_compiles_with_booktabs_alone(of_classes):
    tables = "\n".join(path.read_text(encoding="utf-8") for path in of_classes.paper.glob("*.tex"))
    start, end = r"\documentclass{article}\usepackage{booktabs}\begin{document}", r"\end{document}"
    Path("paper.tex").write_text(start + tables + end, encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "paper.tex"], check=True, capture_output=True)
    assert tables.count(r"\toprule") >= 10


def test_several_data_sets_share_their_runs_and_give_mean_ranks(cli):
    Path("other").mkdir()
    sources = [saved(numbers(60)), saved(classes(60), "other/data.npz")]
    command = [
        "compare",
        "concat",
        "df",
        "--seeds",
        1,
        "--epochs",
        1,
        "--workers",
        1,
        "-o",
        "study",
    ]
    command += ["--no-baselines", "--json", "--data", sources[0]]
    cli(*command)
    results = cli(*command, "--data", sources[1]).json
    assert (results["executed"], results["data"][1]) == (2, "other/data.npz")
    by_error, by_accuracy = (
        np.array([row["test"][study["metric"]]["mean"] for row in study["rows"]])
        for study in results["studies"].values()
    )
    expected = (
        1.5 + (np.sign(by_error - by_error[::-1]) - np.sign(by_accuracy - by_accuracy[::-1])) / 4
    )
    assert [row["mean_rank"] for row in results["rows"]] == expected.tolist()
    assert column(read_csv("study/paper/scores.csv"), "Mean rank ↓") == [
        f"{r:.2f}" for r in expected
    ]
    assert "no row to be behind" in results["verdict"]
    for name, report in results["reports"].items():
        assert json.loads(Path("study", report, "results.json").read_text())["data"] == name


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"metric": "acc_2"}, "could be acc2_has0, acc2_non0"),
        ({"metric": "auc"}, "Unknown score for --metric"),
        ({"metric": "loss"}, "differs from head to head"),
        ({"columns": ["mae", "cor"]}, "Did you mean 'corr'"),
        ({"data": []}, "at least one data set"),
        ({"data": ["demo", "demo"]}, "given twice"),
        ({"data": ["demo", classes()], "metric": "mae"}, "On data 2: Unknown score"),
    ],
)
def test_a_mistaken_score_or_data_set_is_reported_before_any_training(asked, message):
    with pytest.raises(ZooError, match=message):
        zoo.compare(["df"], **{"data": "demo"} | asked)
    assert not list(Path().iterdir())


class Worst(Convention):
    ranks_by, table, minimised = "worst", ("worst", "corr"), ("worst",)
    columns = {"worst": Column("Max. error")}  # noqa: RUF012

    def score(self, y, p):
        return errors(y, p) | {"worst": float(np.abs(y - p).max())}


class Biased(Regression):
    minimised = (*Regression.minimised, "bias")

    def metrics(self, predictions, labels):
        return super().metrics(predictions, labels) | {
            "bias": float(abs(np.mean(predictions - labels)))
        }


def test_a_plugins_score_can_be_ranked_by_and_an_undefined_one_stands_aside():
    catalog = catalog_with(("convention", "worst", Worst), ("head", "biased", Biased))
    data = {key: value for key, value in numbers().items() if "audio" not in key}
    settings = {"data": data | {"metrics": "worst"}, "head": "biased", "catalog": catalog}
    settings |= QUICK | {"seeds": 2, "baselines": True, "output": "study"}
    own, of_head = (zoo.compare(["concat"], metric=m, **settings).results for m in (None, "bias"))
    assert [(r["metric"], r["tested"]["sign"]) for r in (own, of_head)] == [
        ("worst", -1),
        ("bias", -1),
    ]
    assert own["columns"][0]["heading"] == "Max. error"
    assert own["pairs"][0]["better"] == "concat"
    assert of_head["rows"][0]["interval"]
    assert of_head["verdict"].endswith("bias is undefined for constant.")


def test_paper_adds_pdf_files_and_embeddings_for_each_of_several_tasks():
    data = numbers(60)
    frame = {"x_0": data["text"][:, 0, 0], "x_1": data["text"][:, 0, 1], "valence": data["label"]}
    frame["mood"] = np.where(np.arange(60) % 7, classes(60)["label"], "")
    source = {"source": write_table("table.csv", frame), "columns": {"label": ["mood", "valence"]}}
    study = study_of(zoo.compare(["concat"], data=source, seeds=1, folds=2, paper=True, **QUICK))
    for name in ("confusion-concat-mood", "predicted-concat-valence", "roc-mood", "embeddings"):
        assert (study.paper / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert f"[paper/{name}]" in study.page
    counts = [[*record.values()][1:] for record in study.table("confusion-concat-mood")]
    assert np.array(counts, int).sum() == (frame["mood"] != "").sum()
    assert list(study.table("scores")[0])[-2:] == ["valence (MAE ↓)", "valence (RMSE ↓)"]


class Brittle(DeepFusion):
    def forward(self, streams):
        return super().forward(streams) / streams["text"].present()


def test_a_model_that_breaks_on_spoilt_inputs_costs_only_its_curves():
    catalog = catalog_with(("fusion", "brittle", Brittle))
    with pytest.warns(ZooWarning, match="lacks the robustness of brittle"):
        found = zoo.compare(
            ["brittle"], data=numbers(30), seeds=1, robustness=True, catalog=catalog, **QUICK
        )
    assert study_of(found).table("scores")[0]["MAE ↓"]


def test_an_authors_edits_and_files_are_never_lost():
    def held():
        files = (path for path in Path("paper").rglob("[!.]*") if path.is_file())
        return {path.relative_to("paper").as_posix(): path.read_text() for path in files}

    folder.publish(Path(), dict.fromkeys(["table", "old", "kept", "same"], b"1"), [])
    for name in ("table", "kept", "mine", "new"):
        Path("paper", name).write_text("by hand")
    with pytest.raises(ZooError, match="input"):
        folder.publish(Path(), {"new": b"2"}, [Path("paper/new")])
    with pytest.warns(ZooWarning, match="moved to"):
        folder.publish(Path(), {"table": b"2", "new": b"2", "same": b"1"}, [])
    by_hand = dict.fromkeys(["kept", "mine", "edited/table", "edited/new"], "by hand")
    assert held() == by_hand | {"table": "2", "new": "2", "same": "1"}
