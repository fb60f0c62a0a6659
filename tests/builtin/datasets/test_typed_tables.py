"""A table that declares no modalities is typed column by column. All data here is synthetic."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

import zoo
from layouts import write_rows
from zoo import ZooError
from zoo.data import Source
from zoo_plugins.datasets.table import TableReader

COUNT = 60
IDS = [f"s{n}" for n in range(COUNT)]
RNG = np.random.default_rng(0)
CLASSES, X, NOISE = RNG.integers(0, 2, COUNT), RNG.normal(size=COUNT), RNG.normal(size=COUNT)
PRICES = RNG.integers(100, 9000, COUNT)
SENTENCES = [f"the flat number {n} is very quiet" for n in range(COUNT)]


def write(columns, path="t.csv"):
    table = {"id": IDS, "label": CLASSES, "x": X} | columns
    table = {n: np.resize(cells, COUNT) for n, cells in table.items() if cells is not None}
    return write_rows(path, [list(table), *zip(*table.values(), strict=True)])


def load(cells, **options):
    return zoo.load_data(write(cells), extract=False, **options)


def kinds(dataset):
    return {name: modality.kind for name, modality in dataset.modalities.items()}


def unused(dataset):
    return {name: e.detail for e in dataset.ledger if e.fate == "unused" for name in e.names}


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(name)


def files(modality):
    return [Path(path).relative_to(Path.cwd()).as_posix() for path in modality.values]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("rooms", [1, 2, "", "NA"], "number"),
        ("fee", ["$1,200.50", "$3"], "number"),
        ("weight", [f"{n} kg" for n in range(40)], "number"),
        ("garden", ["true", "false"], "number"),
        ("zipcode", [85255, 36372], "category"),
        ("Breed1", [307, 265], "category"),
        ("agent", ["007", "12"], "category"),
        ("floors", ["1", "2", "3+"], "category"),
        ("kind", ["Entire home", "Private room", ""], "category"),
        ("site", ["a.com", "b.org"], "category"),
        ("about", SENTENCES, "text"),
        ("about", [f"这个房子很安静第{n}号" for n in range(COUNT)], "text"),
        ("title", ["Love it", "Too big"], "text"),
        ("face", ["0.1 0.2 0.3", "1 2 3.5", ""], "vector"),
        ("face", ["[1, 2]", "[3.5, 4e-3]"], "vector"),
    ],
)
def test_a_column_is_typed_by_its_name_and_cells(name, cells, expected):
    dataset = load({name: cells})
    table = dataset.modalities["table"]
    own = {"raw_text": "text"}.get(kind := kinds(dataset).get(name), kind)
    found = "category" if name in table.levels else "number" if name in table.columns else own
    assert (found, len(dataset)) == (expected, COUNT)
    assert f"{expected}: {name}" in dataset.notes[0].replace("x, ", "")
    assert "data.types" in dataset.notes[0]


def test_the_values_are_those_of_the_cells():
    dataset = load(
        {
            "mass": [f"{n}.5 kg" for n in range(COUNT)],
            "colour": ["red", "", "blue"],
            "pose": ["[[1, 2], [3, 4]]", "", "[[5, 6]]"],
        }
    )
    table, pose = dataset.modalities["table"], dataset.modalities["pose"]
    assert (table.columns, table.levels["colour"]) == (("colour", "mass", "x"), ("blue", "red"))
    np.testing.assert_array_equal(table.values[:3, :2], [[1, 0.5], [np.nan, 1.5], [0, 2.5]])
    assert [pose[row].tolist() for row in range(3)] == [[[1, 2], [3, 4]], [], [[5, 6]]]


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("host_id", [4, 9], "an id"),
        ("ticket", [f"A{n * 7}" for n in range(COUNT)], "like ids"),
        ("Sr No.", [3, 8, 9], "counts the rows"),
        ("n", np.arange(COUNT)[::-1] + 1, "counts the rows"),
        ("since", ["2015-03-01", "3/4/2019", "Mar 3, 2020", "2020-01-01T10:00:00Z"], "dates"),
        ("begin", ["00:20:57,256", "9:15 pm"], "dates or times"),
        ("country", ["US"], "the same in all rows"),
        ("photo", ["https://example.invalid/a.jpg", "file:///b.jpg"], "URLs"),
        ("photo", ["gone/a.jpg", "gone/b.jpg"], "not there"),
        ("origin", [f"doc{n}.pdf" for n in range(COUNT)], "cannot be read"),
        ("Emotion", ["joy", "fear", "joy"], "labels"),
        ("Sentiment", ["good", "bad", "bad"], "labels"),
        ("label_T", [1, 2, 3], "labels"),
        ("rater_1", [1, 2, 3], "labels"),
        ("alive", np.where(CLASSES, "yes", "no"), "gives the labels away"),
        ("stars", 3 * CLASSES + np.arange(COUNT) % 3, "gives the labels away"),
        ("margin", CLASSES + NOISE / 100, "gives the labels away"),
    ],
)
def test_what_is_no_input_has_its_reason_until_it_is_asked_for(name, cells, reason):
    dataset = load({name: cells})
    assert (list(dataset.modalities), dataset.modalities["table"].columns) == (["table"], ("x",))
    assert reason in unused(dataset)[name]
    assert "data.types" in unused(dataset)[name]
    assert name in load({name: cells}, types={name: "category"}).modalities["table"].levels


def test_a_measured_label_on_another_scale_is_left_out_and_a_strong_feature_stays():
    columns = {"label": PRICES, "log": np.log(PRICES).round(2), "net": PRICES * 0.8}
    columns |= {"band": np.where(PRICES > 4000, "dear", "cheap"), "area": PRICES + 200 * NOISE}
    assert load(columns).modalities["table"].columns == ("area", "x")


def test_a_trait_of_a_class_stays():
    columns = {"label": ["cat", "dog", "hen"], "feathers": ["no", "no", "yes"]}
    assert "feathers" in load(columns).modalities["table"].columns


@given(st.integers(0, 999), st.booleans())
def test_test_labels_never_decide_what_is_an_input(seed, exact):
    split, hint = np.resize(["train", "train", "test"], COUNT), CLASSES.copy()
    hint[0] ^= not exact
    label = np.where(split == "test", np.random.default_rng(seed).integers(0, 2, COUNT), CLASSES)
    assert ("hint" in unused(load({"split": split, "label": label, "hint": hint}))) == exact


def test_a_slip_among_measurements_is_named():
    with pytest.raises(ZooError, match=r"id s3\) has 'tall' under height"):
        load({"height": [1.5, 1.6, 1.7, "tall", *np.arange(56) + 0.5]})


def test_a_declared_table_keeps_its_meaning_and_gains_media_and_what_is_asked_for():
    touch("a.png", "b.png")
    columns = {"a_0": X, "a_1": NOISE, "about": SENTENCES, "photo": ["a.png", "b.png"]}
    assert kinds(load(columns)) == {"a": "vector", "photo": "image"}
    assert load(columns, types={"X": "number"}).modalities["table"].columns == ("x",)
    assert kinds(load({"text": SENTENCES})) == {"text": "raw_text", "table": "vector"}


def test_a_few_numbered_codes_declare_nothing():
    columns = {"Color1": [1, 2], "Color2": [0, 3, 4], "age": PRICES, "fee": NOISE}
    assert load(columns).modalities["table"].width == 5


def test_features_may_name_columns_of_any_type():
    touch("a.mp4")
    columns = {"size": list("SML"), "about": SENTENCES, "v": ["1 2.5"], "clip": ["a.mp4"]}
    named = {"mixed": ["x", "size"], "words": "about", "v": "v", "audio": "clip", "face": "clip"}
    dataset = load(columns, features=named)
    assert list(kinds(dataset).values()) == ["vector", "raw_text", "vector", "sound", "video"]
    assert list(dataset.modalities["mixed"].levels) == ["size"]
    with pytest.raises(ZooError, match="about has the type text, so it is a modality by itself"):
        load(columns, features={"mixed": ["x", "about"]})


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ({"agee": "number"}, "Did you mean 'age'"),
        ({"age": "integer"}, "category"),
        ({"label": "category"}, "is a label"),
        ({"age": "path"}, "image, sound, video or features"),
        ({"age": "vector"}, "no list of numbers"),
    ],
)
def test_a_type_that_cannot_hold_is_refused(types, message):
    with pytest.raises(ZooError, match=message):
        load({"age": ["old", "young"]}, types=types)


def test_paths_are_relative_absolute_or_bare_and_never_urls():
    touch("pics/a.jpg", "pics/b.png", "c.jpg")
    cells = ["pics\\a.jpg", Path("c.jpg").absolute(), "b.png", "gone.jpg", "", "ftp://h/a.jpg"]
    photo = load({"photo": list(map(str, cells))}).modalities["photo"]
    assert photo.lengths[:6].tolist() == [1, 1, 1, 1, 0, 0]
    assert files(photo)[:4] == ["pics/a.jpg", "c.jpg", "pics/b.png", "pics/gone.jpg"]


def test_bare_names_in_two_folders_are_refused_until_one_is_left_out():
    touch("day/a.jpg", "night/a.jpg")
    with pytest.raises(ZooError, match=r"day, night.*--ignore"):
        load({"photo": ["a.jpg"]})
    assert files(load({"photo": ["a.jpg"]}, ignore="day").modalities["photo"])[0] == "night/a.jpg"


def test_bare_names_need_no_id():
    touch(*(f"pics/{side}{n}.jpg" for side in "lr" for n in IDS))
    columns = {"left": [f"l{n}.jpg" for n in IDS], "right": [f"r{n}.jpg" for n in IDS]}
    assert list(load(columns | {"id": None}).modalities) == ["left", "right", "table"]


def test_a_video_gives_its_picture_and_its_sound():
    touch("a.mp4", "a.wav")
    one = load({"clip": ["a.mp4"], "x": None})
    assert kinds(one) == {"audio": "sound", "vision": "video"}
    assert files(one.modalities["audio"]) == files(one.modalities["vision"])
    two = load({"front": ["a.mp4"], "side": ["a.mp4"], "x": None})
    assert list(two.modalities) == ["front", "front_audio", "side", "side_audio"]
    taken = load({"clip": ["a.mp4"], "audio": ["a.wav"], "x": None})
    assert list(taken.modalities) == ["audio", "clip_audio", "vision"]


def test_a_folder_of_media_is_joined_by_id():
    touch(*(f"voice/{n}.wav" for n in IDS[1:]), *(f"clips/{n}.mp4" for n in IDS), "voice/z.wav")
    dataset = load({})
    assert list(dataset.modalities) == ["audio", "table", "vision", "voice"]
    assert files(dataset.modalities["voice"])[0] == "voice/s1.wav"
    assert unused(dataset) == {"voice/z.wav": "no row has its name as id"}


def test_ids_may_be_paths():
    touch(*(paths := [f"all/{n}.png" for n in IDS]))
    assert files(load({"id": paths}).modalities["image"]) == paths


def test_typed_arrow_columns():
    columns = {
        "label": CLASSES,
        "zip": pa.array([10001.0, None, 10002.0] * 20),
        "kind": pa.array(["a", "b", None] * 20).dictionary_encode(),
        "seen": pa.array(np.arange(COUNT).astype("datetime64[D]")),
        "face": pa.array([[1.0, 2.0], None] * 30),
        "tags": pa.array([["a"], ["b"]] * 30),
        "blob": pa.array([b"\xff", b"\xfe"] * 30),
    }
    parquet.write_table(pa.table(columns), "t.parquet")
    dataset = zoo.load_data("t.parquet")
    assert dataset.modalities["table"].levels == {"kind": ("a", "b"), "zip": ("10001", "10002")}
    assert dataset.modalities["face"].width == 2
    assert unused(dataset).keys() == {"seen", "tags", "blob"}


def test_a_table_without_a_label_gets_suggestions():
    columns = {"id": None, "label": None, "PassengerId": IDS, "Survived": CLASSES}
    assert any("--label; it may be Survived" in note for note in load(columns).notes)
    dataset = load(columns, columns={"label": "Survived"})
    assert (dataset.ids.tolist(), dataset.modalities["table"].columns) == (IDS, ("x",))


def test_a_model_of_format_1_reads_no_typed_column():
    touch("a.png")
    source = Source(Path(write({"text": SENTENCES, "photo": ["a.png"]})).absolute())
    source.reading = {"format": 1}
    assert list(TableReader().read(source).modalities) == ["text"]
