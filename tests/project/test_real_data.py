"""Public data, found through ZOO_TEST_DATA. The full scores come from benchmarks/accuracy.py."""

import numpy as np
import pytest

import zoo
from zoo_plugins.conventions.sentiment import Sentiment


@pytest.mark.parametrize("model", ["lmf", "df"])
def test_six_views(real_data, model):
    run = zoo.train(model, data=real_data / "mfeat.npz", epochs=6)
    assert len(run.model.inputs) == 6
    assert run.metrics["valid"]["accuracy"] > 0.9


def test_tfn_refuses_six_views(real_data):
    with pytest.raises(zoo.ZooError, match="lmf or hoidp"):
        zoo.compose("tfn", data=real_data / "mfeat.npz")


def test_the_default_model_learns_auslan(real_data):
    assert zoo.train(data=real_data / "auslan.npz", epochs=4).metrics["valid"]["accuracy"] > 0.9


def test_a_constant_on_the_mosi_test_labels(real_data):
    dataset = zoo.load_data(real_data / "mosi_glove.npz")
    scores = Sentiment().score(
        dataset.columns["label"][dataset.split == "test"], np.full(686, -1.0)
    )
    assert (scores["f1_non0"], scores["samples_non0"]) == (pytest.approx(0.423121, abs=1e-6), 656)


def test_pom(real_data):
    info = zoo.data_info(real_data / "pom")
    assert info["splits"] == {"train": 600, "valid": 100, "test": 203}
    assert (len(info["labels"]), info["labels"]["nervous"]["missing"]) == (17, 0)
    dataset = zoo.load_data(real_data / "pom")
    assert (dataset.modalities["vision"].lengths[:600] == 0).sum() == 322


def test_the_misa_pickle_matches_the_aligned_arrays(real_data):
    pickled = zoo.load_data(real_data / "cmu/MOSI_dev_misa.pkl")
    arrays = zoo.load_data(real_data / "mosi_valid_aligned.npz")
    assert (pickled.ids == arrays.ids).all()
    assert (pickled.groups == arrays.groups).all()
    for name in ("audio", "vision"):
        np.testing.assert_array_equal(
            pickled.modalities[name].values, arrays.modalities[name].values
        )


def test_the_csd_files_open_with_the_standard_folds(real_data, tmp_path):
    dataset = zoo.load_data(real_data / "cmu")
    assert len(dataset) + len(dataset.dropped) == 2199
    assert [len(set(dataset.groups[dataset.split == s])) for s in ("train", "valid", "test")] == [
        52,
        10,
        31,
    ]
    for path in (real_data / "cmu").glob("*.csd"):
        (tmp_path / path.name).symlink_to(path)
    assert (zoo.load_data(tmp_path).split == dataset.split).all()
