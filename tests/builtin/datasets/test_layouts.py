"""The benchmarks' file layouts, their labels, and what is refused."""

import pickle
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest

import layouts
import zoo
from layouts import MODALITIES, dump, dump_python2, make_samples
from zoo import ZooError

UNALIGNED = [
    layouts.mmsa,
    layouts.fet,
    layouts.mult,
    layouts.multibench,
    layouts.table,
    layouts.parquet,
]
ALIGNED = [*UNALIGNED, layouts.mfn, layouts.mfn_mosi, layouts.csd]


def assert_holds(dataset, samples, names=MODALITIES):
    assert dataset.split.tolist() == [s.split for s in samples]
    (labels,) = dataset.labels(dataset.label_sets[0].columns).values()
    np.testing.assert_array_equal(labels, [s.label for s in samples])
    for name in names:
        modality = dataset.modalities[name]
        assert modality.lengths.tolist() == [len(s.steps[name]) for s in samples]
        np.testing.assert_array_equal(
            modality.values, np.concatenate([s.steps[name] for s in samples])
        )


def files():
    return {p: sha256(p.read_bytes()).digest() for p in Path().rglob("*") if p.is_file()}


@pytest.mark.parametrize(
    ("write", "aligned"), [(w, True) for w in ALIGNED] + [(w, False) for w in UNALIGNED]
)
def test_each_layout_gives_the_same_tensors_predictions_and_scores(write, aligned):
    samples = make_samples(aligned=aligned)
    reference = layouts.npz(samples)
    model = zoo.compose("mfn", data=reference)
    source = write(samples) if aligned else write(samples, aligned=False)
    before = files()
    for _ in ("read", "cached"):
        assert_holds(zoo.load_data(source), samples)
    np.testing.assert_array_equal(model.predict(source).scores, model.predict(reference).scores)
    assert zoo.evaluate(model, source) == zoo.evaluate(model, reference)
    assert files() == before
    zoo.convert_data(source, "converted.safetensors")
    assert zoo.data_info("converted.safetensors") == zoo.data_info(source)
    assert_holds(zoo.load_data("converted.safetensors"), samples)


@pytest.mark.parametrize(
    ("write", "padding"),
    [
        (layouts.mmsa, "end"),
        (layouts.fet, "front"),
        (layouts.mult, "front"),
        (layouts.multibench, "end"),
    ],
)
def test_info_finds_the_padding_side_the_videos_and_the_metrics(write, padding):
    info = zoo.data_info(write(make_samples()))
    assert {modality["padding"] for modality in info["modalities"].values()} == {padding}
    assert (info["groups"], info["aligned"], info["modalities"]["vision"]["absent"]) == (6, True, 1)
    assert info["tasks"][0] == {
        "task": "regression",
        "targets": ["sentiment"],
        "metrics": "sentiment",
    }


def test_a_file_is_recognised_by_content_whatever_its_name():
    Path(layouts.mult(make_samples())).rename("mosi.npz")
    assert zoo.load_data("mosi.npz").layout == "MulT or MultiBench pickle"


def test_lmf_python_2_pickles():
    samples = make_samples(aligned=False)
    dataset = zoo.load_data(dump_python2(layouts.lmf_content(samples)))
    with pytest.raises(UnicodeDecodeError):
        pickle.loads(Path("data.pkl").read_bytes())
    for sample in samples:
        sample.steps |= {name: sample.steps[name][:1] for name in ("audio", "vision")}
    assert_holds(dataset, samples)
    assert [m.kind for m in dataset.modalities.values()] == ["sequence", "vector", "vector"]


@pytest.mark.parametrize("form", ["folder", "dict"])
def test_misa_and_mag_lists(form):
    samples = make_samples()
    lists = layouts.in_splits(samples, layouts.misa_list)
    lists["dev"] = lists.pop("valid")
    if form == "folder":
        for split, content in lists.items():
            dump(content, f"{split}.pkl")
    else:
        dump({k: [((i[3], *i[1:3]), y, n) for i, y, n in rows] for k, rows in lists.items()})
    dataset = zoo.load_data("." if form == "folder" else "data.pkl")
    assert_holds(dataset, samples, ["audio", "vision"])
    assert dataset.modalities["text"].values.tolist() == [" ".join(s.words) for s in samples]
    assert dataset.groups.tolist() == [s.video for s in samples]


def test_word_ids_are_never_scaled_and_train():
    samples = make_samples()
    run = zoo.train("mfn", data=dump(layouts.misa_list(samples, words=False)), epochs=1)
    assert (run.model.inputs["text"].kind, list(run.model.normaliser_of)) == (
        "tokens",
        ["audio", "vision"],
    )
    assert zoo.load_data("data.pkl").modalities["text"][1][:2, 0].tolist() == [1, 2]


def test_mmsa_raw_text_one_video_and_cut_sequences():
    samples = make_samples(aligned=False)
    content = layouts.mmsa_content(samples, aligned=False)
    content["train"]["audio_lengths"][0] = 80
    raw = zoo.load_data(dump(content), text="raw")
    assert raw.modalities["text"][0][0] == " ".join(samples[0].words)
    assert raw.notes == ["1 sequence(s) were cut short when this file was made."]
    model = zoo.compose("lmf", data="data.pkl")
    alone = model.predict(dump(samples[5].steps, "clip.pkl"))
    np.testing.assert_allclose(alone.scores[0], model.predict("data.pkl").scores[5], atol=1e-5)


def test_lengths_of_1_39_and_80_are_all_kept():
    samples = make_samples((3, 2, 2))
    for sample, length in zip(samples[4:], (1, 39, 80), strict=False):
        sample.steps = {
            name: steps[:1].repeat(length, axis=0) for name, steps in sample.steps.items()
        }
    assert_holds(zoo.load_data(dump(layouts.mmsa_content(samples, steps=80))), samples)


def test_sims_is_known_by_its_unimodal_labels_and_never_by_range():
    content = layouts.mmsa_content(make_samples((3, 2, 2)))
    for part in content.values():
        part["regression_labels"] = np.array(part["regression_labels"]) / 3
    assert zoo.compose("df", data=dump(content)).head.target.metrics == "sentiment"
    for part in content.values():
        part |= {f"regression_labels_{letter}": -part["regression_labels"] for letter in "TAV"}
    run = zoo.train(
        "df", data=dump(content), epochs=1, overrides={"data.targets": "sentiment_audio"}
    )
    assert run.metrics["test"].keys() >= {"acc2", "acc3", "acc5"}


@pytest.mark.parametrize("present", [0, 1])
@pytest.mark.parametrize("layout", ["mult", "lmf"])
def test_iemocap_has_four_named_tasks_in_either_layout_and_polarity(layout, present, cli):
    samples, names = make_samples((3, 2, 2)), ["neutral", "happy", "sad", "angry"]

    def pairs(sample):
        return np.eye(2)[[present if k == sample.clip else 1 - present for k in range(4)]]

    if layout == "mult":
        dump(layouts.mult_content(samples, labels=pairs))
    else:
        dump_python2(
            {
                names[k]: layouts.lmf_content(samples, lambda s, k=k: pairs(s)[k])
                for k in (1, 2, 3, 0)
            }
        )
    assert zoo.load_data("data.pkl").columns["sad"].tolist() == [s.clip == 2 for s in samples]
    assert zoo.data_info("data.pkl")["labels"]["angry"]["counts"] == {"0": 18, "1": 6}
    scores = cli("train", "df", "--data", "data.pkl", "--epochs", 1, "--json").json["test"]
    assert scores.keys() >= {
        f"{m}.{n}" for n in names for m in ("accuracy", "f1", "balanced_accuracy")
    }
    assert zoo.compose("df", data="data.pkl", head="classification").head.target.outputs == 4


@pytest.mark.parametrize("negative", [0, -1])
def test_sarcasm_and_humour_are_classes(negative):
    content = layouts.mult_content(
        make_samples((3, 81, 371)), labels=lambda s: [[1 if s.clip else negative]]
    )
    assert zoo.compose("df", data=dump(content)).head.target.classes == ("0", "1")


def test_fear_is_selected_by_name_from_each_release_and_a_label_above_3_is_flagged():
    samples = make_samples((3, 2, 2))
    fear = [4.33, 0, 1 / 3, 0]
    sources = [
        dump(
            layouts.mult_content(samples, labels=lambda s: [[s.label, 0, 0, 0, 0, 0, fear[s.clip]]])
        ),
        layouts.mfn(samples, labels=lambda s: [0, 0, fear[s.clip], 0, 0, 0]),
        layouts.csd(samples, labels=lambda s: [0, 0, 0, 0, 0, fear[s.clip]]),
    ]
    for source in sources:
        assert zoo.load_data(source).columns["fear"].tolist() == fear * 6
        assert "6 label(s) of fear lie outside its scale" in zoo.data_info(source)["warnings"][0]
        run = zoo.train("df", data=source, epochs=1, overrides={"data.targets": "fear"})
        assert (run.model.head.task, run.metrics["test"]["majority"]) == ("multilabel", 0.5)
    assert zoo.compose("df", data=sources[0]).head.target.names == ("sentiment",)


def test_pom_traits_are_named_with_16_or_17_columns():
    samples = make_samples((3, 2, 2))
    short = zoo.load_data(dump_python2(layouts.lmf_content(samples, lambda s: np.arange(16.0))))
    long = zoo.load_data(layouts.mfn(samples, labels=lambda s: np.arange(17.0)))
    assert [data.columns["persuasive"][0] for data in (short, long)] == [14, 15]
    assert (long.columns["sentiment"][0], long.label_sets[0].metrics) == (14, "traits")


def test_one_config_runs_on_two_feature_releases_whose_runs_record_different_data():
    config = {"model": {"fusion": "lmf"}, "train": {"epochs": 1}}
    runs = [
        zoo.train(config, data=layouts.mult(make_samples((3, *widths))))
        for widths in ((5, 20), (74, 35))
    ]
    assert runs[0].provenance["data_hash"] != runs[1].provenance["data_hash"]


def test_ids_and_groups_in_two_splits_are_shown(cli):
    samples = make_samples((3, 2, 2))
    samples[-1].video, samples[-1].clip = "12", 0
    overlaps = zoo.data_info(layouts.mmsa(samples))["overlaps"]
    assert overlaps == {"ids": {"12$_$0": ["train", "test"]}, "groups": {"12": ["train", "test"]}}
    assert (
        "occur in more than one split"
        in cli("train", "df", "--data", "data.pkl", "--epochs", 1).err
    )


def test_unknown_content_is_described_with_what_is_accepted():
    with pytest.raises(
        ZooError, match=r"(?s)dict of train, the first a dict of x, y.*mmsa-pickle.*csd"
    ):
        zoo.load_data(dump({"train": {"x": [1], "y": [2]}}))
    Path("page.pkl").write_text("<!DOCTYPE html><p>Quota exceeded")
    with pytest.raises(ZooError, match=r"starts with b'<!DOCTYPE html>"):
        zoo.load_data("page.pkl")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda part: part.pop("audio"), "splits differ in their modalities"),
        (lambda part: part.update(audio=part["audio"][:, :, :1]), "parts of audio differ"),
        (lambda part: part.update(audio=part["audio"][1:]), "valid split.*audio has 3"),
        (lambda part: part.update(labels=part["labels"][1:]), "4 samples, but 3 under `labels`"),
    ],
)
def test_inconsistent_splits_are_reported(spoil, message):
    content = layouts.mult_content(make_samples((3, 2, 2)))
    spoil(content["valid"])
    with pytest.raises(ZooError, match=message):
        zoo.load_data(dump(content))


def test_an_incomplete_h5_folder_is_reported():
    folder = Path(layouts.mfn(make_samples((3, 2, 2))))
    (folder / "audio_test.h5").write_bytes((folder / "audio_test.h5").read_bytes()[:900])
    with pytest.raises(ZooError, match=r"audio_test\.h5 is a damaged"):
        zoo.load_data(folder)
    (folder / "y_valid.h5").unlink()
    with pytest.raises(ZooError, match="valid split has no file for y"):
        zoo.load_data(folder)
