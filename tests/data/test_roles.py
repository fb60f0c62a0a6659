"""`--label`, `--group` and `--ignore`, on a table and on a layout that is none."""

import numpy as np
import pytest

import zoo
from helpers import arrays, numbered, saved, write_table

RNG = np.random.default_rng(0)
EXTRA = {"mood": np.resize(["up", "down", "flat"], 60), "person": np.arange(60) // 6}


def as_table():
    values = RNG.normal(size=(60, 7))
    features = numbered("text", values[:, :2]) | numbered("audio", values[:, 2:4])
    return write_table(
        "t.csv", EXTRA | features | numbered("vision", values[:, 4:6]) | {"label": values[:, 6]}
    )


@pytest.mark.parametrize("make", [as_table, lambda: saved(arrays(split=False) | EXTRA)])
def test_the_flags_choose_the_label_the_groups_and_what_is_left_out(cli, make):
    flags = [
        "--label",
        "Mood",
        "--group",
        "person",
        "--ignore",
        "audio" + "_*" * (make is as_table),
    ]
    facts = cli("data", "info", make(), *flags, "--json").json
    assert (facts["tasks"][0]["targets"], facts["groups"]) == (["mood"], 10)
    assert "audio" not in facts["modalities"]
    cli("train", "df", "--data", make(), *flags, "--epochs", 1, "-o", "run")
    model = zoo.load("run")
    assert (model.target.classes, "audio" in model.inputs) == (("down", "flat", "up"), False)
    assert cli("evaluate", "run", "--data", make(), "--json").json
    assert "mood" in cli("data", "info", make(), "--label", "mod", fails=True).err
