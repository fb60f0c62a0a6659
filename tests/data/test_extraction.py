"""From raw files to features: the cache, bad files, and saved models. All media is synthetic."""

import json
import shutil
from pathlib import Path
from typing import ClassVar

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import media
import zoo
from helpers import catalog_with, read_csv, said, write_table
from zoo import ZooError
from zoo.data import Dataset, Extractor, Features, Modality
from zoo.data.extraction import over_words
from zoo.data.scratch import cache_folder

PLAIN = {"data.extractors": {"video": "pixels", "image": "pixels", "sound": "log-mel"}}


class Bytes(Extractor):
    """The first bytes of a file, scaled by the number in the file `model`."""

    reads = ("image", "sound", "video")
    batch_size = 4
    seen: ClassVar[list] = []
    dies_after = None

    def __init__(self, *, model: str = "weights.txt", count: int = 3):
        self.scale, self.count = Path(model).read_text(), count

    def weights(self):
        return self.scale

    def load(self, item):
        if (content := item.read()).startswith(b"bad"):
            raise ZooError("It is damaged.")
        return content

    def extract(self, loaded, device):
        if self.dies_after is not None and len(self.seen) >= self.dies_after:
            raise KeyboardInterrupt
        self.seen.extend(loaded)
        return [Features(np.array(list(own[: self.count])) * float(self.scale)) for own in loaded]


class Words(Extractor):
    """Two words in any sound, at fixed times."""

    reads = ("sound",)

    def extract(self, loaded, device):
        return [Features("a film", np.array([[0.0, 0.3], [0.5, 0.9]])) for _ in loaded]


@pytest.fixture
def photos(monkeypatch):
    """The keywords that train on 30 files of three bytes."""
    monkeypatch.setattr(Bytes, "seen", [])
    Path("weights.txt").write_text("1")
    names = [f"{n}.png" for n in range(30)]
    for n, name in enumerate(names):
        Path(name).write_bytes(bytes([n, n % 2, 7]))
    table = write_table(
        "t.csv", {"photo": names, "label": [["no", "yes"][n % 2] for n in range(30)]}
    )
    catalog = catalog_with(("extractor", "bytes", Bytes))
    return {
        "data": table,
        "catalog": catalog,
        "epochs": 1,
        "overrides": {"data.extractors.photo": "bytes"},
    }


def features(photos, **options):
    extractors = {"photo": {"name": "bytes", **options}}
    return zoo.load_data("t.csv", catalog=photos["catalog"], extractors=extractors).modalities[
        "photo"
    ]


def test_another_model_seed_or_file_name_extracts_nothing(photos):
    zoo.train("concat", **photos)
    assert len(Bytes.seen) == 30
    Path("0.png").rename("moved.png")
    Path("t.csv").write_text(Path("t.csv").read_text().replace("\n0.png", "\nmoved.png"))
    zoo.train("lf-lstm", **photos, seed=3)
    assert len(Bytes.seen) == 30


def test_other_content_options_or_weights_are_extracted_anew(photos):
    assert features(photos)[5].tolist() == [[5, 1, 7]]
    Path("5.png").write_bytes(bytes([99, 1, 7]))
    assert (features(photos)[5].tolist(), len(Bytes.seen)) == ([[99, 1, 7]], 31)
    assert features(photos, count=2)[5].tolist() == [[99, 1]]
    Path("weights.txt").write_text("2")
    assert features(photos)[5].tolist() == [[198, 2, 14]]


def test_an_interrupted_extraction_goes_on_and_a_spoilt_entry_is_made_again(photos, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Bytes, "dies_after", 12)
        with pytest.raises(KeyboardInterrupt):
            features(photos)
    entries = [path for path in (cache_folder() / "features").rglob("*") if path.is_file()]
    assert len(entries) == 12
    entries[0].write_bytes(entries[0].read_bytes()[:-3])
    assert features(photos).values[:, 0].tolist() == list(range(30))
    assert len(Bytes.seen) == 31


def test_a_cache_that_cannot_be_written_costs_only_time(photos, monkeypatch):
    Path("file").write_text("")
    monkeypatch.setenv("ZOO_CACHE_DIR", "file/cache")
    assert "not cached" in said(features, photos)
    assert features(photos).values[:, 0].tolist() == list(range(30))


def test_bad_files_are_named_and_absent_and_most_of_them_stop_the_run(photos):
    Path("3.png").unlink()
    Path("4.png").write_bytes(b"")
    Path("5.png").write_bytes(b"bad")
    assert np.flatnonzero(features(photos).lengths == 0).tolist() == [3, 4, 5]
    warnings = said(zoo.train, "concat", **photos)
    for fault in ("3.png: there is no such file", "4.png: it is empty", "5.png: It is damaged"):
        assert fault in warnings
    for n in range(6, 20):
        Path(f"{n}.png").write_bytes(b"bad %d" % n)
    with pytest.raises(ZooError, match="17 of the 30 files of photo cannot be used"):
        features(photos)


def test_a_saved_model_refuses_other_weights_and_follows_its_own(photos):
    zoo.train("concat", **photos, output="run")
    model = zoo.load("run", catalog=photos["catalog"])
    expected = model.predict("t.csv").scores
    shutil.copy("weights.txt", "copy.txt")
    Path("weights.txt").write_text("2")
    with pytest.raises(ZooError, match=r"from the weights 1, but weights\.txt now has 2"):
        model.predict("t.csv")
    moved = model.predict("t.csv", overrides={"data.extractors.photo.model": "copy.txt"})
    np.testing.assert_array_equal(moved.scores, expected)
    with pytest.raises(ZooError, match="need the extractor's count as in training"):
        model.predict(
            "t.csv", overrides={"data.extractors.photo": {"count": 2, "model": "copy.txt"}}
        )


def test_converted_data_holds_features_and_trains_a_model_for_raw_files(photos):
    catalog = photos["catalog"]
    zoo.convert_data("t.csv", "t.safetensors", catalog=catalog, extractors={"image": "bytes"})
    shutil.rmtree(cache_folder())
    zoo.train("concat", data="t.safetensors", catalog=catalog, epochs=1, output="run")
    assert len(Bytes.seen) == 30
    model = zoo.load("run", catalog=catalog)
    np.testing.assert_array_equal(
        model.predict("t.csv").scores, model.predict("t.safetensors").scores
    )


@pytest.mark.parametrize(
    ("extractors", "message"),
    [({"foto": "pixels"}, "'foto'.*photo"), ({"photo": "log-mel"}, "does not read")],
)
def test_a_mistaken_extractor_is_named(photos, extractors, message):
    with pytest.raises(ZooError, match=message):
        zoo.load_data("t.csv", extractors=extractors)


def test_a_mistaken_label_is_reported_before_anything_is_extracted(photos):
    with pytest.raises(ZooError, match="labl"):
        zoo.train(
            "concat", **photos | {"overrides": photos["overrides"] | {"data.targets": ["labl"]}}
        )
    assert not Bytes.seen


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """A table of videos whose colour and pitch tell their label. The last is silent."""
    folder, rng = tmp_path_factory.mktemp("videos"), np.random.default_rng(0)
    (folder / "clips").mkdir()
    for n in range(40):
        colour = np.array([200, 40, 40] if n % 2 else [40, 40, 200]) + rng.integers(-30, 30, 3)
        sound = media.tone((300, 900)[n % 2] + n, 1 + n % 3 / 5) if n < 39 else None
        media.write_video(
            folder / f"clips/{n}.mp4", [media.picture(colour)] * (10 + n % 3), sound=sound
        )
    rows = {"video": [f"clips/{n}.mp4" for n in range(40)], "label": ["blue", "red"] * 20}
    return Path(write_table(folder / "data.csv", rows))


def test_a_clip_gets_one_prediction_alone_in_a_folder_and_in_its_table(cli, clips):
    plain = ["--set", f"data.extractors={json.dumps(PLAIN['data.extractors'])}"]
    plain = [*plain, "--set", "model.default_encoders.sequence=cnn", "--set", "train.methods=[]"]
    run = cli("train", "hoidp", "--data", clips, *plain, "--epochs", 8, "-o", "run", "--json")
    assert json.loads(Path("run/metrics.json").read_text())["test"]["accuracy"] == 1, run.out

    def predicted(data):
        cli("predict", "run", "--data", data, "-o", "out.csv", "--force")
        return {row["id"]: float(row["probability_red"]) for row in read_csv("out.csv")}

    in_table, in_folder = list(predicted(clips).values()), predicted(clips.parent / "clips")
    for n in (6, 39):
        shutil.rmtree(cache_folder())
        (alone,) = predicted(clips.parent / f"clips/{n}.mp4").values()
        assert alone == pytest.approx(in_table[n], abs=1e-6)
        assert alone == pytest.approx(in_folder[str(n)], abs=1e-6)
    assert cli("explain", "run", "--data", clips, "--json").json
    assert "pixels" in cli("export", "run", "-o", "model.onnx").out


def test_a_video_is_used_by_a_model_of_only_its_sound(clips):
    overrides = PLAIN | {"data.modalities": ["audio"]}
    model = zoo.train("concat", data=clips, epochs=1, overrides=overrides).model
    assert "Not used" not in said(model.predict, Path(clips).parent / "clips" / "0.mp4")


def test_silent_videos_train_from_their_pictures():
    for n in range(12):
        Path("ab"[n % 2]).mkdir(exist_ok=True)
        media.write_video(f"{'ab'[n % 2]}/{n}.mp4", [media.picture((n * 20, 0, 0))] * 3)
    warnings = said(
        zoo.train,
        "concat",
        data=".",
        overrides=PLAIN,
        epochs=1,
        output="/".join([str(cache_folder()), "run"]),
    )
    assert "None of the files gives any audio" in warnings
    assert list(zoo.load(cache_folder() / "run").inputs) == ["vision"]


def test_a_transcript_gives_a_bare_video_three_modalities_with_a_step_for_each_word(clips):
    catalog = catalog_with(("extractor", "words", Words))
    extractors = PLAIN["data.extractors"] | {"text": "words"}
    found = zoo.load_data(clips, catalog=catalog, extractors=extractors, transcribe=True)
    text, *others = found.modalities.values()
    assert (text.kind, text.values[0], len(others)) == ("raw_text", "a film", 2)
    assert all(set(own.lengths[:39]) == {2} for own in others)


def test_the_workers_of_a_study_get_features(clips):
    found = zoo.compare(
        ["df"], data=clips, overrides=PLAIN, seeds=2, epochs=1, workers=2, output="s"
    )
    assert found.results["rows"]
    assert len(list((cache_folder() / "features").iterdir())) == 2
    run = next(path for path in Path("s/runs").iterdir() if len(zoo.load(path).inputs) == 2)
    assert len(zoo.load(run).predict(clips.parent / "clips/0.mp4").ids) == 1


@given(st.lists(st.integers(0, 60), min_size=2, max_size=8, unique=True), st.integers(1, 12))
def test_a_word_takes_the_mean_of_its_steps_or_the_nearest(edges, steps):
    spans = np.array([sorted(edges)[:-1], sorted(edges)[1:]]).T / 4
    values = np.arange(steps, dtype=float)[:, None] ** 2
    times = np.stack([np.arange(steps), np.arange(steps) + 1.0], axis=1)
    found = over_words(Features(values, times), Features("w " * len(spans), spans)).values
    for value, (start, end) in zip(found[:, 0], spans, strict=True):
        inside = [k for k in range(steps) if k < end and k + 1 > start] or [steps - 1]
        assert value == pytest.approx(np.mean(np.square(inside)))


def test_a_still_image_among_videos_is_one_step():
    files = [media.write_video("a.mp4"), media.write_image("b.png")]
    data = Dataset({"vision": Modality.from_files("video", files)})
    found = zoo.load_data(data, extractors={"video": "pixels"}).modalities["vision"]
    assert (found.kind, found.lengths.tolist()) == ("sequence", [10, 1])
