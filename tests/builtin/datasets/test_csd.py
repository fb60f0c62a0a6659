import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import layouts
import zoo
from layouts import write_csd
from zoo import ZooError
from zoo_plugins.datasets.intervals import Timed, mean_within

intervals = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 5)), max_size=12).map(
    lambda rows: np.array([(start / 2, (start + length) / 2) for start, length in rows]).reshape(
        -1, 2
    )
)


def test_the_hand_test():
    frames = Timed(np.array([[1.0], [3], [8]]), np.array([[0.0, 1], [1, 2], [2, 3]]))
    means, counts = mean_within(np.array([[0.9, 2], [2, 2], [3, 4]]), frames)
    assert (means[:, 0].tolist(), counts.tolist()) == ([2, 0, 0], [2, 0, 0])


@given(intervals, intervals)
def test_alignment_matches_a_loop_and_a_bad_frame_spoils_only_its_words(words, spans):
    features = np.random.default_rng(0).normal(size=(len(spans), 2))
    features[:1, 0] = -np.inf
    means, _ = mean_within(words, Timed(features, spans).in_order())
    for (start, end), mean in zip(words, means, strict=True):
        inside = [
            f
            for f, (a, b) in zip(features, spans, strict=True)
            if min(b, end) - max(a, start) > 1e-5
        ]
        np.testing.assert_allclose(mean, np.mean(inside, axis=0) if inside else 0)


@pytest.fixture
def folder():
    spoken = [(0, 1, [b"a"]), (1, 2, [b"sp"]), (2, 3, [b"b"]), (5, 6, [b"c"])]
    frames = [(0, 1, [1.0]), (1, 2, [2.0]), (2, 2.5, [3.0]), (2.5, 3, [5.0])]
    labels = [(5, 6, [0.5]), (4, 4, [1.0]), (0, 3, [1.5]), (8, 9, [2.0])]
    write_csd("set/Words.csd", "words", dict.fromkeys(["v", "mute", "unlisted"], spoken))
    write_csd("set/COVAREP.csd", "COVAREP", dict.fromkeys(["v", "unlisted", "unlabelled"], frames))
    write_csd(
        "set/Labels.csd",
        "Opinion Segment Labels",
        {"v": labels, "mute": labels[:1], "unlisted": labels[:1]},
    )
    Path("folds.json").write_text(
        json.dumps({"A": {"test": ["other"]}, "B": {"train": ["v"], "test": ["mute"]}})
    )
    return "set"


def test_every_dropped_sample_has_its_reason_and_row_numbers_are_kept(folder, cli):
    dataset = zoo.load_data(folder, folds="folds.json")
    assert dataset.ids.tolist() == ["v[0]", "v[2]"]
    assert dict(dataset.dropped) == {
        "mute[0]": "its video is not in COVAREP.csd",
        "unlabelled": "the video is not in Labels.csd, Words.csd",
        "unlisted[0]": "its video is in no fold",
        "v[1]": "its interval is empty",
        "v[3]": "no word overlaps its interval",
    }
    shown = cli("data", "info", folder, "--set", "data.folds=folds.json").out
    assert all(sample in shown and reason in shown for sample, reason in dataset.dropped)


def test_a_pause_leaves_all_modalities_or_none_and_a_silent_segment_is_masked(folder):
    def read(**options):
        dataset = zoo.load_data(folder, folds="folds.json", **options)
        audio = dataset.modalities["audio"]
        return dataset.transcripts[1], audio.lengths.tolist(), audio.values[:, 0].tolist()

    assert read() == ("a b", [0, 2], [1, 4])
    assert read(pauses=True) == ("a sp b", [0, 3], [1, 2, 4])
    assert read(align="segments") == ("a b", [0, 4], [1, 2, 3, 5])


def test_entries_that_were_already_aligned_come_in_numeric_order():
    write_csd("set/Labels.csd", "Labels", {f"-7_x[{k}]": [(k, k + 2, [k / 2])] for k in range(11)})
    frames = {f"-7_x[{k}]": [(t, t + 1, [float(t)]) for t in (k, k + 1)] for k in range(11)}
    write_csd("set/pose.csd", "pose", frames)
    dataset = zoo.load_data("set")
    assert dataset.ids.tolist() == list(frames)
    assert dataset.modalities["pose"][9][:, 0].tolist() == [9, 10]
    assert dataset.label_sets[0].metrics is None


def test_separate_sentiment_and_emotion_files_are_joined_and_a_second_feature_set_is_optional():
    samples = layouts.make_samples((3, 2, 2))
    layouts.csd(samples, labels=lambda s: [0, 0, 0, 0, 0, s.clip / 3])
    Path("csd/CMU_MOSEI_Labels.csd").rename("emotions.csd")
    layouts.csd(samples)
    Path("emotions.csd").rename("csd/CMU_MOSEI_LabelsEmotions.csd")
    write_csd("csd/OpenFace2.csd", "OpenFace_2", {s.video: [(0, 2000, [1.0] * 7)] for s in samples})
    dataset = zoo.load_data("csd")
    assert [label_set.columns[-1] for label_set in dataset.label_sets] == [
        "sentiment",
        "fear",
        "fear",
    ]
    assert layouts.unused(dataset) == ["OpenFace2.csd"]
    assert zoo.load_data("csd", files={"vision": "OpenFace2.csd"}).modalities["vision"].width == 7


def test_damaged_or_partial_folders_are_reported(folder):
    with pytest.raises(ZooError, match="no features"):
        zoo.load_data("set/Labels.csd")
    audio = Path("set/COVAREP.csd")
    for content in (audio.read_bytes()[:2000], b""):
        audio.write_bytes(content)
        with pytest.raises(ZooError, match=r"COVAREP\.csd is (a )?damaged"):
            zoo.load_data(folder)
