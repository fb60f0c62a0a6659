"""A file or folder of images, sounds or videos as a data set."""

from pathlib import Path

import pytest

import zoo


def read(*names):
    for name in names:
        Path("set", name).parent.mkdir(parents=True, exist_ok=True)
        Path("set", name).write_text(name)
    return zoo.load_data("set", extract=False)


def test_folders_give_labels_and_splits_in_either_order():
    found = read("train/cat/1.JPG", "train/dog/1.png", "dog/val/2.jpg", "train/cat/notes.txt")
    rows = zip(found.ids, found.columns["label"], found.split, strict=True)
    assert sorted(rows) == [
        ("dog/val/2", "dog", "valid"),
        ("train/cat/1", "cat", "train"),
        ("train/dog/1", "dog", "train"),
    ]
    assert [entry.names for entry in found.ledger if entry.fate == "unused"] == [
        ("train/cat/notes.txt",)
    ]


def test_files_of_one_name_are_one_sample_and_two_of_a_kind_are_two():
    found = read("a.wav", "a.jpg", "b.jpg", "b.png")
    assert found.ids.tolist() == ["a", "b", "b.png"]
    assert found.modalities["audio"].lengths.tolist() == [1, 0, 0]


def test_a_video_gives_vision_and_audio_unless_a_sound_stands_beside_it():
    found = read("a.mp4", "b.mp4", "b.wav").modalities
    assert [Path(name).name for name in found["vision"].values] == ["a.mp4", "b.mp4"]
    assert [Path(name).name for name in found["audio"].values] == ["a.mp4", "b.wav"]


def test_a_folder_of_other_files_is_not_media():
    with pytest.raises(zoo.ZooError):
        read("a.jpg", "b.txt", "c.txt")
