"""Categories are learned from training rows, and any other value is handled."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import said, write_table
from zoo.data import Modality
from zoo.data.categories import MAX_LEVELS, learn_vocabulary, with_indicators

WORTH = {"red": 1.0, "green": 5.0, "blue": -3.0, "": 9.0}
COLOURS = np.resize(list(WORTH), 300)
SIZES = np.random.default_rng(0).normal(size=300)


def table(colours=COLOURS, name="t.csv"):
    label = np.array([WORTH[colour] for colour in COLOURS]) + SIZES
    split = np.resize(["train", "train", "train", "valid", "test"], 300)
    return write_table(name, {"colour": colours, "size": SIZES, "label": label, "split": split})


def test_each_category_and_the_empty_cell_get_their_own_effect():
    run = zoo.train("concat", data=table(), epochs=40, output="run")
    assert run.metrics["test"]["mae"] < 0.5
    model = zoo.load("run")
    assert model.config.model.encoders["table"]["dropout"] == 0
    shouted = model.predict(table(np.char.upper(COLOURS), "upper.csv"))
    np.testing.assert_array_equal(shouted.scores, model.predict("t.csv").scores)
    one = model.predict(write_table("one.csv", {"size": [SIZES[2]], "colour": ["blue"]}))
    assert one.scores[0] == pytest.approx(shouted.scores[2], abs=1e-5)


def test_a_category_of_the_test_rows_is_not_learned_and_is_named_in_new_data():
    colours = np.where(np.arange(300) % 5 == 4, "mauve", COLOURS)
    zoo.train("concat", data=table(colours), epochs=1, output="run")
    model = zoo.load("run")
    (spec,) = model.inputs.values()
    assert spec.vocabulary == {"colour": ("blue", "green", "red")}
    assert "colour=mauve" in said(model.predict, "t.csv")
    assert np.isfinite(model.predict("t.csv").scores).all()


def coded(cells):
    levels = tuple(sorted(set(cells) - {""}))
    codes = np.array([[levels.index(c) if c else np.nan] for c in cells], np.float32)
    lengths = np.ones(len(cells), int)
    return Modality("vector", codes, lengths, columns=("c",), levels={"c": levels})


@given(st.lists(st.sampled_from(["a", "A", "b", "07", "7.0", "z", ""]), min_size=6), st.data())
def test_an_indicator_is_set_where_the_cell_names_it(cells, data):
    rows = np.arange(data.draw(st.integers(1, len(cells))))
    found, _ = with_indicators("m", coded(cells), learn_vocabulary(coded(cells), rows))
    plain = [{"07": "7", "7.0": "7"}.get(cell, cell.lower()) for cell in cells]
    expected = [[name == f"c={cell}" for name in found.columns] for cell in plain]
    assert found.values.tolist() == expected
    recurring = {cell for cell in plain[: len(rows)] if plain[: len(rows)].count(cell) > 1}
    assert {f"c={cell}" for cell in recurring} <= set(found.columns)
    assert set(found.columns) <= {f"c={cell}" for cell in [*plain[: len(rows)], ""]}


def test_the_commonest_of_very_many_categories_are_kept():
    cells = [f"k{n}" for n in range(1000)] * 2 + ["k999"]
    (kept,) = learn_vocabulary(coded(cells), np.arange(len(cells))).values()
    assert (len(kept), "k999" in kept) == (MAX_LEVELS, True)
