"""New data is read by the schema that training has saved."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import arrays, numbered, said, write_table
from layouts import write_rows
from zoo import ZooError

COUNT = 40


def columns():
    rng = np.random.default_rng(0)
    pitch = [f"{value:,}" for value in rng.integers(900, 1100, COUNT)]
    pitch[0] = "1,200.5"
    return {
        "Dialogue_ID": np.arange(COUNT) // 4,
        "Utterance_ID": np.arange(COUNT) % 4,
        "label": rng.choice(["007", "7"], COUNT),
        "text": rng.choice(["so fine", "dull", ""], COUNT),
        "audio_pitch": np.array(pitch),
        "audio_energy": rng.normal(size=COUNT),
    }


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A model of a folder with columns, text, a table of steps and files, and its predictions."""
    folder, rng, main = tmp_path_factory.mktemp("set"), np.random.default_rng(1), columns()
    owners = np.repeat(np.arange(COUNT), rng.integers(0, 4, COUNT))
    steps = {key: main[key][owners] for key in ("Dialogue_ID", "Utterance_ID")}
    steps |= {"time": np.arange(len(owners))} | dict(
        zip("xyz", rng.random((3, len(owners))), strict=True)
    )
    write_table(folder / "labels.csv", main, ";")
    write_table(folder / "pose.csv", steps)
    (folder / "face").mkdir()
    for row in range(0, COUNT, 2):
        np.save(folder / f"face/{row // 4}_{row % 4}.npy", rng.random((1 + row % 3, 2)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        path = tmp_path_factory.mktemp("model") / "model.safetensors"
        zoo.save(zoo.compose("df", data=folder, encoders={"text": "embedding"}), path)
        model = zoo.load(path)
        return model, folder, steps, model.predict(folder)


@given(st.sets(st.integers(0, COUNT - 1), min_size=1, max_size=6), st.integers(0, 999))
def test_no_prediction_depends_on_other_rows_or_on_any_order(trained, tmp_path_factory, rows, seed):
    model, source, steps, expected = trained
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("new")
    rows = rng.permutation(sorted(rows))

    def shuffled(table, rows):
        return {name: table[name][rows] for name in rng.permutation(list(table)) if name != "label"}

    write_table(folder / "labels.csv", shuffled(columns(), rows), ";")
    write_table(folder / "pose.csv", shuffled(steps, rng.permutation(len(steps["x"]))))
    shutil.copytree(source / "face", folder / "face")
    found = model.predict(folder)
    assert found.ids.tolist() == expected.ids[rows].tolist()
    np.testing.assert_allclose(found.scores, expected.scores[rows], atol=1e-5)


def typed_columns():
    """Some cells, seen alone, suggest another type or a role."""
    rng = np.random.default_rng(0)
    cells = {
        "size": ["7", "007", "XL", "1.5", ""],
        "phase": ["test", "design", "build"],
        "weight": [*(f"{n} kg" for n in range(50, 90)), "70", ""],
        "review": [
            "it fits me well and looks very good too",
            "it is far too wide",
            "5",
            "a.png",
            "",
        ],
        "embedding": ["[0.5, 1]", "2 100", ""],
    }
    table = {name: rng.choice(own, COUNT) for name, own in cells.items()}
    return table | {"age": rng.integers(0, 90, COUNT), "label": rng.normal(size=COUNT)}


def write_columns(path, table):
    return write_rows(path, [list(table), *zip(*table.values(), strict=True)])


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    """A model of a typed table, and its predictions."""
    folder = tmp_path_factory.mktemp("typed")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ZOO_CACHE_DIR", str(folder / "cache"))
        source = write_columns(folder / "t.csv", typed_columns())
        built = zoo.compose("concat", data=source, encoders={"review": "embedding"})
        zoo.save(built, folder / "model.safetensors")
        model = zoo.load(folder / "model.safetensors")
        assert zoo.load_data(source).modalities.keys() == {"table", "review", "embedding"}
        return model, model.predict(source).scores


@given(st.sets(st.integers(0, COUNT - 1), min_size=1, max_size=3), st.integers(0, 999))
def test_new_rows_have_the_types_of_the_training_table(typed, tmp_path_factory, rows, seed):
    (model, expected), rng, table = typed, np.random.default_rng(seed), typed_columns()
    rows = rng.permutation(sorted(rows))
    new = {name: table[name][rows] for name in rng.permutation(list(table)) if name != "label"}
    found = model.predict(write_columns(tmp_path_factory.mktemp("new") / "t.csv", new))
    np.testing.assert_allclose(found.scores, expected[rows], atol=1e-5)


def test_other_columns_take_over_the_types_of_the_saved_ones(typed):
    (model, expected), table = typed, renamed(typed_columns(), "size", "fit")
    write_columns("new.csv", table)
    with pytest.raises(ZooError, match=r"size.*which this data lacks"):
        model.predict("new.csv")
    names = ["age", "phase", "fit", "weight"]
    found = model.predict("new.csv", overrides={"data.features.table": names})
    np.testing.assert_allclose(found.scores, expected, atol=1e-5)


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    table = {"id": np.array([f"s{n}" for n in range(COUNT)]), "label": rng.normal(size=COUNT)}
    table |= {name: rng.normal(size=COUNT) for name in ("audio_energy", "audio_pitch")}
    return table | numbered("face", rng.normal(size=(COUNT, 2)))


def renamed(table, old, new):
    return {new if name == old else name: values for name, values in table.items()}


@pytest.mark.parametrize("through", ["new.csv", "new.safetensors"])
def test_columns_are_matched_by_their_saved_names(table, through):
    model = zoo.compose("lmf", data=write_table("old.csv", table))
    expected = model.predict("old.csv").scores

    def predict(changed):
        write_table("new.csv", changed)
        zoo.convert_data("new.csv", "new.safetensors", force=True)
        return model.predict(through).scores

    np.testing.assert_array_equal(predict(table | {"audio_aaa": table["label"]}), expected)
    assert "audio_aaa" in said(model.predict, through)
    np.testing.assert_array_equal(predict(renamed(table, "audio_pitch", "Audio Pitch")), expected)
    with pytest.raises(ZooError, match=r"audio_energy, which this data lacks.*audio_volume"):
        predict(renamed(table, "audio_energy", "audio_volume"))


def test_the_user_may_say_which_columns_stand_for_the_saved_ones(table):
    model = zoo.compose("lmf", data=write_table("old.csv", table))
    write_table("new.csv", renamed(table, "audio_energy", "volume"))
    found = model.predict("new.csv", overrides={"data.features.audio": ["volume", "audio_pitch"]})
    np.testing.assert_array_equal(found.scores, model.predict("old.csv").scores)


def test_each_row_gets_a_prediction_and_the_readers_notes_are_shown(table, cli):
    zoo.save(zoo.compose("lmf", data=write_table("old.csv", table)), "model.safetensors")
    holes = {
        n: np.where(np.arange(COUNT) < 3, "", v.astype(str)) for n, v in table.items() if n != "id"
    }
    table["id"][5] = ""
    done = cli("predict", "model.safetensors", "--data", write_table("new.csv", table | holes))
    assert len(done.out.splitlines()) == 1 + COUNT
    assert "audio is absent for 3 id(s)" in done.err
    scored = cli("evaluate", "model.safetensors", "--data", "new.csv", "--split", "all")
    assert "3 row(s), because it has none of the modalities" in scored.err


@given(
    st.sampled_from(["front", "end"]),
    st.booleans(),
    st.sets(st.integers(0, 29), min_size=1, max_size=5),
)
def test_padding_is_read_on_the_saved_side(side, stated, rows):
    data = arrays(30, widths={"a": 2, "b": 3})
    data = {k: v[:, ::-1] if side == "front" and v.ndim == 3 else v for k, v in data.items()}
    data = {key: values for key, values in data.items() if stated or not key.endswith("_lengths")}
    model, rows = zoo.compose("lmf", data=data), sorted(rows)
    alone = model.predict({key: values[rows] for key, values in data.items()})
    np.testing.assert_allclose(alone.scores, model.predict(data).scores[rows], atol=1e-5)


def test_data_that_is_clearly_padded_on_the_other_side_is_not_misread():
    data = {key: v for key, v in arrays(widths={"a": 2}).items() if key != "a_lengths"}
    model = zoo.compose("concat", data=data)
    front = {"a": np.stack([np.roll(s, (~s.any(axis=1)).sum(), axis=0) for s in data["a"]])}
    with pytest.warns(zoo.ZooWarning, match="read as padding"):
        np.testing.assert_array_equal(model.predict(front).scores, model.predict(data).scores)


def test_a_model_of_unpadded_data_reads_either_side_sample_by_sample():
    data = arrays(widths={"a": 2})
    samples = [steps[:n] for steps, n in zip(data["a"], data["a_lengths"], strict=True)]
    model = zoo.compose("concat", data={"a": samples, "label": data["label"]})
    expected = model.predict({"a": samples[:1]}).scores
    for margins in ((1, 0), (0, 3)):
        found = model.predict({"a": np.pad(samples[0], [margins, (0, 0)])[None]})
        np.testing.assert_array_equal(found.scores, expected)


def test_a_setting_for_a_saved_model_is_honoured_or_refused(cli):
    zoo.save(model := zoo.compose("lmf", data=arrays()), "model.safetensors")
    assert "acc7" in zoo.evaluate(model, arrays(), overrides={"data.metrics": "sentiment"})
    assert "acc7" not in zoo.evaluate(model, arrays())
    for key, value in {"metrics": "emotions", "split_seed": 1, "source": "demo"}.items():
        with pytest.raises(ZooError, match=f"data.{key}"):
            zoo.evaluate(model, arrays(), overrides={f"data.{key}": value})
    with pytest.raises(ZooError, match="no effect"):
        model.predict(arrays(), overrides={"data.targets": "label"})
    twice = cli("evaluate", "model.safetensors", "--data", "demo", "--data", "demo", fails=True)
    assert "given twice" in twice.err


def test_a_checkpoint_holds_no_id_or_group_in_the_clear(table):
    source = write_table(
        "t.csv",
        table
        | {
            "speaker": [f"person{n % 9}" for n in range(COUNT)],
            "id": [f"secret{n}" for n in range(COUNT)],
        },
    )
    zoo.save(zoo.compose("lmf", data=source), "model.safetensors")
    content = Path("model.safetensors").read_bytes()
    assert b"secret" not in content
    assert b"person" not in content


def test_tensors_are_arrays():
    import torch

    data = arrays(widths={"a": 2})
    tensors = data | {"a": torch.tensor(data["a"], requires_grad=True)}
    assert zoo.load_data(tensors).digests.tolist() == zoo.load_data(data).digests.tolist()
