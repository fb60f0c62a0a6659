from pathlib import Path

import numpy as np
import pytest

import zoo
from helpers import arrays, python, read_csv, saved
from zoo.plugins import KINDS
from zoo.plugins.catalog import default_catalog


@pytest.mark.parametrize(
    "arguments", [["list"], ["--help"], ["list", "models", "--json"], ["train", "--help"]]
)
def test_listing_and_help_import_nothing_heavy(arguments):
    imports = python("-X", "importtime", "-m", "zoo", *arguments).stderr
    modules = {line.split("|")[-1].strip() for line in imports.splitlines()}
    assert "zoo.cli" in modules
    assert not modules & {"torch", "numpy"}


def test_list(cli):
    fusions = {row["name"] for row in cli("list", "fusions", "--json").json["fusions"]}
    assert fusions >= {"hoidp", "efnn", "tfn", "lmf", "mfn", "marn", "df", "concat"}
    assert all(word in cli("list").out for word in ("transformer", "multilabel", "demo", "builtin"))


@pytest.mark.parametrize(
    "name", sorted({n for kind in (*KINDS, "model") for n in default_catalog().names(kind)})
)
def test_everything_can_be_shown_and_every_option_is_described(cli, name):
    facts = cli("show", name, "--json").json
    assert name in cli("show", name).out
    for kind in facts.keys() & set(KINDS):
        assert facts[kind]["description"]
        assert all(option["description"] for option in facts[kind]["options"])


def test_compose_needs_only_a_fusion_and_a_head(cli):
    result = cli("compose", "--fusion", "hoidp", "--head", "regression")
    assert "synthetic set 'demo'" in result.err
    assert f"{zoo.compose('hoidp').summary()['parameters']:,}" in result.out
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("head", "metric"),
    [("regression", "acc7"), ("classification", "accuracy"), ("multilabel", "f1_micro")],
)
def test_compose_train_evaluate_predict(cli, head, metric):
    flags = [
        "--head",
        head,
        "--encoder",
        "audio={name: gru, hidden: 8}",
        "--set",
        "data.samples=120",
    ]
    cli("compose", "lmf", *flags, "-o", "model.yaml")
    trained = cli(
        "train", "model.yaml", "--epochs", 2, "--set", "train.lr=1e-3", "-o", "run", "--json"
    )
    assert cli("evaluate", "run", "--data", "demo", "--json").json == pytest.approx(
        trained.json["test"]
    )
    assert metric in cli("evaluate", "run", "--data", "demo").out
    cli("predict", "run/model.safetensors", "--data", "demo", "-o", "out.csv")
    assert cli("predict", "run", "--data", "demo").out == Path("out.csv").read_text()
    records = cli("predict", "run", "--data", "demo", "--split", "test", "--json").json
    assert [row["id"] for row in records] == [row["id"] for row in read_csv("run/predictions.csv")]


def test_both_binary_scores_are_printed_with_definitions_and_counts(cli):
    out = cli("train", "df", "--epochs", 1).out
    assert all(
        text in out for text in ("acc2_has0", "y ≥ 0 against p ≥ 0", "acc2_non0", "samples_non0")
    )
    assert "by validation mae" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "hoidb"], "Did you mean 'hoidp'"),
        (["train", "missing.yaml"], "does not exist"),
        (["train", "lmf", "--data", "missing.npz"], "no file, folder or set 'missing.npz'"),
        (["train", "lmf", "--set", "train.lr"], "as --set train.lr=1e-3"),
        (["train", "lmf", "--encoder", "lstm"], "as --encoder text=lstm"),
        (["train", "lmf", "--epochs", "0"], "train.epochs"),
        (["train", "lmf", "--device", "cuda:99"], "not available"),
        (["train", "lmf", "-o", "taken.csv/run"], "taken.csv"),
        (["compose", "lmf", "-o", "model.pt"], ".safetensors or .yaml"),
        (["compose", "lmf", "-o", "taken.csv"], "already exists"),
        (["predict", "nowhere", "--data", "demo", "-o", "taken.csv"], "already exists"),
        (["predict", "taken.csv", "--data", "demo"], "not a zoo checkpoint"),
        (["evaluate", ".", "--data", "demo"], "holds no model.safetensors"),
        (["data", "info", "."], "These layouts are accepted"),
        (["data", "info", "demo", "--set", "train.lr=1"], "Only keys under `data`"),
        (["show", "ltsm"], "Did you mean 'lstm'"),
        (["list", "fusionz"], "Did you mean 'fusions'"),
        (["plugin", "new", "my plugin"], "cannot name a package"),
        (["plugin", "new", "lmf"], "already installed"),
        (["plugin", "check", "absent"], "Is its package installed"),
    ],
)
def test_a_mistake_gets_one_message_and_loses_nothing(cli, arguments, message):
    Path("taken.csv").write_bytes(b"\0mine")
    result = cli(*arguments, "--json", fails=True)
    assert message in result.err
    assert (result.out, result.err.count("Error:")) == ("", 1)
    assert [(path.name, path.read_bytes()) for path in Path().iterdir()] == [
        ("taken.csv", b"\0mine")
    ]


def test_users_text_is_neither_markup_nor_an_escape(cli):
    data = arrays(widths={"[/bold]": 2, "\x1b[2J:smile:": 2})
    data["label"] = np.resize(["[red]", "b"], 60)
    for result in (cli("data", "info", saved(data)), cli("compose", "df", "--data", "data.npz")):
        assert "[/bold]" in result.out
        assert "\\x1b[2J:smile:" in result.out
    assert "[/bold]" in cli("train", "[/bold]", fails=True).err


def test_shell_completion(cli, monkeypatch):
    monkeypatch.setenv("_ZOO_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", "zoo train --fusion ho")
    monkeypatch.setenv("COMP_CWORD", "3")
    assert cli().out.split() == ["hoidp"]
