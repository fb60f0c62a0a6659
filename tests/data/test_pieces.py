"""Data that is larger than memory is worked on in pieces. All of it is synthetic."""

import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import zoo
from zoo.data import Dataset, LabelSet, Modality, modality, ranges, scratch, sketches, write_dataset
from zoo.data.ranges import LARGEST, Ranges


def plain_quantile(values, share):
    values = np.sort(values[~np.isnan(values)])
    return (
        values[int(min(max(2, share * len(values)), len(values) // 2))] if len(values) else np.nan
    )


def plain_lower_side(least, most):
    bottom, top = plain_quantile(least, 0.2), -plain_quantile(-most, 0.2)
    if not top > bottom:
        bottom, top = plain_quantile(least, 0.01), -plain_quantile(-most, 0.01)
    if not top > bottom:
        return np.fmax(np.fmin.reduce(least), -LARGEST), -LARGEST
    floor = bottom - 30 * (top - bottom)
    wild = list(least[least < floor])
    if len(wild) > 2 and max(map(wild.count, wild)) < 0.8 * len(wild):
        floor = -LARGEST
    edge = plain_quantile(least[least >= floor], 0.01)
    return max(floor, edge - 2 * (top - edge + bottom - edge)), floor


@settings(max_examples=10)
@given(st.integers(20, 200), st.sampled_from([1, 3]), st.integers(0, 99))
def test_ranges_in_pieces_are_those_of_whole_columns(count, steps, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count * steps, 7)).astype(np.float32)
    rare = rng.random(len(values)) < 0.04
    values[rare, 0], values[rare, 1], values[:, 2], values[:, 3] = -9999, np.inf, 5, np.nan
    values[rare, 4] *= 1e4
    values[~rare, 5] = 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(modality, "_BLOCK_VALUES", 100)
        found = Ranges.of(Modality.from_steps(values, [steps] * count), np.arange(count))
    finite = np.where(np.isfinite(values), values, np.nan).reshape(count, steps, -1).T.astype(float)
    for k, column in enumerate(finite):
        least, most = np.fmin.reduce(column), np.fmax.reduce(column)
        lower, upper = plain_lower_side(least, most), plain_lower_side(-most, -least)
        np.testing.assert_allclose([found.low[k], found.floor[k]], lower, rtol=1e-6)
        np.testing.assert_allclose([-found.high[k], -found.ceiling[k]], upper, rtol=1e-6)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12), st.integers(1, 40), st.randoms())
def test_sampled_and_spooled_steps_are_those_of_the_rows(lengths, count, random):
    steps = np.arange(sum(lengths), dtype=np.float32)[:, None]
    steps.flags.writeable = False
    data = Modality.from_steps(steps, lengths)
    rows = np.array(random.sample(range(len(lengths)), random.randint(1, len(lengths))))
    own = np.concatenate([data[row] for row in rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(modality, "_BLOCK_VALUES", 16)
        patch.setattr(scratch, "HELD_BYTES", 32)
        np.testing.assert_array_equal(data.take(rows).values, own)
    sampled = set(data.some_steps(rows, count)[:, 0])
    assert sampled <= set(own[:, 0])
    assert len(sampled) == min(count, len(own))


def test_a_remembered_fact_is_that_of_its_own_rows():
    data, passes = Modality.from_vectors(np.arange(4.0)[:, None]), []
    for rows in ([0, 1], [2, 3], [0, 1]):
        assert ranges.moments(data, np.array(rows))[0] == np.mean(rows)
        data.remembered(lambda: passes.append(1), "test", np.array(rows))
    assert len(passes) == 2


@pytest.mark.parametrize(
    ("count", "steps", "width", "levels"),
    [(2000, 1, 1024, {}), (2000, 1, 1024, {"c0": ("a", "b")}), (400, 2500, 2, {})],
    ids=["vectors", "categories", "narrow signals"],
)
def test_training_and_predicting_hold_a_fraction_of_a_converted_file(
    count, steps, width, levels, monkeypatch
):
    """Every piece is scaled down with the file. The tracing sees NumPy's arrays."""
    monkeypatch.setattr(modality, "_BLOCK_VALUES", 2**14)
    monkeypatch.setattr(scratch, "HELD_BYTES", 2**17)
    monkeypatch.setattr(ranges, "_MOST_SAMPLES", 64)
    monkeypatch.setattr(sketches, "_SAMPLED_STEPS", 30)
    monkeypatch.setattr("zoo.data.giveaways._MOST_ROWS", 30)
    monkeypatch.setattr("zoo_plugins.datasets.table.formats.delimited.HEAD_BYTES", 2**16)

    def use(count, name):
        rng = np.random.default_rng(0)
        values = rng.standard_normal((count * steps, width), np.float32)
        values[:, 0] = values[:, 0] > 0
        own = Modality("sequence" if steps > 1 else "vector", values, np.full(count, steps))
        own = replace(own, columns=tuple(f"c{k}" for k in range(width) if levels), levels=levels)
        labels = {"label": rng.normal(size=count)}
        write_dataset(Dataset({"x": own}, labels, [LabelSet(("label",))]), Path(name))
        tracemalloc.start()
        try:
            light = {"model.default_encoders.sequence": "identity", "train.batch_size": 256}
            run = zoo.train("concat", data=name, epochs=1, overrides=light)
            assert run.metrics["test"]["samples"]
            assert len(zoo.predict(run.folder, name).ids) == count
            return tracemalloc.get_traced_memory()[1] / values.nbytes
        finally:
            tracemalloc.stop()

    with monkeypatch.context() as untraced:  # this one pays for the imports
        untraced.setattr(tracemalloc, "start", lambda: None)
        use(30, "first.safetensors")
    assert use(count, "large.safetensors") < 0.5
