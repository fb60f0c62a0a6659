"""No score comes from rows, groups or labels that the model has seen."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from helpers import numbered, said, write_table
from zoo import ZooError
from zoo.model.experiment import prepare
from zoo.plugins.catalog import default_catalog

MEMORISER = {"model": {"fusion": "df", "encoders": dict.fromkeys("ab", "identity")}}
MEMORISER["train"] = {"epochs": 12, "patience": 0, "lr": 0.02, "monitor": "accuracy"}


def noise(count=120, seed=0, width=12):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, count, width))
    return {"a": a, "b": 50 + 10 * b, "label": rng.integers(0, 2, count)}


def take(data, rows):
    return {key: values[rows] for key, values in data.items()}


def join(*parts):
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def resaved(data, how):
    change = {
        "as it is": lambda values: values,
        "6 decimals": lambda values: values.round(6),
        "2 decimals": lambda values: values.round(2),
        "float16": lambda values: values.astype(np.float16).astype(float),
    }[how]
    return data | {name: change(data[name]) for name in "ab"}


def split_of(data, **overrides):
    return prepare("df", data, overrides, default_catalog()).split


HOWS = st.sampled_from(["as it is", "6 decimals", "2 decimals", "float16"])


@given(HOWS, st.sampled_from(["drawn", "given", "groups", "folds"]), st.integers(0, 999))
def test_copies_of_a_row_are_never_on_two_sides(how, kind, seed):
    rng, base = np.random.default_rng(seed), noise(80, seed)
    rows = rng.integers(0, 80, 90)
    data, origin = join(base, resaved(take(base, rows), how)), np.r_[np.arange(80), rows]
    if kind == "given":
        data["split"] = rng.choice(["train", "valid", "test"], 170, p=[0.6, 0.2, 0.2])
    elif kind == "groups":
        data["group"] = rng.integers(0, 20, 170)
    split = split_of(data, **({"data.cv_folds": 3} if kind == "folds" else {}))
    assert all(len(set(split[origin == row]) - {""}) == 1 for row in range(80))
    if kind == "given":
        assert ((split == "test") == (data["split"] == "test")).all()
        assert "a copy of a held-out row" in " ".join(zoo.data_info(data)["warnings"])
    elif kind != "groups":
        assert "" not in split


def test_copies_are_kept_on_request_and_refused_if_nothing_else_is_left():
    data = join(noise(), noise(), noise(seed=1)) | {
        "split": np.repeat(["train", "test", "valid"], 120)
    }
    with pytest.raises(ZooError, match="Every train row has a copy"):
        split_of(data)
    assert (split_of(data, **{"data.duplicates": "keep"}) == data["split"]).all()


def test_validation_rows_that_repeat_the_test_rows_are_replaced():
    data = join(noise(), noise(40, 1), noise(40, 1))
    split = split_of(data | {"split": np.repeat(["train", "valid", "test"], [120, 40, 40])})
    assert (set(split[:120]), set(split[120:160])) == ({"train", "valid"}, {""})


@pytest.mark.parametrize("levels", [2, 5, 12])
def test_rows_that_agree_by_chance_are_no_copies(levels):
    rng = np.random.default_rng(0)
    data = {name: rng.integers(0, levels, (900, 1)) for name in "ab"} | {"label": rng.random(900)}
    data["a"] = np.hstack([data["a"], np.eye(3)[rng.integers(0, 3, 900)]])
    given_split = np.resize(["train", "train", "valid", "test"], 900)
    assert (split_of(data | {"split": given_split}) == given_split).all()


def test_a_short_phrase_may_recur_but_a_whole_text_is_a_copy():
    texts = [f"the story that is told in the row with number {n}" for n in range(90)]
    texts[:3], texts[3:5] = ["Oh no!"] * 3, [texts[5]] * 2
    data = {"text": np.array(texts), "label": np.arange(90) + 0.5}
    data["split"] = np.resize(["train", "valid", "test"], 90)
    config = {"model": {"fusion": "concat", "encoders": {"text": "embedding"}}}
    split = prepare(config, data, {}, default_catalog()).split
    assert split[:6].tolist() == ["train", "valid", "test", "", "", "test"]


@pytest.fixture(scope="module")
def memorised(tmp_path_factory):
    """A model that knows its training rows by heart, with ids and without."""
    folder, found = tmp_path_factory.mktemp("runs"), {}
    for named in (False, True):
        data = noise() | ({"id": np.array([f"s{n}" for n in range(120)])} if named else {})
        run = zoo.train(MEMORISER, data=data, output=folder / str(named))
        found[named] = zoo.load(run.folder), data, split_of(data)
    return found


@given(HOWS, st.booleans(), st.booleans(), st.sampled_from([None, "test"]), st.integers(0, 999))
def test_evaluation_scores_only_rows_that_training_has_not_seen(
    memorised, how, named, both, claimed, seed
):
    model, data, split = memorised[named]
    rng = np.random.default_rng(seed)
    rows, added = rng.permutation(120)[: rng.integers(30, 121)], int(rng.integers(1, 60))
    new = noise(added, seed + 1) | (
        {"id": np.array([f"n{n}" for n in range(added)])} if named else {}
    )
    mixed = resaved(join(take(data, rows), new), how)
    mixed |= {"split": np.full(len(rows) + added, claimed)} if claimed else {}
    overrides = {} if both else {"data.modalities": "a"}
    mixed = {key: values for key, values in mixed.items() if both or key != "b"}
    expected = (split[rows] == "test").sum() + added
    assert zoo.evaluate(model, mixed, overrides=overrides)["samples"] == expected


def test_ids_recognise_rows_whose_features_were_extracted_again(memorised):
    model, data, split = memorised[True]
    again = data | {"a": data["a"] + 0.3 * noise(seed=5)["a"]}
    assert zoo.evaluate(model, again)["samples"] == (split == "test").sum()
    assert "are the model's training or validation rows" in said(zoo.evaluate, model, again)
    assert "not test rows" in said(zoo.evaluate, model, again, split="all")
    with pytest.raises(ZooError, match="no test rows"):
        zoo.evaluate(model, take(again, split == "train"))


@pytest.mark.parametrize("named", [False, True])
def test_other_samples_that_are_numbered_alike_are_new(memorised, named):
    model, data, _ = memorised[named]
    assert zoo.evaluate(model, data | noise(seed=7))["samples"] == 120


@pytest.mark.parametrize("shared", [False, True])
def test_new_rows_of_a_training_group_are_no_test_rows_unless_training_shared_groups(shared):
    data = noise() | {"group": np.arange(120) // 10}
    data["split"] = np.resize(["train", "valid", "test"], 120)[
        np.arange(120) // (1 if shared else 10)
    ]
    new = noise(seed=1) | {"group": np.arange(120) // 5}
    expected = 120 if shared else 120 - 8 * 5
    assert zoo.evaluate(zoo.compose("df", data=data), new)["samples"] == expected


@settings(max_examples=3)
@given(HOWS, st.integers(0, 999))
def test_on_noise_labels_no_path_beats_chance(tmp_path_factory, how, seed):
    base = noise(300, seed)
    data, folder = join(base, resaved(base, how), base), tmp_path_factory.mktemp("out")
    run = zoo.train(MEMORISER, data=data, output=folder / "run")
    table = (
        {"label": data["label"]}
        | numbered("a", data["a"].round(5))
        | numbered("b", data["b"].round(5))
    )
    study = zoo.compare(
        [MEMORISER], data=data, seeds=1, workers=1, baselines=False, output=folder / "study"
    )
    scores = [
        run.metrics["test"]["accuracy"],
        zoo.evaluate(run.model, write_table(folder / "again.csv", table))["accuracy"],
        study.results["rows"][0]["test"]["accuracy"]["mean"],
    ]
    assert max(scores) < 0.7


def test_that_chance_is_beaten_if_copies_are_kept():
    data = join(*[noise(300)] * 3)
    assert (
        zoo.train(MEMORISER, data=data, overrides={"data.duplicates": "keep"}).metrics["test"][
            "accuracy"
        ]
        > 0.7
    )


@pytest.mark.parametrize(
    "disguise",
    [
        lambda y: {"y": y[:, None]},
        lambda y: {"extra": np.eye(3)[y]},
        lambda y: {"codes": np.repeat(7.5 - y[:, None, None], 4, axis=1)},
        lambda y: {"label_soft": np.eye(3)[y] + np.random.default_rng(0).random((120, 3))},
    ],
)
def test_the_label_in_another_form_is_no_input_unasked(disguise):
    label = np.arange(120) % 3
    data = noise() | {"label": label} | (extra := disguise(label))
    assert (
        list(zoo.compose("df", data=data).inputs)
        == list(zoo.data_info(data)["modalities"])
        == ["a", "b"]
    )
    assert next(iter(extra)) in said(zoo.compose, "df", data=data)
    asked = zoo.compose("df", data=data, overrides={"data.modalities": ["a", *extra]})
    assert list(asked.inputs) == ["a", *extra]


def test_a_function_of_a_numeric_label_is_no_input_but_a_strong_or_sparse_feature_is():
    data = noise()
    label, sparse = data["a"][:, :1], np.zeros((120, 1))
    sparse[7] = 1
    data |= {"label": label[:, 0], "scaled": 3 * label + 1, "sign": 1.0 * (label > 0)}
    data |= {"strong": label + 0.02 * data["a"][:, 1:2], "sparse": sparse, "constant": sparse * 0}
    assert list(zoo.compose("df", data=data).inputs) == ["a", "b", "strong", "sparse", "constant"]


def test_a_key_that_is_nearly_a_role_is_honoured_or_refused():
    groups = np.arange(120) // 10
    assert zoo.data_info(noise() | {"Groups": groups})["groups"] == 12
    with pytest.raises(ZooError, match="misspelt `group`"):
        zoo.load_data(noise() | {"gruop": groups})
    assert zoo.load_data(noise() | {"gruop": groups}, ignore="gruop").groups is None
