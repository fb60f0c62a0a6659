"""An absurd value costs its own cell, and a real extreme one is kept."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import said
from zoo.data import Modality
from zoo.interfaces import Stream
from zoo.model.normalisation import Normaliser

RNG = np.random.default_rng(0)
CLEAN = RNG.normal(size=(600, 2, 4))
LABEL = CLEAN[:, :, 0].sum(axis=1) + 0.3 * RNG.normal(size=600)
SPLIT = np.repeat(["train", "valid", "test"], [350, 50, 200])


def data_of(values, label=LABEL):
    return {"a": values[:, 0], "b": values[:, 1], "label": label, "split": SPLIT}


def mae(values, label=LABEL, **overrides):
    run = zoo.train("lmf", data=data_of(values, label), epochs=6, overrides=overrides)
    return run.metrics["test"]["mae"]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    run = zoo.train("lmf", data=data_of(CLEAN), epochs=6, output=tmp_path_factory.mktemp("run"))
    return run.metrics["test"]["mae"]


@pytest.mark.parametrize(
    ("cells", "value"),
    [
        (np.s_[-1, 0, 2], -9999),
        (np.s_[-1], 1e30),
        (np.s_[0], -9999),
        (np.s_[360, 1], 65535),
        (np.s_[::20, 0, 3], -999),
        (np.s_[::70, 1, 0], 9999),
    ],
)
def test_absurd_cells_hardly_move_the_score_and_are_reported(clean, cells, value):
    values = CLEAN.copy()
    values[cells] = value
    assert mae(values) < 1.1 * clean
    assert "Outliers" in said(zoo.compose, "lmf", data=data_of(values))
    assert "Outliers" in " ".join(zoo.data_info(data_of(values))["warnings"])


def test_without_bounds_one_cell_decides_the_score(clean):
    values = CLEAN.copy()
    values[-1, 0, 2] = -9999
    assert mae(values, **{"data.outliers": "keep"}) > 2 * clean


def test_an_absurd_training_label_does_not_set_the_units(clean):
    label = np.r_[-1e7, LABEL[1:]]
    assert mae(CLEAN, label) < 1.15 * clean
    assert "are outliers" in said(zoo.compose, "lmf", data=data_of(CLEAN, label))


def standardised(modality, values):
    normaliser = Normaliser(modality.width)
    normaliser.fit(modality, np.arange(len(modality)))
    return normaliser(Stream.of(torch.tensor(values, dtype=torch.float32))).values[:, 0].numpy()


@given(st.sampled_from(["normal", "uniform", "exponential", "rare", "counts"]), st.integers(0, 999))
def test_ordinary_columns_are_standardised_as_ever(kind, seed):
    rng, size = np.random.default_rng(seed), (300, 3)
    special = {
        "rare": lambda size: rng.random(size) < 0.01,
        "counts": lambda size: rng.poisson(2, size),
    }
    values = (special.get(kind) or getattr(rng, kind))(size=size).astype(np.float32)
    expected = (values - values.mean(axis=0)) / np.where(values.std(axis=0), values.std(axis=0), 1)
    np.testing.assert_allclose(
        standardised(Modality.from_vectors(values), values), expected, atol=1e-3
    )


@pytest.mark.parametrize("share", [0.03, 0.5])
def test_a_brief_event_that_several_samples_have_keeps_its_size(share):
    steps = RNG.normal(size=(200, 50, 1))
    steps[: int(200 * share), 7, 0] = RNG.uniform(500, 1000, int(200 * share))
    quiet, small, large = standardised(Modality.from_sequences(steps), [[0], [500], [1000]])[:, 0]
    assert large - quiet == pytest.approx(2 * (small - quiet))
    assert large > 5


def test_a_column_that_never_varied_has_no_effect():
    modality = Modality.from_vectors(np.full((50, 1), 3.0))
    assert standardised(modality, [[3], [-40], [4]]).tolist() == [[0]] * 3
