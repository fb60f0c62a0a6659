"""Rows as turns in conversations. All data here is synthetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import numbered, write_table
from zoo.config import Config, DataConfig, as_in_format_1
from zoo.data import NO_ROW, write_dataset
from zoo.data.splits import complete_split
from zoo.errors import ZooError, ZooWarning
from zoo.model.targets import selected
from zoo_plugins.datasets.conversations import turns_in

LEVELS = {"train": 0, "valid": 1, "test": 2}


def load(**keys):
    count = len(next(iter(keys.values())))
    return zoo.load_data({"audio": np.random.default_rng(0).random((count, 3)), **keys})


def previous(dataset):
    return dataset.turns.earlier(1)[:, 0].tolist()


@given(
    st.lists(st.tuples(st.sampled_from(["", "a", "b"]), st.sampled_from(list(LEVELS))), min_size=1),
    st.randoms(),
)
def test_neighbours_equal_a_search_through_all_rows(rows, random):
    talks, split = zip(*rows, strict=True)
    order = random.sample(range(100), len(rows))
    turns = load(conversation=talks, split=split, order=order).turns
    for row, (earlier, later) in enumerate(zip(turns.earlier(3), turns.later(2), strict=True)):
        seen = [
            other
            for other in np.argsort(order)
            if talks[other] == talks[row] != "" and LEVELS[split[other]] <= LEVELS[split[row]]
        ]
        assert list(earlier) == ([NO_ROW] * 3 + [k for k in seen if order[k] < order[row]])[-3:]
        assert list(later) == ([k for k in seen if order[k] > order[row]] + [NO_ROW] * 2)[:2]


@pytest.mark.parametrize("form", ["{}[{}]", "{}$_${}", "{}_{}"])
@pytest.mark.parametrize("grouped", [True, False])
def test_a_benchmarks_ids_give_conversation_and_order(form, grouped):
    videos = np.repeat([f"synthetic-{k}" for k in range(8)], 3)
    ids = [form.format(*pair) for pair in zip(videos, [10, 2, 9] * 8, strict=True)]
    assert previous(load(id=ids, **({"group": videos} if grouped else {})))[:6] == [
        *(2, NO_ROW, 1),
        *(5, NO_ROW, 4),
    ]


def test_other_ids_that_count_within_a_conversation():
    for ids in (["v_10.5_12.0", "v_9.5_10.5"], ["v_utt10", "v_utt9"]):
        assert previous(load(id=ids, group=["v", "v"])) == [1, NO_ROW]
    found = turns_in(np.array(["Ses01F_script01_1_M003", "Ses02M_impro04_F000"]))
    assert list(found["conversation"]) == ["Ses01F_script01_1", "Ses02M_impro04"]
    assert list(found["speaker"]) == ["M", "F"]


def test_the_defaults_are_the_group_and_the_files_order():
    assert previous(load(group=["a", "b", "a"], id=["z", "y", "x"])) == [NO_ROW, NO_ROW, 0]
    assert previous(load(label=[0, 1])) == [NO_ROW, NO_ROW]
    assert previous(load(group=["a"] * 3, order=["t10", "t9", "t1"])) == [1, 2, NO_ROW]
    with pytest.raises(ZooError, match="have no order"):
        previous(load(group=["a"] * 2, order=[1, np.nan]))


def test_dialogues_that_are_numbered_anew_in_each_split_are_distinct():
    data = load(conversation=[0] * 4, order=[0, 1, 0, 1], split=["train"] * 2 + ["test"] * 2)
    assert previous(data) == [NO_ROW, 0, NO_ROW, 2]


@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["Conversation", "Order", "Speaker"], {}),
        (["Dialogue_ID", "Utterance_ID", "Speaker"], {}),
        (["call", "at", "who"], {"conversation": "call", "order": "at", "speaker": "who"}),
    ],
)
def test_a_table_and_its_converted_form_keep_the_roles(names, options, tmp_path):
    cells = [[7, 7, 8, 8], [1, 0, 0, 1], ["Ann", "Bo", "Ann", "Cy"]]
    columns = {"label": [0, 1, 0, 1], "height": [0.5, 1.5, 2.25, 3.5]}
    write_table(tmp_path / "talks.csv", dict(zip(names, cells, strict=True)) | columns)
    read = zoo.load_data("talks.csv", columns=options or None)
    write_dataset(read, tmp_path / "talks.safetensors")
    for data in (read, zoo.load_data("talks.safetensors")):
        assert data.modalities["table"].columns == ("height",)
        assert previous(data) == [1, NO_ROW, NO_ROW, 2]
        assert list(data.turns.speakers) == cells[2]


def test_columns_of_those_names_keep_their_other_uses(tmp_path):
    columns = {"speaker": list("aabb"), "order": [3, 4, 1, 2], "label": [0, 1, 0, 1]}
    write_table(tmp_path / "t.csv", columns | numbered("audio", np.eye(4)))
    assert list(zoo.load_data("t.csv").groups) == list("aabb")
    for options in ({"modalities": ["order"]}, {"features": {"order": "order"}}):
        values = zoo.load_data("t.csv", **options).modalities["order"].values
        assert values.ravel().tolist() == columns["order"]


@pytest.mark.parametrize("target", ["speaker", "who"])
def test_a_speaker_that_is_the_target_is_unknown(target):
    data = load(speaker=list("abab"), who=list("abab"), group=list("xxyy"), label=[0, 1, 0, 1])
    assert not any(selected(data, DataConfig(targets=[target])).turns.speakers)


def test_a_run_of_the_first_format_keeps_its_split():
    config, data = as_in_format_1(Config()).data, load(conversation=np.arange(40) // 4)
    assert list(complete_split(data, config)) == list(complete_split(load(x=range(40)), config))


@pytest.mark.parametrize("folds", [None, 3])
@pytest.mark.parametrize(
    ("groups", "note", "apart"),
    [
        ({}, "keeps each conversation whole", False),
        ({"group": np.arange(96) % 2}, "Most groups are linked", False),
        ({"group": np.arange(96) // 8 * 2 + np.arange(96) % 2}, "keeps groups together", True),
    ],
)
def test_a_conversation_never_crosses_a_drawn_split(groups, note, apart, folds):
    data = load(conversation=np.arange(96) // 4, **groups)
    with pytest.warns(ZooWarning, match=note):
        split = complete_split(data, DataConfig(cv_folds=folds))
    assert set(split) == set(LEVELS)
    assert all(len(set(own)) == 1 for own in split.reshape(-1, 8 if apart else 4))
