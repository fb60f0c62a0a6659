"""The rows `linear` and `forest`, and what the verdict says of them."""

import numpy as np
import pytest
import yaml

import zoo
from helpers import arrays, read_csv
from zoo.studies.verdict import simple_verdict

pytestmark = pytest.mark.simple_baselines
QUICK = {"workers": 1, "device": "cpu"}


def by_name(comparison):
    return {row["name"]: row for row in comparison.results["rows"]}


def test_they_get_the_first_models_rows_and_target_and_are_named_when_they_win(
    recwarn, monkeypatch
):
    monkeypatch.setattr("zoo_plugins.fusions.classical.forest.MAX_BYTES", 1)  # only ten trees
    data = arrays(100, split=False)
    data["label"] = (data["label"] > 0).astype(int)
    overrides = {"data.modalities": ["audio"], "data.split_seed": 3, "train.lr": 1e-9}
    overrides |= {"model.head": {"name": "regression", "loss": "mse"}, "train.monitor": "rmse"}
    comparison = zoo.compare(["concat"], data=data, seeds=2, epochs=2, overrides=overrides, **QUICK)
    rows, results = by_name(comparison), comparison.results
    assert [(name, row["role"]) for name, row in rows.items()][1:3] == [
        ("linear", "baseline"),
        ("forest", "baseline"),
    ]
    folders = [comparison.folder / rows[n]["runs"][0]["folder"] for n in list(rows)[:3]]
    configs = [yaml.safe_load((folder / "config.yaml").read_text()) for folder in folders]
    for folder, config in zip(folders, configs, strict=True):
        assert read_csv(folder / "split.csv") == read_csv(folders[0] / "split.csv")
        assert config["data"] == configs[0]["data"]
        assert (config["model"]["head"]["name"], config["train"]["monitor"]) == (
            "regression",
            "rmse",
        )
    assert "The simple baseline" in results["verdict"]
    assert not [warning for warning in recwarn if "one go" in str(warning.message)]

    assert comparison.executed == 2 + 1 + 2
    linear, forest = (rows[name]["test"]["mae"] for name in ("linear", "forest"))
    assert (linear["sd"], len(linear["seeds"]), len(rows["linear"]["runs"])) == (None, 1, 1)
    assert forest["sd"] > 0
    assert rows["linear"]["interval"]
    assert results["notes"] == ["linear has no randomness, so it is fitted only once."]


def test_a_named_one_is_not_doubled_nor_tuned_and_has_its_own_single_modalities(monkeypatch):
    monkeypatch.setattr("zoo.studies.baselines.simple_names", lambda catalog: ["linear"])
    monkeypatch.setattr("zoo_plugins.fusions.classical.linear.PENALTIES", [1.0])
    data = arrays(40, widths={"audio": 2}) | {"text": np.resize(["so good", "so dull"], 40)}
    comparison = zoo.compare(["Linear"], data=data, seeds=3, trials=2, folds=2, **QUICK)
    rows = by_name(comparison)
    assert set(list(rows)[1:]) == {"audio alone", "text alone", "constant"}
    assert comparison.executed == 3 * 2
    assert all("/linear-" in run["folder"] for row in rows.values() for run in row["runs"])
    assert "simple baseline" not in comparison.results["verdict"]
    with pytest.raises(zoo.ZooError, match="no settings left to search"):
        zoo.tune("linear", data=data, **QUICK)


def test_the_switch_for_baselines_leaves_them_out():
    comparison = zoo.compare(["df"], data=arrays(), seeds=1, epochs=1, baselines=False, **QUICK)
    assert list(by_name(comparison)) == ["df"]


BEST, FEW = "best on valid", "too few seeds or groups to tell"


@pytest.mark.parametrize(
    ("net", "trees", "lead", "said"),
    [
        (BEST, "worse", -1, None),
        (BEST, FEW, -1, None),
        (BEST, "not tested", 1, None),
        ("better", BEST, -1, None),
        (BEST, "within noise", -1, "trees is as good as net"),
        (BEST, FEW, 0, "trees scores at least as well as net"),
        (BEST, "better", 1, "trees beats net"),
        ("worse", BEST, 1, "trees beats every model"),
        ("within noise", BEST, -1, "trees will do"),
    ],
)
def test_the_verdict_says_when_one_is_as_good(net, trees, lead, said):
    scores = {"net": 0, "trees": lead}
    sentence = simple_verdict({"net": net, "trees": trees}, scores, ["trees"], ["net"])
    assert said in sentence if said else sentence is None
