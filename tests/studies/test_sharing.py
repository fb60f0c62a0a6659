"""A study's frozen weights, which its runs share."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import zoo
from helpers import arrays
from zoo import ZooError
from zoo.studies.sharing import share_frozen


@pytest.fixture
def data():
    data = arrays(widths={"audio": 3})
    return data | {"text": np.where(data["label"] > 0, "a fine film", "very dull").astype(object)}


@pytest.fixture
def study(data, tiny_bert, monkeypatch):
    monkeypatch.setattr("zoo.model.frozen_apart.FEWEST_BYTES", 1)

    def compare(**options):
        encoder = {"model.encoders.text": {"model": str(tiny_bert), **options}}
        settings = {"seeds": 2, "epochs": 1, "workers": 1, "baselines": False, "output": "study"}
        zoo.compare(["concat", "lmf"], data=data, overrides=encoder, **settings)
        return sorted(Path("study/runs").iterdir())

    return compare


def files_on_disk(runs):
    return len({(run / "frozen.safetensors").stat().st_ino for run in runs})


@pytest.mark.parametrize("options", [{"frozen": True}, {}, {"lora": 2}])
def test_they_are_stored_once_and_a_copied_run_is_whole(study, data, options, cli):
    runs = study(**options)
    assert files_on_disk(runs) == 1 < len(runs)
    assert not (runs[0] / "model.safetensors").exists()
    shutil.copytree(runs[0], "copy")
    shutil.rmtree("study")
    expected = pytest.approx(json.loads(Path("copy/metrics.json").read_text())["test"], abs=1e-5)
    assert zoo.evaluate("copy", data) == expected

    cli("export", "copy", "-o", "whole.safetensors")
    Path("copy/frozen.safetensors").unlink()
    assert zoo.evaluate("whole.safetensors", data) == expected
    with pytest.raises(ZooError, match="beside it"):
        zoo.load("copy")


def test_damage_to_them_is_noticed_and_repeating_the_study_mends_it(study, data):
    runs = study(frozen=True)
    expected = zoo.evaluate(runs[1], data)
    with (runs[0] / "frozen.safetensors").open("r+b") as file:
        file.seek(-4, 2)
        file.write(b"\x01\x02\x03\x04")
    with pytest.raises(ZooError, match="damaged"):
        zoo.load(runs[1])
    assert files_on_disk(study(frozen=True)) == 1
    assert zoo.evaluate(runs[1], data) == expected


def test_such_a_run_can_be_trained_further_and_replaced(study, data):
    first, second, *_ = study(frozen=True)
    further = zoo.train(zoo.load(first), data=data, epochs=1)
    assert further.model.config.train.init == str(first.absolute() / "trained.safetensors")
    zoo.train("concat", data=arrays(), epochs=1, output=first, force=True)
    assert [path.name for path in first.glob("*.safetensors")] == ["model.safetensors"]
    assert zoo.evaluate(second, data)["mae"] > 0


def test_without_hard_links_each_run_keeps_its_own(study, data, monkeypatch):
    def refuse(*_):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(Path, "hardlink_to", refuse)
        runs = study(frozen=True)
    assert files_on_disk(runs) == len(runs)
    for run in runs * 2:
        share_frozen(run)
    assert files_on_disk(runs) == 1
    assert zoo.evaluate(runs[0], data)["mae"] > 0
