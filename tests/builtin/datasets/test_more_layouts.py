"""Tensors, dialogue pickles, MERBench and MELD, on synthetic fixtures."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import zoo
from helpers import write_table
from zoo import ZooError
from zoo.data import Source
from zoo_plugins.datasets.meld import MELD


@pytest.mark.parametrize("zipped", [True, False])
def test_a_dict_of_tensors(zipped):
    content = {"audio": torch.ones(6, 3).bfloat16(), "vision": torch.ones(6, 4, 2)}
    content |= {"label": torch.arange(6) / 2, "id": list("abcdef")}
    torch.save(content, "t.pt", _use_new_zipfile_serialization=zipped)
    dataset = zoo.load_data("t.pt")
    shapes = {name: (m.kind, m.width) for name, m in dataset.modalities.items()}
    assert shapes == {"audio": ("vector", 3), "vision": ("sequence", 2)}
    assert (dataset.ids[5], dataset.columns["label"][5]) == ("f", 2.5)


def dialogues(names, *parts):
    """A function of the turn stands for a dict by dialogue."""
    content = [{n: list(map(p, range(7))) for n in names} if callable(p) else p for p in parts]
    Path("t.pkl").write_bytes(pickle.dumps(content, 2))
    return zoo.load_data("t.pkl")


def vectors(width):
    return lambda turn: np.full(width, turn + 0.5)


def test_iemocaps_dialogues():
    names = ["Ses01F_a", "Ses05M_b"]
    turns = (str, lambda t: "MF"[t % 2], lambda t: t % 6, *map(vectors, (4, 3, 2)), str)
    dataset = dialogues(names, *turns, {names[0]}, {names[1]})
    assert {n: m.width for n, m in dataset.modalities.items()} == {
        "text": 4,
        "audio": 3,
        "vision": 2,
    }
    row = {name: column[12] for name, column in dataset.columns.items()}
    assert row == {"conversation": names[1], "order": 5, "speaker": "F", "label": "frustrated"}
    assert (dataset.groups[12], dataset.split[12]) == (names[1], "test")
    assert dataset.modalities["audio"][12][0, 0] == 5.5
    assert len(set(dataset.ids)) == 14
    with pytest.raises(ZooError, match="in two splits"):
        dialogues(names, *turns, names, names[1:])


def test_melds_dialogues_in_two_layouts():
    speaker, sentiment = (lambda t: np.eye(9)[t].tolist()), [0, 1, 2, 2, 1, 2, 2].__getitem__
    first = (int, speaker, int, vectors(4), vectors(3), str, [0], [1], sentiment)
    second = (speaker, int, sentiment, *[vectors(4)] * 4, str, [0], [1], [])
    for parts in (first, second):
        dataset = dialogues([0, 1], *parts)
        row = [dataset.columns[name][4] for name in ("emotion", "sentiment", "speaker")]
        assert row == ["joy", "positive", "4"]
        assert dataset.label_sets[0].columns == ("emotion",)


def merbench(folders, **corpora):
    for folder in folders:
        Path("set/features", folder).mkdir(parents=True)
        for number, name in enumerate(n for corpus in corpora.values() for n in corpus):
            np.save(f"set/features/{folder}/{name}.npy", np.full(3, number))
    np.savez_compressed("set/label-6way.npz", **{f"{k}_corpus": v for k, v in corpora.items()})


def test_merbench_with_emotion_valence_and_several_tests():
    train = {"a": {"emo": "sad", "val": -1.5}, "b": {"emo": "happy", "val": "2.5"}}
    tests = {f"test{k}": {f"t{k}": {"emo": "sad", "val": -10}} for k in (1, 2)}
    merbench(["voice-UTT", "face-UTT"], train=train, **tests)
    write_table("set/transcription.csv", {"name": ["a"], "sentence": ["made up"]})
    for source in ("set", "set/label-6way.npz"):
        dataset = zoo.load_data(source)
        assert list(dataset.modalities) == ["face_utt", "voice_utt"]
        assert list(dataset.split) == ["train", "train", "test"]
        np.testing.assert_array_equal(dataset.columns["valence"], [-1.5, 2.5, np.nan])
    other = zoo.load_data("set", test="test2", features={"audio": "voice-UTT"})
    assert (other.ids[2], other.modalities["audio"][2][0, 0]) == ("t2", 3)


def test_merbench_without_emotions_and_with_many_features():
    merbench(list("abcdefg"), train={"a": {"emo": 0, "val": 0.5}}, val={"b": {"emo": 0, "val": 1}})
    with pytest.raises(ZooError, match="Name those to use"):
        zoo.load_data("set")
    assert list(zoo.load_data("set", features={"audio": "a"}).columns) == ["valence"]


def meld():
    for split in ("train", "dev", "test"):
        columns = {"Utterance": [f"{split} it\x92s", "so"], "Speaker": ["Ann", "Bo"]}
        columns |= {"Emotion": ["joy", "fear"], "Sentiment": ["positive", "negative"]}
        keys = {"Dialogue_ID": [0, 0], "Utterance_ID": [0, 2]}
        write_table(f"set/{split}_sent_emo.csv", columns | keys)


def test_melds_tables():
    meld()
    dataset = zoo.load_data("set")
    assert list(dataset.modalities) == ["text"]
    assert dataset.modalities["text"][0][0] == "train it’s"
    assert (len(set(dataset.ids)), len(set(dataset.groups))) == (6, 3)
    row = [dataset.columns[name][3] for name in ("conversation", "order", "speaker")]
    assert (row, dataset.split[3]) == (["dev_dia0", 2, "Bo"], "valid")
    assert dataset.label_sets[0].columns == ("Emotion",)
    assert zoo.load_data("set", targets="Sentiment").label_sets[0].columns == ("Sentiment",)


def test_melds_clips_are_paired_within_their_split():
    meld()
    clips = [Path("set/train_splits/dia0_utt2.mp4"), Path("set/dev_splits_complete/dia0_utt0.mp4")]
    for clip in clips:
        clip.parent.mkdir()
        clip.touch()
    video = MELD().read(Source(Path("set"))).modalities["video"]
    assert video.lengths.tolist() == [0, 1, 1, 0, 0, 0]
    assert list(video.values) == [str(clip.absolute()) for clip in clips]
