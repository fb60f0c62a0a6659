"""The forms that the benchmarks' own scripts write, the ledger, and reading new data alike."""

import shutil
from collections import Counter
from pathlib import Path

import h5py
import numpy as np
import pytest

import layouts
import zoo
from layouts import MODALITIES, dump, make_samples, unused, write_csd, write_h5
from zoo import ZooError
from zoo.data import Source
from zoo_plugins.datasets.csd import CSD
from zoo_plugins.datasets.lmf import LMF
from zoo_plugins.datasets.mfn import MFN
from zoo_plugins.datasets.misa import MISA
from zoo_plugins.datasets.mmsa import MMSA
from zoo_plugins.datasets.mult import MulT

EMOTIONS = ["neutral", "happy", "sad", "angry"]


@pytest.fixture
def samples():
    return make_samples((3, 2, 2))


def read(reader, path, reading=None, padding=None):
    """Read with what was decided earlier, and add this reading's decisions to `reading`."""
    source = Source(Path(path).resolve())
    source.reading, source.padding = {} if reading is None else reading, padding or {}
    return reader.read(source)


def lengths(dataset, name):
    return dataset.modalities[name].lengths.tolist()


def true_lengths(samples, name):
    return [len(s.steps[name]) for s in samples]


@pytest.mark.parametrize("options", [{}, {"reader": "mmsa-pickle"}])
def test_token_ids_beside_labels_are_mmsa_and_padding_is_no_word(samples, options):
    dataset = zoo.load_data(dump(layouts.tokenised_content(samples)), **options)
    assert lengths(dataset, "text") == [len(s.words) + 3 for s in samples]
    assert dataset.columns["sentiment"].tolist() == [s.label for s in samples]
    assert (dataset.ids[0], dataset.groups.tolist()) == ("-a_b_0_1", [s.video for s in samples])
    with pytest.raises(ZooError, match=r"text_bert.*data\.reader=mmsa-pickle"):
        read(MulT(), "data.pkl")
    assert set(lengths(read(MulT(), "data.pkl", {"format": 1}), "text")) == {14}


def test_without_features_the_text_is_the_token_ids_or_else_the_raw_text(samples):
    content, reading = layouts.tokenised_content(samples), {}
    dump(content, "whole.pkl")
    for part in content.values():
        del part["text"]
    text = read(MMSA(), dump(content), reading).modalities["text"]
    assert text[0][:, 0].tolist() == list(range(101, 104 + len(samples[0].words)))
    assert read(MMSA(), "whole.pkl", reading).modalities["text"].kind == "tokens"
    assert zoo.load_data("whole.pkl", text="tokens").modalities["text"].kind == "tokens"
    for part in content.values():
        del part["text_bert"]
        part["regression_labels"] = part.pop("labels")
    assert zoo.load_data(dump(content)).modalities["text"][0][0] == " ".join(samples[0].words)


def test_raw_text_of_an_aligned_file_has_a_step_for_each_word(samples):
    content = layouts.tokenised_content(samples)
    dataset = zoo.load_data(dump(content), text="raw")
    for name in ("audio", "vision"):
        expected = np.concatenate([s.steps[name] for s in samples])
        np.testing.assert_array_equal(dataset.modalities[name].values, expected)
    content["test"]["raw_text"][0] = "x"
    assert "1 sample(s) keep a step for each" in zoo.load_data(dump(content), text="raw").notes[0]


def test_words_beyond_the_last_token_get_steps_of_zeros(samples):
    sample = samples[0]
    content = layouts.tokenised_content([s for s in samples if len(s.words) <= len(sample.words)])
    part = {key: np.array(values[:1]) for key, values in content["train"].items()}
    for name in MODALITIES:
        part[name] = part[name][:, : len(sample.words) + 3]
    part["text_bert"] = part["text_bert"][:, :, : len(sample.words) + 3]
    part["raw_text"] = [" ".join([*sample.words, "two", "more"])]
    audio = zoo.load_data(dump({"test": part}), text="raw").modalities["audio"][0]
    np.testing.assert_array_equal(audio, np.pad(sample.steps["audio"], [(0, 2), (0, 0)]))


@pytest.mark.parametrize(
    ("codes", "column", "expected"),
    [
        ([0, 1, 2, 2], "polarity", ["negative", "neutral", "positive", "positive"]),
        ([0, 1, 1, 0], "class", [0, 1, 1, 0]),
        ([0, 1, 2, 5], "class", [0, 1, 2, 5]),
        (["no", "yes", "no", "no"], "class", ["no", "yes", "no", "no"]),
    ],
)
def test_stored_classes_are_labels_with_or_without_scores(samples, codes, column, expected):
    content = layouts.mmsa_content(samples)
    for part in content.values():
        part["classification_labels"] = codes * (len(part["id"]) // 4)
    assert zoo.load_data(dump(content)).columns[column].tolist() == expected * 6
    for part in content.values():
        del part["regression_labels"]
    target = zoo.compose("df", data=dump(content)).head.target
    assert (target.names, len(target.classes)) == ((column,), len(set(codes)))


@pytest.mark.parametrize("front", [False, True])
def test_lengths_counted_to_the_first_zero_step_are_measured_again(front):
    samples = make_samples((3, 2, 2), aligned=False)
    samples[0].steps["vision"] = np.float32([[1, 2], [0, 0], [3, 4]])
    samples[1].steps["vision"] = np.float32([[1, 2], [1, -1], [3, 4]])
    samples[3].steps["vision"] = np.float32([[0, 0], [5, 6]][:: -1 if front else 1])
    content = layouts.mmsa_content(samples, aligned=False, front=front)
    for part in content.values():
        sums = part["vision"].sum(axis=2).tolist()
        part["vision_lengths"] = [max(1, [*steps, 0].index(0)) for steps in sums]
    dataset = zoo.load_data(dump(content))
    assert lengths(dataset, "vision") == true_lengths(samples, "vision")
    assert lengths(read(MMSA(), "data.pkl", {"format": 1}), "vision")[:4] == [1] * 4


def test_other_stated_lengths_are_trusted_over_noisy_padding_and_zero_steps():
    samples = make_samples((3, 2, 2), aligned=False)
    samples[0].steps["audio"] = np.float32([[1, 2], [3, 4], [0, 0]])
    content = layouts.mmsa_content(samples, aligned=False)
    content["valid"]["audio"][content["valid"]["audio"] == 0] = 0.3
    assert lengths(zoo.load_data(dump(content)), "audio") == true_lengths(samples, "audio")


def test_ur_funny_pairs_are_two_classes_even_where_new_data_has_one(samples):
    def pairs(rows):
        entries = zip(layouts.misa_list(rows), rows, strict=True)
        return [(inputs, np.array([[s.clip % 2]])) for (inputs, _, _), s in entries]

    Path("funny").mkdir()
    for split, content in layouts.in_splits(samples, pairs).items():
        dump(content, f"funny/{split}.pkl")
    assert zoo.compose("df", data="funny").head.target.classes == ("0", "1")
    assert read(MISA(), "funny", reading := {}).columns["label"].tolist() == [0, 1] * 12
    assert read(MISA(), dump(pairs(samples[1:2])), reading).columns["label"].tolist() == [1]
    with pytest.raises(ZooError, match=r"Entry 24 of the list is not \(inputs, label\)"):
        zoo.load_data(dump(pairs(samples) + layouts.misa_list(samples)))


@pytest.mark.parametrize("present", [0, 1])
def test_iemocap_h5_folders_have_a_file_for_each_emotion(samples, present):
    layouts.mfn(samples)
    for split, rows in layouts.in_splits(samples, list).items():
        Path(f"h5/y_{split}.h5").unlink()
        for k, name in enumerate(EMOTIONS):
            sides = [present if s.clip == k else 1 - present for s in rows]
            write_h5(f"h5/{name}_{split}.h5", np.eye(2)[sides])
    dataset = zoo.load_data("h5")
    assert (list(dataset.modalities), dataset.label_sets[0].task) == ([*MODALITIES], "multilabel")
    assert dataset.columns["angry"].tolist() == [0, 0, 0, 1] * 6
    assert dataset.columns["emotion"].tolist() == EMOTIONS * 6


def test_an_h5_modality_that_lacks_a_split_is_left_out(samples):
    Path(layouts.mfn(samples), "text_train_emb.h5").unlink()
    dataset = zoo.load_data("h5", modalities=["audio", "vision"])
    assert lengths(dataset, "audio") == true_lengths(samples, "audio")
    reasons = {name: e.detail for e in dataset.ledger if e.fate == "unused" for name in e.names}
    assert reasons["text_test_emb.h5"] == "the train split has no file for text"


def test_csd_files_are_found_in_subfolders_and_aligned_copies_are_left_out(samples):
    flat = zoo.load_data(layouts.csd(samples))
    for path in sorted(Path("csd").glob("*.csd")):
        folder = Path("csd", "labels" if "Labels" in path.name else "features/sdk")
        folder.mkdir(parents=True, exist_ok=True)
        path.rename(folder / path.name)
    assert (zoo.load_data("csd").digests == flat.digests).all()
    write_csd("csd/aligned/All Labels.csd", "All Labels", {"c[0]": [(0, 1, [1.0])]})
    write_csd("csd/features/sdk/more.csd", "OpenFace", {"c": [(0, 1, [1.0])]})
    dataset = zoo.load_data("csd")
    assert (dataset.digests == flat.digests).all()
    assert unused(dataset) == ["aligned/All Labels.csd", "features/sdk/more.csd"]
    shutil.copytree("csd/labels", "csd/other")
    with pytest.raises(ZooError, match=r"labels/CMU.* and other/CMU.* play the same part"):
        zoo.load_data("csd")


def test_blank_words_and_words_with_spaces_stay_one_word_each():
    words, steps = ["new york", "", "is"], np.ones((3, 2))
    write_csd(
        "set/Words.csd", "words", {"v": [(t, t + 1, [w.encode()]) for t, w in enumerate(words)]}
    )
    for source in ("set", dump([((words, steps, steps), 0.5, "v[0]")])):
        assert zoo.load_data(source).modalities["text"][0][0] == "new_york _ is"


def add_to_pickle(content, rng, extras, depth):
    """Put each extra key into every dict at one level, of at most `depth`."""
    for name in extras:
        dicts = [content]
        for _ in range(rng.integers(depth + 1)):
            dicts = [v for d in dicts for k, v in d.items() if k not in extras]
        for target in dicts:
            target[name] = [np.ones((4, 2)), "text", 3, {"a": [1]}][rng.integers(4)]
    return dump(content)


def add_to_folder(folder, rng, extras):
    stored = sorted(Path(folder).glob("*.csd")) + sorted(Path(folder).glob("y_*.h5"))
    names = []
    for name in extras:
        form = ["{}.txt", "{}_train.h5", "{}/", "{}"][rng.integers(4 if stored else 3)]
        names.append(form.format(name).rstrip("/"))
        path = Path(folder, names[-1])
        if form == "{}":
            with h5py.File(stored[rng.integers(len(stored))], "a") as file:
                file[name] = [1]
        elif form == "{}/":
            path.mkdir()
        elif form == "{}.txt" or folder != "h5":
            path.write_text("notes")
        else:
            write_h5(path, np.arange(16))
    return names


def lmf_emotions(samples):
    return {name: layouts.lmf_content(samples, lambda s: [0, 1]) for name in ("sad", "happy")}


def misa_dict(samples):
    return layouts.in_splits(samples, layouts.misa_list)


def misa_folder(samples):
    Path("lists").mkdir()
    for split, content in misa_dict(samples).items():
        dump(content, f"lists/{split}.pkl")
    return "lists"


def entered(dataset):
    return Counter((e.kind, e.place, name) for e in dataset.ledger for name in e.names)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "write",
    [
        *(layouts.mmsa_content, layouts.tokenised_content, layouts.mult_content),
        *(layouts.lmf_content, lmf_emotions, misa_dict, misa_folder),
        *(layouts.mfn, layouts.mfn_mosi, layouts.csd),
    ],
)
def test_every_key_and_file_is_entered_once_and_extra_ones_as_unused(write, seed):
    rng, written = np.random.default_rng(seed), write(make_samples())
    extras = [f"{'Azq'[k % 3]}extra{k}" for k in rng.choice(99, 5, replace=False)]
    if isinstance(written, dict):
        plain = zoo.load_data(dump(written))
        dataset = zoo.load_data(add_to_pickle(written, rng, extras, int(write is not misa_dict)))
        keys = {*written, *(k for part in written.values() if isinstance(part, dict) for k in part)}
        assert keys - {"a"} <= {name for kind, _, name in entered(dataset) if kind == "column"}
    else:
        plain = zoo.load_data(shutil.copytree(written, "plain"))
        extras = add_to_folder(written, rng, extras)
        dataset = zoo.load_data(written)
        files = {name for kind, _, name in entered(dataset) if kind == "file"}
        assert files == {path.name for path in Path(written).iterdir()}
    assert set(entered(dataset).values()) == {1}
    assert sorted(set(unused(dataset))) == sorted({*unused(plain), *extras})
    inputs = {name for e in dataset.ledger if e.fate == "input" for name in e.detail.split(", ")}
    assert inputs == set(dataset.modalities)
    assert (dataset.digests == plain.digests).all()


@pytest.mark.parametrize("front", [False, True])
@pytest.mark.parametrize("layout", ["mult", "mmsa", "lmf", "mfn"])
def test_each_sample_is_read_alone_as_in_the_training_file(layout, front):
    """The last samples fill all steps but one, and begin or end with a step of zeros."""
    samples = make_samples()
    for sample in samples[-4:]:
        sample.steps = {name: own[:1].repeat(9, axis=0) for name, own in sample.steps.items()}
        for own in sample.steps.values():
            own[[-1, -2, -3, -4] if front else [0, 1, 2, 3]] = 0
    content = layouts.mult_content(samples, front=front)

    def write(content, name):
        keys = {"labels": "regression_labels"} if layout == "mmsa" else {}
        keys |= {"text": "glove", "labels": "label"} if layout == "lmf" else {}
        if layout != "mfn":
            renamed = {s: {keys.get(k, k): v for k, v in p.items()} for s, p in content.items()}
            return dump(renamed, name)
        for split, part in content.items():
            write_h5(f"{name}/X_{split}.h5", np.concatenate([part[m] for m in MODALITIES], axis=2))
        return name

    reader, reading = {"mult": MulT, "mmsa": MMSA, "lmf": LMF, "mfn": MFN}[layout], {}
    whole = read(reader(), write(content, "whole"), reading)
    assert lengths(whole, "text")[-4:] == [9] * 4
    alone = write({"test": {key: values[-1:] for key, values in content["test"].items()}}, "alone")
    sides = dict.fromkeys(MODALITIES, "front" if front else "end")
    for dataset in (read(reader(), alone, reading), read(reader(), alone, padding=sides)):
        assert dataset.digests[0] == whole.digests[-1]
    if layout != "mfn":
        assert read(reader(), alone, reading).ids[0] == whole.ids[-1]
    assert read(reader(), alone).digests[0] != whole.digests[-1]


def test_labels_of_new_data_are_named_and_turned_as_in_training(samples):
    def only(content, rows):
        return dump({"test": {key: values[rows] for key, values in content["test"].items()}})

    mosei = layouts.mult_content(samples, labels=lambda s: [[s.clip / 3, 0, 0, 0, 0, 0, 0]])
    read(MulT(), dump(mosei), reading := {})
    assert read(MulT(), only(mosei, [3]), reading).columns["sentiment"].tolist() == [1]

    scores = layouts.mult_content(samples, labels=lambda s: [[s.clip]])
    read(MulT(), dump(scores), reading := {})
    assert read(MulT(), only(scores, [0, 1]), reading).columns["sentiment"].tolist() == [0, 1]

    angry = layouts.lmf_content(samples, lambda s: [1, 0] if s.clip else [0, 1])
    read(LMF(), dump({"angry": angry}), reading := {})
    one = {"test": {key: values[:1] for key, values in angry["test"].items()}}
    assert read(LMF(), dump({"angry": one}), reading).columns["angry"].tolist() == [1]


def test_a_csd_folder_is_read_with_the_feature_sets_and_timing_of_training(samples):
    facet = Path(layouts.csd(samples), "CMU_MOSEI_VisualFacet42.csd").rename("facet.csd")
    write_csd("csd/OpenFace2.csd", "OpenFace_2", {s.video: [(0, 2000, [1.0] * 7)] for s in samples})
    first = read(CSD(), "csd", reading := {})
    facet.rename("csd/facet42.csd")
    assert (read(CSD(), "csd", reading).digests == first.digests).all()
    Path("csd/CMU_MOSEI_TimestampedWords.csd").unlink()
    with pytest.raises(ZooError, match="was aligned to its words"):
        read(CSD(), "csd", reading)
