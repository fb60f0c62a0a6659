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
        "audio",
    ]
    facts = cli("data", "info", make(), *flags, "--json").json
    assert (facts["tasks"][0]["targets"], facts["groups"]) == (["mood"], 10)
    assert "audio" not in facts["modalities"]
    cli("train", "df", "--data", make(), *flags, "--epochs", 1, "-o", "run")
    model = zoo.load("run")
    assert (model.target.classes, "audio" in model.inputs) == (("down", "flat", "up"), False)
    assert cli("evaluate", "run", "--data", make(), "--json").json
    assert "mood" in cli("data", "info", make(), "--label", "mod", fails=True).err


def test_a_typed_column_may_be_named_as_the_target_or_as_a_modality():
    columns = {name: RNG.normal(size=60) for name in ("age", "weight", "price")}
    table = write_table("t.csv", columns | {"mood": EXTRA["mood"]})
    chosen = {"data.targets": "price", "data.modalities": "age,mood"}
    run = zoo.train("df", data=table, overrides=chosen, epochs=1, output="run")
    model = zoo.load("run")
    assert {name: spec.width for name, spec in model.inputs.items()} == {"age": 1, "mood": 4}
    assert zoo.evaluate(model, table)["mae"] == pytest.approx(run.metrics["test"]["mae"])
    assert zoo.train("run/config.yaml").metrics == run.metrics
    assert zoo.load_data(table, targets="price").modalities["table"].columns == (
        "age",
        "mood",
        "weight",
    )


def test_parquet_lists_are_inputs_beside_declared_modalities():
    import pyarrow as pa
    import pyarrow.parquet as pq

    values = RNG.normal(size=(20, 3))
    columns = numbered("a", values) | {"pose": values.tolist(), "label": RNG.normal(size=20)}
    pq.write_table(pa.table(columns), "t.parquet")
    assert set(zoo.load_data("t.parquet").modalities) == {"a", "pose"}


def test_a_missing_column_of_categories_is_named():
    columns = {"age": RNG.normal(size=60), "label": RNG.normal(size=60)}
    zoo.train(
        "concat",
        data=write_table("t.csv", columns | {"mood": EXTRA["mood"]}),
        epochs=1,
        output="run",
    )
    with pytest.raises(zoo.ZooError, match=r"column\(s\) mood,"):
        zoo.load("run").predict(write_table("new.csv", columns))
