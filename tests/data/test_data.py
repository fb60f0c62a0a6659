"""The .npz layout, and the defaults for tasks, splits, normalisation and absence."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import arrays, saved
from zoo import ZooError
from zoo.config import DataConfig
from zoo.data import Modality, modality, unpad
from zoo.data.ranges import moments
from zoo.data.splits import complete_split
from zoo.model.experiment import prepare
from zoo.plugins.catalog import default_catalog


def test_every_form_of_a_sequence_gives_the_same_data():
    data = arrays(20, widths={"audio": 3})
    samples = [steps[:n] for steps, n in zip(data["audio"], data["audio_lengths"], strict=True)]
    front = np.stack([np.pad(steps, [(12 - len(steps), 0), (0, 0)]) for steps in samples])
    forms = [
        saved(data, "padded.npz"),
        saved({"audio": data["audio"]}, "no_lengths.npz"),
        saved({"audio": front}, "front.npz"),
        saved(data | {"audio": np.concatenate(samples).astype(np.float64)}, "ragged.npz"),
        saved({"audio": np.array(samples, dtype=object)}, "objects.npz"),
        {"audio": samples},
    ]
    for form in forms:
        audio = zoo.load_data(form).modalities["audio"]
        np.testing.assert_array_equal(audio.lengths, data["audio_lengths"])
        np.testing.assert_array_equal(audio.values, np.concatenate(samples))


def test_an_aligned_file_gets_one_span_for_each_sample():
    text, audio = np.zeros((2, 3, 6, 1))
    text[0, :2], audio[0, :4] = 1, 1  # the last two words are unknown
    text[1, 1:3], audio[1, :3] = 1, 1  # the first word is unknown
    text[2, :5] = 1  # there is no audio
    found = unpad({"text": text, "audio": audio})
    assert [m.lengths.tolist() for m in found.values()] == [[4, 3, 5], [4, 3, 0]]


def test_unaligned_arrays_of_one_size_keep_their_own_lengths_also_when_predicted_alone():
    rng = np.random.default_rng(0)
    lengths = {"text": rng.integers(2, 6, 30), "audio": rng.integers(12, 20, 30)}
    lengths["audio"][0] = lengths["text"][0] + 1
    data = {
        k: rng.normal(size=(30, 20, 2)) * (np.arange(20) < n[:, None])[..., None]
        for k, n in lengths.items()
    }
    assert (zoo.load_data(data).modalities["text"].lengths == lengths["text"]).all()
    model = zoo.compose("lmf", data=data | {"label": rng.normal(size=30)})
    alone = model.predict({name: values[:1] for name, values in data.items()})
    np.testing.assert_allclose(alone.scores[0], model.predict(data).scores[0], atol=1e-5)


def test_another_column_is_metadata_unless_it_is_named():
    data = arrays() | {"rating": np.arange(60.0)}
    assert zoo.data_info(data)["metadata"] == ["rating"]
    assert "rating" not in zoo.compose("df", data=data).inputs
    chosen = {"data.modalities": ["rating", "text"]}
    assert list(zoo.compose("df", data=data, overrides=chosen).inputs) == ["rating", "text"]
    with pytest.raises(ZooError, match="both an input and a target"):
        zoo.compose("df", data=data, overrides=chosen | {"data.targets": "rating"})
    with pytest.raises(ZooError, match="Unknown modality 'label'"):
        zoo.compose("df", data=data, overrides={"data.modalities": ["label", "text"]})


def test_keys_and_splits_may_be_spelled_as_people_do():
    data = arrays(20)
    split = np.resize(["Training", " train", "TRAIN", "dev", "Test"], 20).astype(object)
    loose = {k: v for k, v in data.items() if k not in ("label", "split")}
    dataset = zoo.load_data(saved(loose | {"Label": data["label"][:, None], "SPLIT": split}))
    assert dataset.split.tolist() == data["split"].tolist()
    np.testing.assert_array_equal(dataset.columns["label"], data["label"])


@pytest.mark.parametrize(
    ("labels", "task"),
    [
        (["good", "bad"], "classification"),
        ([0.0, 1.0], "classification"),
        ([True, False], "classification"),
        ([0, 1, 2], "classification"),
        ([[0, 1], [1, 1]], "multilabel"),
        ([0.5, 2.0], "regression"),
        ([[0.5, 1], [2, 3]], "regression"),
    ],
)
def test_the_task_follows_from_the_labels(labels, task):
    data = arrays() | {"label": np.resize(labels, (60, *np.shape(labels)[1:]))}
    head = zoo.compose("df", data=data).head
    assert (head.task, head.target.metrics) == (task, None)


@pytest.mark.parametrize("labels", [[1, 2, 3], [-1, 0, 1], [0, 2, 10]])
def test_other_whole_numbers_ask_for_a_head(labels):
    data = arrays() | {"label": np.resize(labels, 60)}
    with pytest.raises(ZooError, match="--head"):
        zoo.compose("df", data=data)
    assert zoo.compose("df", head="classification", data=data).head.target.classes == tuple(
        map(str, labels)
    )
    assert zoo.compose("df", head="regression", data=data).head.target.outputs == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"label": np.zeros(59)}, "label has 59"),
        ({"text_lengths": np.full(60, 7)}, "lengths of text must be.*0 to its 6 steps"),
        ({"text_lengths": np.ones(3, int)}, "text has 60 samples"),
        ({"text": np.ones((70, 5))}, "`text`.*lengths add up to"),
        ({"txt_lengths": np.ones(60, int)}, "no array `txt`"),
        (
            {"image": np.ones((60, 3, 8, 8))},
            r"image must hold numbers as \[samples, steps, width\]",
        ),
        ({"words": np.full((60, 2), "a")}, "`words`.*real numbers"),
        ({"split": np.full(60, "tarin")}, "Did you mean 'train'"),
        ({"split": np.full(60, "test")}, "train split has no labelled rows"),
        ({"metrics": np.array("sentimant")}, "Did you mean 'sentiment'"),
        ({"label": np.full(60, "same")}, "1 distinct value"),
    ],
)
def test_bad_arrays_get_a_message_with_the_cause(change, message):
    with pytest.raises(ZooError, match=message):
        zoo.compose("df", data=saved(arrays() | change))


@given(st.floats(0, 0.999), st.booleans())
def test_a_damaged_file_is_reported(position, truncate):
    content = bytearray(Path(saved(arrays(5, steps=40))).read_bytes())
    cut = int(position * len(content))
    content[cut:] = b"" if truncate else bytes(len(content) - cut)
    Path("data.npz").write_bytes(content)
    with pytest.raises(ZooError, match=r"data\.npz"):
        zoo.load_data("data.npz")


@given(st.lists(st.integers(1, 12), min_size=3, max_size=20), st.integers(0, 99))
def test_a_drawn_split_keeps_groups_apart_whatever_the_order_of_rows(sizes, seed):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    dataset = zoo.load_data({"x": np.ones((len(groups), 1)), "group": groups})
    split = complete_split(dataset, DataConfig(split_seed=seed))
    assert set(split) == {"train", "valid", "test"}
    assert all(len(set(split[groups == group])) == 1 for group in set(groups))
    order = np.random.default_rng(seed).permutation(len(groups))
    assert (complete_split(dataset.take(order), DataConfig(split_seed=seed)) == split[order]).all()


def test_a_drawn_split_follows_the_split_seed_alone():
    def split(**overrides):
        return prepare("df", arrays(100, split=False), overrides, default_catalog()).split

    assert Counter(split()) == {"train": 68, "valid": 12, "test": 20}
    assert (split() == split(**{"train.seed": 5})).all()
    assert (split() != split(**{"data.split_seed": 5})).any()


def test_a_missing_validation_split_is_cut_from_train():
    given_split = np.resize(["train", "train", "test"], 60)
    split = complete_split(zoo.load_data(arrays() | {"split": given_split}), DataConfig())
    assert ((split == "test") == (given_split == "test")).all()
    assert (split == "valid").sum() == 6


@given(st.lists(st.integers(0, 9), min_size=2, max_size=12), st.integers(0, 99))
def test_moments_match_numpy_over_finite_training_steps(lengths, seed):
    rng = np.random.default_rng(seed)
    lengths[0] = 4
    steps = (1e4 + rng.normal(size=(sum(lengths), 3))).astype(np.float32)
    steps[2:, 0][rng.random(len(steps) - 2) < 0.3] = np.inf
    steps[:, 2] = 0.1
    data, rows = Modality.from_steps(steps, lengths), np.arange(0, len(lengths), 2)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(modality, "_BLOCK_VALUES", 16)
        mean, deviation = moments(data, rows)
    chosen = np.ma.masked_invalid(np.concatenate([data[row] for row in rows]).astype(np.float64))
    np.testing.assert_allclose(mean, chosen.mean(axis=0))
    np.testing.assert_allclose(deviation[:2], chosen.std(axis=0)[:2])
    assert deviation[2] == 0


def test_a_non_finite_value_acts_as_the_training_mean():
    data = arrays()
    data["audio"][:, :, 1] = 7
    model = zoo.compose("lmf", data=data)
    assert model.normaliser_of["audio"].scale[1] == 1
    spoilt, filled = data["audio"].astype(np.float64), data["audio"].copy()
    spoilt[:4, 0, 0] = [np.nan, np.inf, -np.inf, 1e300]
    filled[:4, 0, 0] = model.normaliser_of["audio"].mean[0].item()
    assert zoo.data_info(data | {"audio": spoilt})["modalities"]["audio"]["non_finite"] == 4
    np.testing.assert_array_equal(
        *(model.predict(data | {"audio": a}).scores for a in (spoilt, filled))
    )


def test_demo_is_seeded_varied_in_length_and_in_range():
    first, second = zoo.load_data("demo"), zoo.load_data("demo")
    assert (first.digests == second.digests).all()
    assert (first.digests != zoo.load_data("demo", seed=1).digests).all()
    assert all(len(set(m.lengths)) > 5 for m in first.modalities.values())
    assert np.abs(first.columns["sentiment"]).max() <= 3
    assert not zoo.data_info("demo")["warnings"]
