"""Checkpoints, and evaluating and predicting with them."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import zoo
from helpers import arrays, catalog_with, python, read_csv, said, saved
from zoo import ZooError
from zoo_plugins.fusions.concat import Concat

PATH = Path("model.safetensors")


@pytest.fixture
def model():
    composed = zoo.compose("lmf", data=saved(arrays()))
    zoo.save(composed, PATH)
    return composed


def edit_facts(change):
    with safe_open(PATH, "numpy") as file:
        facts = json.loads(file.metadata()["fusion_zoo"])
    change(facts)
    save_file(load_file(PATH), PATH, {"fusion_zoo": json.dumps(facts)})


def test_a_checkpoint_needs_nothing_else_and_names_no_folder(model, tmp_path):
    Path("data.npz").unlink()
    assert str(tmp_path).encode() not in PATH.read_bytes()
    np.testing.assert_array_equal(
        zoo.predict(PATH, arrays(), device="cpu").scores, model.predict(arrays()).scores
    )


def test_a_cut_or_altered_checkpoint_is_reported(model):
    content = PATH.read_bytes()

    @given(st.floats(0, 0.999), st.booleans())
    def check(position, truncate):
        cut = int(position * len(content))
        altered = bytearray(content)
        altered[-1 - cut // 2] ^= 1
        PATH.write_bytes(content[:cut] if truncate else altered)
        with pytest.raises(ZooError, match="damaged"):
            zoo.load(PATH)

    check()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda facts: facts.update(format_version=99), "Upgrade fusion-zoo"),
        (lambda facts: facts.pop("target"), "damaged"),
        (lambda facts: facts["config"]["model"]["fusion"].update(rank=1), "do not fit its config"),
        (
            lambda facts: facts["config"]["model"]["fusion"].update(name="os:system"),
            "Unknown fusion",
        ),
        (
            lambda facts: facts["config"]["model"]["fusion"].update(rank=60_000, hidden=60_000),
            "asks for far more",
        ),
        (lambda facts: facts["modalities"]["text"].update(width=10**12), "asks for far more"),
    ],
)
def test_a_checkpoint_that_does_not_hold_together_is_refused(model, change, message):
    edit_facts(change)
    with pytest.raises(ZooError, match=message):
        zoo.load(PATH)


def test_foreign_files_are_named_as_such():
    save_file({"weight": np.zeros(1)}, PATH)
    with pytest.raises(ZooError, match="not a checkpoint that zoo wrote"):
        zoo.load(PATH)
    PATH.unlink()
    zoo.convert_data(arrays(), PATH)
    with pytest.raises(ZooError, match="is a zoo data set, but a checkpoint is needed"):
        zoo.load(PATH)


def test_a_missing_plugin_is_named():
    catalog = catalog_with(("fusion", "mine", Concat), package="my-package")
    zoo.save(zoo.compose("mine", data=arrays(), catalog=catalog), PATH)
    with pytest.raises(ZooError, match="fusion 'mine', from the package my-package"):
        zoo.load(PATH)


def test_a_wrong_width_names_the_modality_and_both_widths(model):
    with pytest.raises(ZooError, match=r"takes vision as a sequence of width 4.*width 177"):
        model.predict(arrays(widths={"text": 5, "audio": 3, "vision": 177}))


def test_features_from_another_extractor_are_warned_of(model):
    data = arrays(seed=3)
    assert not said(model.predict, data)
    foreign = data | {"vision": 50 * data["vision"] + 100}
    assert "values of vision are unlike those in training" in said(model.predict, foreign)


def test_modalities_are_matched_by_name_and_may_be_declared_absent(model):
    data = arrays()
    expected = model.predict(data).scores
    np.testing.assert_array_equal(model.predict(dict(reversed(data.items()))).scores, expected)
    without = {key: value for key, value in data.items() if not key.startswith("audio")}
    with pytest.raises(ZooError, match=r"needs audio.*data\.modalities=text,vision"):
        model.predict(without)
    np.testing.assert_array_equal(
        model.predict(without, overrides={"data.modalities": "text,vision"}).scores,
        model.predict(data | {"audio_lengths": np.zeros(60, int)}).scores,
    )


def test_evaluation_uses_the_drawn_split_on_the_same_samples_and_all_rows_of_new_ones():
    data = arrays(100, split=False)
    run = zoo.train("df", data=data, epochs=1)
    checkpoint = run.folder / "model.safetensors"
    order = np.random.default_rng(0).permutation(100)
    for same in (data, {key: values[order] for key, values in data.items()}):
        assert zoo.evaluate(checkpoint, same) == pytest.approx(run.metrics["test"], abs=1e-5)
    new = arrays(100, seed=1, split=False)
    assert zoo.evaluate(checkpoint, new)["samples"] == 100
    extended = {key: np.concatenate([data[key], new[key][:7]]) for key in data}
    assert zoo.evaluate(checkpoint, extended)["samples"] == 20 + 7
    with pytest.raises(ZooError, match="no test rows"):
        zoo.evaluate(checkpoint, new, split="test")


def test_a_validation_split_cut_from_train_is_saved_too():
    data = arrays() | {"split": np.resize(["train", "train", "test"], 60)}
    run = zoo.train("df", data=data, epochs=1)
    assert zoo.evaluate(run.folder, data, split="valid") == pytest.approx(run.metrics["valid"])


def test_classes_are_matched_by_name_and_an_unseen_one_is_an_error():
    data = arrays()
    data["label"] = np.where(data["label"] > 0, "up", "down")
    model = zoo.train("df", data=data, epochs=10).model
    only_up = {key: values[data["label"] == "up"] for key, values in data.items()}
    share = (model.predict(only_up).values == "up").mean()
    assert zoo.evaluate(model, only_up, split="all")["accuracy"] == share > 0.5
    scores = zoo.evaluate(model, data | {"label": np.full(60, "sideways")})
    assert (scores["accuracy"], scores["loss"]) == (0, None)


@pytest.mark.parametrize(
    ("labels", "columns"),
    [
        ([0.5, 1.5], ["prediction"]),
        ([[0.5, 1], [2, 3]], ["prediction_0", "prediction_1"]),
        (["no", "yes"], ["prediction", "probability_no", "probability_yes"]),
        ([[0, 1], [1, 1]], ["prediction_0", "prediction_1", "probability_0", "probability_1"]),
    ],
)
def test_prediction_columns(labels, columns):
    data = arrays() | {"label": np.resize(labels, (60, *np.shape(labels)[1:]))}
    model = zoo.compose("df", data=data)
    del data["label"]
    model.predict(data).save("out.csv")
    rows = read_csv("out.csv")
    assert list(rows[0]) == ["id", *columns]
    assert [row["id"] for row in rows] == [str(row) for row in range(60)]


def test_ids_stay_text_in_a_spreadsheet(model):
    harmless = ["0001", "-a_b", "-3g5yACwYnA$_$10", "-x[2]", 'a,"b"\nc', "é"]
    formulas = ["=1+1", "+1+1", "@SUM(A1)", "-1+1", "-cmd|'x'!A0", " =1"]
    model.predict(arrays(12) | {"id": np.array(harmless + formulas)}).save("out.csv")
    assert [row["id"] for row in read_csv("out.csv")] == harmless + [f"'{f}" for f in formulas]


def test_a_plugins_own_fault_is_not_called_a_damaged_file(monkeypatch):
    catalog = catalog_with(("fusion", "mine", Concat), package="my-package")
    zoo.save(zoo.compose("mine", data=arrays(), catalog=catalog), PATH)
    monkeypatch.setattr(Concat, "__init__", lambda self, widths: widths["typo"])
    with pytest.raises(ZooError, match="'mine' of the package my-package failed as it was built"):
        zoo.load(PATH, catalog=catalog)


def test_the_library_leaves_its_hosts_allocator_alone():
    script = (
        "import zoo, zoo.memory; zoo.train('df', epochs=1, overrides={'data.samples': 60});"
        "print(zoo.memory.reuse_freed_memory.cache_info().misses)"
    )
    assert python("-c", script).stdout.split() == ["0"]


def test_predictions_are_made_without_tf32(model, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", True)
    seen = []
    model.head.register_forward_hook(
        lambda *_: seen.append(torch.backends.cudnn.rnn.fp32_precision)
    )
    model.predict(arrays())
    assert set(seen) == {"ieee"}


def test_a_reader_that_the_user_names_is_used_and_a_configs_gives_way(model):
    with pytest.raises(ZooError, match="as table"):
        zoo.load_data("data.npz", reader="table")
    assert zoo.compose(model.config, data="demo", overrides={"data.targets": None}).inputs
