"""A table's rows are paired with files and other tables by id, and all is accounted for."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import zoo
from helpers import numbered, write_table
from zoo import ZooError

RNG = np.random.default_rng(0)
IDS = [f"c{n}" for n in range(30)]


def labels(folder="set", **more):
    write_table(f"{folder}/labels.csv", {"id": IDS, "label": RNG.normal(size=30), **more})


def save_each(folder, names, values):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, value in zip(names, values, strict=True):
        np.save(f"{folder}/{name}.npy", [value, 0.5])


def unused(source, **options):
    ledger = zoo.data_info(source, **options)["ledger"]
    return {name: e["detail"] for e in ledger if e["fate"] == "unused" for name in e["names"]}


@pytest.mark.parametrize(
    "names",
    [
        ["x", "y", "z"],
        ["x_0", "y_0", "X_0", "Y_0"],
        ["gaze_angle_y", "blink_score", "pitch_class_3", "y"],
    ],
)
def test_a_feature_is_not_taken_for_a_label_by_a_part_of_its_name(names):
    labels()
    write_table("set/face.csv", {"id": IDS} | {name: RNG.normal(size=30) for name in names})
    assert sorted(zoo.load_data("set").modalities["face"].columns) == sorted(names)


def test_a_column_that_is_named_like_a_label_and_repeats_it_is_no_feature():
    label, other = RNG.normal(size=(2, 30))
    write_table("set/labels.csv", {"id": IDS, "label": label})
    columns = {"y": label, "face_score": 2 * label, "rater_1": other, "brow": other}
    write_table("set/face.csv", {"id": IDS} | columns)
    assert zoo.load_data("set").modalities["face"].columns == ("brow",)
    assert unused("set")["y"] == "it gives the labels away"


@pytest.mark.parametrize("time", ["timestamp", "frameTime", "Frame"])
def test_time_orders_the_steps_and_bookkeeping_is_no_feature(time):
    labels()
    order = RNG.permutation(120)
    steps = {"id": np.repeat(IDS, 4), time: np.tile([8, 9, 10, 11], 30), "au": np.arange(120)}
    steps |= {"confidence": RNG.random(120), "success": np.ones(120), "face_id": np.zeros(120)}
    write_table("set/face.csv", {name: column[order] for name, column in steps.items()})
    assert zoo.load_data("set").modalities["face"].values.tolist() == [[n] for n in range(120)]
    assert unused("set").keys() == {"confidence", "success", "face_id"}
    chosen = zoo.load_data("set", features={"face": ["face.csv", "au", "conf*"]})
    assert chosen.modalities["face"].columns == ("au", "confidence")


@pytest.mark.parametrize("header", ["", "Unnamed: 0", "clip", "File Name"])
@pytest.mark.parametrize("start", [0, 1])
def test_files_follow_the_column_that_names_them_never_the_position(header, start):
    names = RNG.permutation(30) + start
    write_table("set/labels.csv", {header: names, "label": names + 0.5})
    write_table("set/pose.csv", {header: names[::-1], "x": names[::-1], "z": RNG.random(30)})
    save_each("set/audio", names, names)
    dataset = zoo.load_data("set")
    for modality in dataset.modalities.values():
        assert (modality.values[:, 0] + 0.5 == dataset.columns["label"]).all()


def test_without_an_id_or_with_two_that_disagree_nothing_is_paired():
    save_each("set/audio", range(30), range(30))
    write_table("set/labels.csv", {"label": RNG.random(30), "age": RNG.random(30)})
    with pytest.raises(ZooError, match=r"no id column.*data\.columns\.id"):
        zoo.load_data("set")
    write_table(
        "set/labels.csv", {"": range(30), "clip": RNG.permutation(30), "label": RNG.random(30)}
    )
    with pytest.raises(ZooError, match="Each of the columns column 1, clip"):
        zoo.load_data("set")
    assert len(zoo.load_data("set", columns={"id": "clip"})) == 30


def dialogues(container="Dialogue_ID"):
    keys = {container: np.repeat(range(10), 3), "Utterance_ID": np.tile(range(3), 10)}
    write_table("set/labels.csv", keys | {"text": IDS, "label": np.arange(30) + 0.5})
    return keys


@pytest.mark.parametrize("container", ["Dialogue_ID", "call_id"])
def test_an_id_of_two_columns_joins_tables_and_files(container):
    keys = dialogues(container)
    side = keys | {"f0": np.arange(30), "energy": RNG.random(30)}
    write_table("set/audio.csv", {name: column[::-1] for name, column in side.items()})
    save_each(
        "set/face", [f"dia{d}_utt{u}" for d, u in zip(*keys.values(), strict=True)], range(30)
    )
    for options in ({}, {"columns": {"id": list(keys)}}):
        dataset = zoo.load_data("set", **options)
        assert dataset.ids[4] == "1$_$1"
        assert dataset.modalities["audio"].values[:, 1].tolist() == list(range(30))
        assert dataset.modalities["face"].values[:, 0].tolist() == list(range(30))


def test_a_join_on_a_key_that_is_not_unique_is_refused():
    keys = dialogues()
    write_table("set/audio.csv", {"Utterance_ID": keys["Utterance_ID"], "f0": RNG.random(30)})
    with pytest.raises(ZooError, match="Dialogue_ID, Utterance_ID together"):
        zoo.load_data("set")
    for split in ("train", "test"):
        write_table(f"parts/{split}.csv", {"id": IDS, "label": RNG.random(30)})
    save_each("parts/audio", IDS, range(30))
    with pytest.raises(ZooError, match="name more than one row"):
        zoo.load_data("parts")


def test_ids_that_start_anew_in_each_split_are_joined_within_it():
    for number, split in enumerate(("train", "dev")):
        write_table(f"set/{split}_labels.csv", {"id": IDS, "label": np.full(30, number + 0.5)})
        write_table(f"set/audio_{split}.csv", {"id": IDS, "f0": np.full(30, number)})
    dataset = zoo.load_data("set")
    assert Counter(dataset.split) == {"train": 30, "valid": 30}
    assert (dataset.modalities["audio"].values[:, 0] + 0.5 == dataset.columns["label"]).all()


def test_two_files_for_one_split_are_refused():
    for name in ("train", "dev", "val"):
        write_table(f"set/{name}.csv", {"id": IDS, "a_0": RNG.random(30), "label": RNG.random(30)})
    with pytest.raises(ZooError, match=r"dev\.csv and val\.csv"):
        zoo.load_data("set")


def test_a_file_for_each_clip_is_read_or_listed():
    labels()
    for folder in ("sound", "set/covarep", "set/joints", "set/wav", "set/plain"):
        Path(folder).mkdir()
    for number, name in enumerate(IDS):
        steps = np.arange(2 + number % 3)
        write_table(f"set/face/{name}.csv", {"frame": steps[::-1], "AU1": steps[::-1] + number})
        np.savetxt(f"set/plain/{name}.csv", np.full((len(steps), 2), 0.5), delimiter=",")
        savemat(f"set/covarep/{name}.mat", {"features": np.ones((len(steps), 4))})
        savemat(f"set/joints/{name}.mat", {"skeleton": np.ones((5, 3, len(steps)))})
        Path(f"set/wav/{name}.xyz").write_text("?")
    found = zoo.load_data("set").modalities
    assert {n: m.width for n, m in found.items()} == {
        "covarep": 4,
        "face": 1,
        "joints": 15,
        "plain": 2,
    }
    assert all(m.lengths.tolist() == [2, 3, 4] * 10 for m in found.values())
    assert found["face"][4][:, 0].tolist() == [4, 5, 6]
    assert ".xyz" in unused("set")["wav"]


def test_naming_one_modality_accounts_for_the_others():
    labels(text=IDS, a_0=RNG.random(30), b_0=RNG.random(30), face=[f"face/{i}.npy" for i in IDS])
    save_each("set/face", IDS, range(30))
    assert unused("set", features={"a": "a_*"}).keys() == {"text", "b_0", "face"}
    with pytest.raises(ZooError, match="holds names of files, not words"):
        zoo.load_data("set", features={"a": "a_*"}, modalities=["a", "face"])


@pytest.mark.parametrize(
    ("name", "role"), [("lable", "label"), ("Speakr", "group"), ("spilt", "split")]
)
def test_a_role_that_is_nearly_spelt_is_refused_until_it_is_settled(name, role):
    columns = {"id": IDS, "a_0": RNG.random(30), name: np.resize(["train", "a", "b"], 30)}
    with pytest.raises(ZooError, match=f"{role}[= ]{name}"):
        zoo.load_data(write_table("t.csv", columns))
    assert unused("t.csv", ignore=name) == {name: "--ignore names it"}


def test_a_column_of_splits_is_one_whatever_its_name():
    columns = {"id": IDS, "a_0": RNG.random(30), "Usage": np.resize(["Train", "dev", "test"], 30)}
    assert zoo.data_info(write_table("t.csv", columns))["splits"] == {
        "train": 10,
        "valid": 10,
        "test": 10,
    }


NAMES = [
    "y",
    "age",
    "rater_1",
    "text",
    "speaker",
    "audio_1",
    "audio_2",
    "note",
    "",
    "face_id",
    "time",
]


@given(
    st.sets(st.sampled_from(NAMES)),
    st.sets(st.sampled_from(NAMES)),
    st.sampled_from([{}, {"modalities": ["a"]}, {"features": {"a": "a_*"}}, {"ignore": "pose"}]),
    st.integers(0, 999),
)
def test_every_file_column_and_row_is_in_the_ledger_once(
    tmp_path_factory, own, other, options, seed
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("set")
    ids = rng.choice([*IDS, "", "Total"], 25, replace=False)
    main = {
        "id": ids,
        "label": rng.choice(["up", "down", "?"], 25),
        **numbered("a", rng.random((25, 2))),
    }
    main |= {name: rng.integers(0, 9, 25) for name in sorted(own)}
    side = {"id": rng.choice(IDS, 40), "x": rng.random(40)} | {
        n: rng.random(40) for n in sorted(other)
    }
    write_table(folder / "labels.csv", main)
    write_table(folder / "pose.csv", side)
    save_each(folder / "voice", IDS[:20], rng.random(20))
    (folder / "notes.md").write_text("Synthetic")
    seen = Counter(
        (entry["kind"], entry["place"], name)
        for entry in zoo.data_info(folder, **options)["ledger"]
        for name in entry["names"]
    )

    def named(kind, place=""):
        return sorted(name for k, p, name in seen.elements() if (k, p) == (kind, place))

    def typed(table):
        return sorted(name or f"column {k}" for k, name in enumerate(table, 1))

    assert named("column") == typed(main)
    assert named("row") == sorted(name or f"row {k}" for k, name in enumerate(ids, 1))
    files = [name for name in named("file") if "/" not in name]
    assert files == ["labels.csv", "notes.md", "pose.csv", "voice"]
    if "features" not in options:
        assert len(named("file")) == 4 + 20
    if options.keys() <= {"modalities"}:
        assert named("column", "pose.csv") == typed(side)
        assert named("row", "pose.csv") == sorted(side["id"])


CELLS = {
    "age": ["31", "4.5", ""],
    "Colour": ["red", "blue", ""],
    "note": ["what a fine day it is today", ""],
    "day": ["2020-01-02", "2021-11-12"],
    "link": ["https://example.invalid/a.png", "https://example.invalid/b.png"],
    "embedding": ["0.5 1.5", "2.5 0.1", ""],
    "clip": ["media/a.mp4", "b.mp4", "gone.mp4", ""],
    "same": ["1"],
    "rater_1": ["1", "2"],
    "transcript": ["so", "no"],
    "": ["3", "8"],
}


@given(
    st.sets(st.sampled_from(list(CELLS))),
    st.sampled_from([{}, {"features": {"x": "x"}}, {"types": {"speaker": "category"}}]),
    st.integers(0, 999),
)
def test_a_typed_table_is_in_the_ledger_once(tmp_path_factory, names, options, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("set")
    table = {"id": IDS, "label": rng.random(30), "x": rng.random(30), "speaker": IDS}
    table |= {name: rng.choice(CELLS[name], 30) for name in sorted(names)}
    (folder / "media").mkdir()
    for name in ("a.mp4", "b.mp4"):
        (folder / "media" / name).write_text(name)
    dataset = zoo.load_data(write_table(folder / "t.csv", table), extract=False, **options)
    seen = [(entry.kind, name) for entry in dataset.ledger for name in entry.names]
    assert len(seen) == len(set(seen))
    assert {name for kind, name in seen if kind == "column"} == {
        name or f"column {k}" for k, name in enumerate(table, 1)
    }
    inputs = {n for entry in dataset.ledger if entry.fate == "input" for n in entry.names}
    assert inputs.isdisjoint(["day", "link", "same", "rater_1", "transcript", "label", "id"])
    assert len(dataset) == 30


def test_what_is_left_out_takes_a_few_lines_however_much_it_is(cli):
    count = 3000
    columns = {"id": np.arange(count) % 1500, "speaker": np.arange(count) % 700}
    columns |= {"split": np.resize(["train", "test", "valid", "", "train", "test", "train"], count)}
    columns |= {
        "label": np.resize(["a", "b", "?"], count),
        "a_0": np.resize([1.5, "", 2, 3, 4], count),
    }
    write_table("t.csv", columns | {f"note {k}x": np.ones(count) for k in range(40)})
    assert len(cli("data", "info", "t.csv").out.splitlines()) < 70
    assert len(cli("train", "concat", "--data", "t.csv", "--epochs", 1).err.splitlines()) < 15
