import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import numbered, write_table
from layouts import write_rows
from zoo import ZooError

CLEAN = """\
id,label,split,speaker,text,audio_1,audio_2,audio_10,rater_1,rater_2
0001,0.5,train,ann,"well, fine",1.25,-2,3,0,1
-a_b,-1.5,valid,bo,no,4,5.5,6,-1,-2
7,2,test,cy,,7,,9.75,2,2
"""


def load(text, **options):
    Path("data.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return zoo.load_data("data.csv", **options)


def test_roles_and_column_groups():
    dataset = load(CLEAN)
    assert (dataset.ids.tolist(), dataset.groups[0]) == (["0001", "-a_b", "7"], "ann")
    assert dataset.columns["label"].tolist() == [0.5, -1.5, 2]
    assert (list(dataset.modalities), dataset.metadata) == (
        ["text", "audio"],
        ["rater_1", "rater_2", "speaker"],
    )
    np.testing.assert_array_equal(
        dataset.modalities["audio"].values, [[1.25, -2, 3], [4, 5.5, 6], [7, np.nan, 9.75]]
    )
    assert dataset.modalities["text"].lengths.tolist() == [1, 1, 0]


def with_delimiter(delimiter):
    return CLEAN.replace(",", delimiter).replace(f"well{delimiter}", "well,")


@pytest.mark.parametrize(
    "text",
    [
        with_delimiter("\t"),
        with_delimiter(";").replace(".", ","),
        "sep=;\n" + with_delimiter(";"),
        CLEAN.replace(", ", ",\xa0"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "My study, wave 2\n,,,\n\n" + CLEAN.replace("\n", "\n,,,,,,,,,\n\n"),
        CLEAN.replace("id,label,split", " ID , Label,SPLIT")
        .replace("audio_", "Audio ")
        .replace("valid", "Dev"),
        CLEAN.replace("\n", ",\n").replace(",,9.75", ",N/A,9.75").replace("-2,3", "−2,+3"),
        CLEAN.replace("\n7,", "\n" + CLEAN.splitlines()[0] + "\n7,")
        + "Total,1,,,,12.25,3.5,18.75,1,1\n",
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(text):
    clean, dataset = load(CLEAN), load(text)
    assert dataset.digests.tolist() == clean.digests.tolist()
    for field in ("ids", "split", "groups"):
        assert getattr(dataset, field).tolist() == getattr(clean, field).tolist()
    assert dataset.columns["label"].tolist() == clean.columns["label"].tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1.25", '"1,250"'), r"row 1 \(id 0001\) has '1,250' under audio_1.*decimal"),
        (CLEAN.replace("5.5", "5.5 Hz"), r"row 2 \(id -a_b\) has '5.5 Hz' under audio_2"),
        (CLEAN.replace("-1.5", "unsure"), "'unsure' under label"),
        (CLEAN.replace('"well, fine"', "well, fine"), "has 11 cell.*header has 10"),
        (CLEAN.replace("audio_2", "Audio_1"), "more than one column named audio_1"),
        (CLEAN.replace("ann", "zoë").encode("cp1252"), "data.encoding=cp1252"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8"),
        (CLEAN.splitlines()[0], "no rows"),
        ("id,label,f0\na,1,2\nb,2,2", "No features were found.*f0: it is the same.*data.types"),
    ],
)
def test_an_ambiguous_or_broken_table_gets_a_message_with_the_cause(text, message):
    with pytest.raises(ZooError, match=message):
        load(text)


def test_options_settle_what_is_ambiguous():
    text = CLEAN.replace("1.25", '"1,250"')
    assert load(text, decimal="point").modalities["audio"].values[0, 0] == 1250
    assert load(CLEAN.encode("utf-16"), encoding="utf-16").ids[0] == "0001"
    options = {"columns": {"id": "Clip", "label": "mood"}, "features": {"voice": ["f0", "en*"]}}
    dataset = load("Clip,mood,energy,f0\na,Glad,2,3\nb,glad,4,5\nc,glad,4,5\nd,N/A,0,0", **options)
    assert dataset.modalities["voice"][0].tolist() == [[3, 2]]
    assert dataset.columns["mood"].tolist() == ["glad", "glad", "glad", ""]


def test_a_misspelt_group_column_is_an_error():
    with pytest.raises(ZooError, match="Did you mean 'speaker'"):
        load(CLEAN, columns={"group": "speker"})


def test_a_pattern_never_takes_in_a_label():
    dataset = load("id,label_a,label_b,x\na,0,1,2\nb,TRUE,1,3", features={"all": "*"})
    assert (dataset.modalities["all"].width, dataset.label_sets[0].columns) == (1, ("a", "b"))


def test_arrays_and_tables_are_joined_by_id_and_a_bad_row_is_named():
    write_rows(
        "own/labels.csv", [["id", "label"], ["0001", 0.5], ["-a_b", 1], ["1", 2], ["gone", 3]]
    )
    write_rows(
        "own/pose.tsv", [["id", "time", "x"], ["1", 0, 7], ["0001", 0, 5], ["0001", 1, 6]], "\t"
    )
    Path("own/audio").mkdir()
    np.save("own/audio/-a_b.npy", np.full((2, 3), 2))
    np.save("own/audio/0001.npy", np.full((1, 3), 1))
    dataset = zoo.load_data("own")
    assert [dataset.modalities["audio"][row][:, 0].tolist() for row in range(3)] == [
        [1],
        [2, 2],
        [],
    ]
    assert [dataset.modalities["pose"][row][:, 0].tolist() for row in range(3)] == [[5, 6], [], [7]]
    assert dataset.dropped == [("gone", "it has none of the modalities")]
    assert "audio is absent for 2 id(s): 1, gone." in dataset.notes
    np.save("own/audio/1.npy", np.ones((2, 4)))
    with pytest.raises(ZooError, match=r"the id 1 has the shape \(2, 4\)"):
        zoo.load_data("own")
    Path("own/audio/1.npy").write_bytes(b"broken")
    assert any("1.npy is damaged" in note for note in zoo.load_data("own").notes)


def test_a_column_of_paths_and_a_table_for_each_split():
    Path("set/arrays").mkdir(parents=True)
    for number, split in enumerate(["train", "dev", "test"]):
        np.save(f"set/arrays/{number}.npy", [number, 0.5])
        header = ["video_id", "clip_id", "face_path", *(["label"] if number < 2 else [])]
        write_rows(
            f"set/{split}.csv", [header, [split, "01", f"arrays\\{number}.npy", 0.5][: len(header)]]
        )
    dataset = zoo.load_data("set")
    assert (dataset.split.tolist(), dataset.ids[1]) == (["train", "valid", "test"], "dev$_$01")
    assert dataset.modalities["face"].values[:, 0].tolist() == [0, 1, 2]
    np.testing.assert_array_equal(dataset.columns["label"], [0.5, 0.5, np.nan])


def test_a_model_reads_new_rows_with_its_training_options():
    rng = np.random.default_rng(0)
    rows = [[f"s{n}", *rng.normal(size=3)] for n in range(30)]
    data = {"source": write_rows("train.csv", [["clip", "a", "b", "mood"], *rows])}
    data |= {"columns": {"id": "clip"}, "features": {"x": ["a"], "y": ["b"]}, "targets": "mood"}
    run = zoo.train("lmf", data=data, epochs=1)
    new = zoo.predict(
        run.folder, write_rows("new.csv", [["b", "clip", "a"], [rows[3][2], "s3", rows[3][1]]])
    )
    np.testing.assert_allclose(new.scores[0], run.model.predict("train.csv").scores[3], atol=1e-5)
    greedy = zoo.compose("lmf", data=data | {"features": {"x": ["a"], "y": "*"}})
    assert greedy.inputs["y"].columns == ("a", "b")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(ZooError, match=r'pip install ".\[tables\]"'):
        load(CLEAN)


def texts_table(texts, delimiter, last=True):
    numbers = {"id": [f"s{n}" for n in range(len(texts))], "label": np.arange(len(texts)) + 0.5}
    columns = numbers | {"text": texts} if last else {"text": texts} | numbers
    return write_table("t.tsv" if delimiter == "\t" else "t.csv", columns, delimiter)


@given(
    st.lists(
        st.sampled_from(['"so', 'be it"', '"No" he said', '5" nails', '"', "plain words"]),
        min_size=3,
    ),
    st.sampled_from(",\t;"),
    st.booleans(),
)
def test_stray_quotes_in_unquoted_text_swallow_no_row(texts, delimiter, last):
    texts = ["some words", *texts, "more words"]
    dataset = zoo.load_data(texts_table(texts, delimiter, last))
    assert dataset.transcripts.tolist() == texts


@given(st.lists(st.text(' ",\n\tab1', max_size=12).map(lambda text: f"I {text} do"), min_size=2))
def test_properly_quoted_text_is_read_as_written(texts):
    rows = [[f"s{n}", text, n + 0.5] for n, text in enumerate(texts)]
    dataset = zoo.load_data(write_rows("t.csv", [["id", "text", "label"], *rows]))
    assert dataset.transcripts.tolist() == texts


def test_a_quote_that_may_hide_rows_is_refused_by_its_line():
    text = 'id,text,label\na,so it is,1.5\nb,"open\nc,row three,2.5\nd,shut",3.5\n'
    with pytest.raises(ZooError, match="line 3 opens a quote"):
        load(text)
    assert len(load(text, multiline=True)) == 2


@pytest.mark.parametrize(
    "names",
    [
        ["1.1", "1.10", "1.2"],
        ["007", "010", "7"],
        ["False", "True"],
        ["AB", "Ab", "Cd"],
        ["1", "2", "3+"],
        ["false", "mixed", "true"],
        ["+", "-"],
        ["AS", "EU", "NA"],
        ["16777216", "16777217"],
        ["anger", "none"],
    ],
)
@pytest.mark.parametrize("mark", ["", "?", "NaN", "n/a"])
def test_classes_keep_their_names_and_a_missing_mark_is_none(names, mark):
    label = np.resize([*names, mark], 60)
    source = write_table(
        "t.csv", {"label": label} | numbered("a", np.random.default_rng(0).random((60, 2)))
    )
    model = zoo.compose("concat", head="classification", data=source)
    assert sorted(model.head.target.classes) == sorted(names)
    assert zoo.evaluate(model, source, split="all")["samples"] == (label != mark).sum()


def test_padded_numbers_are_classes_unless_regression_is_asked_for():
    columns = {"label": np.resize(["007", "010"], 40), "a_0": np.random.default_rng(0).random(40)}
    source = write_table("t.csv", columns)
    assert zoo.compose("concat", data=source).head.target.classes == ("007", "010")
    assert zoo.compose("concat", head="regression", data=source).head.centre.item() in (7, 10)


@pytest.mark.parametrize(
    "cells",
    [
        ["1,200.5", "3,000", "-2"],
        ["1.200,5", "3.000", "-2"],
        ["1 200,5", "3 000", "−2"],
        ["$1,200.50", "$3,000", "-$2"],
        ["1'200.5", "3'000", "(2)"],
        ["120050%", "300000%", "-200%"],
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_numbers_as_people_type_them(cells, order):
    columns = {f"a_{k}": [cell] for k, cell in list(enumerate(cells))[::order]}
    dataset = zoo.load_data(write_table("t.csv", {"id": ["s"]} | columns, ";"))
    assert dataset.modalities["a"].values.tolist() == [[1200.5, 3000, -2]]


@pytest.mark.parametrize("cell", ["speaker0", "subject_1", "target", "text"])
def test_a_row_of_data_is_never_taken_for_the_header(cell):
    columns = {"clip": ["c1", "c2"], "who": [cell, "bo"], "a_0": [1.5, 2], "a_1": [2.5, 3]}
    assert zoo.load_data(write_table("t.csv", columns)).modalities["a"].values.tolist() == [
        [1.5, 2.5],
        [2, 3],
    ]


@given(st.data())
def test_a_mangled_table_gives_a_result_or_a_clear_error(data):
    text = CLEAN
    for _ in range(data.draw(st.integers(1, 4))):
        place = data.draw(st.integers(0, len(text)))
        piece = data.draw(st.sampled_from(['"', ",", "\n", "\t", "\0", "#", "", "1e999", "label"]))
        text = text[:place] + piece + text[place + data.draw(st.integers(0, 9)) :]
    Path("data.csv").write_text(text)
    with suppress(ZooError):
        assert zoo.data_info("data.csv")["samples"] <= text.count("\n") + 1
