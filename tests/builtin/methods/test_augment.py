import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from helpers import arrays, stream
from zoo.model.experiment import prepare
from zoo.nn import pool
from zoo.plugins.catalog import default_catalog
from zoo.training.run import make_trainer
from zoo_plugins.methods.augment import cropped, jittered, like_pairs, warped

ONLY_SHIFTS = {"crop": 0, "warp": 0, "jitter": 0, "scale": 0, "chance": 1, "ramp": 0}


def begun(data, model="concat", **options):
    """The method and a standardised batch of all training rows, as the first epoch begins."""
    overrides = {"train.methods.augment": options, "train.epochs": 10, "train.device": "cpu"}
    trainer = make_trainer(prepare(model, data, overrides, default_catalog()))
    next(trainer.epoch())
    inputs, _ = trainer.model.standardised(trainer.batcher.take(trainer.rows).streams)
    return trainer.objective.each_method[0], inputs


def shifts(method, inputs):
    varied = method.augment(inputs)
    return {name: pool(varied[name], "mean") - pool(own, "mean") for name, own in inputs.items()}


def test_a_crop_keeps_the_middle_steps_in_order():
    signal = stream([10, 5, 1, 0], 2)
    values, lengths = cropped(signal, torch.tensor([[0.25, 0.2, 0.4, 0.4], [0.1, 0.45, 0.4, 0.4]]))
    assert lengths.tolist() == [7, 2, 1, 0]
    for row, (start, stop) in enumerate([(2, 9), (1, 3), (0, 1)]):
        assert_close(values[row, : stop - start], signal.values[row, start:stop])


@given(st.lists(st.integers(0, 30), min_size=1, max_size=4), st.integers(0, 99))
def test_a_warp_equals_interpolating_each_sample_by_itself(lengths, seed):
    signal = stream([*lengths, 1], 2)
    amounts = np.random.default_rng(seed).uniform(-0.9, 0.9, (len(lengths) + 1, 3))
    found = warped(signal, torch.from_numpy(amounts).float()).values
    for row, count in [(row, count) for row, count in enumerate(lengths) if count]:
        u = np.linspace(0, 1, count)
        lag = sum(a * np.sin(k * np.pi * u) / (k * np.pi) for k, a in enumerate(amounts[row], 1))
        expected = np.interp(u + lag, u, signal.values[row, :count, 0])
        np.testing.assert_allclose(found[row, :count, 0], expected, atol=1e-4)


def test_a_samples_sequences_keep_one_pace_which_varies():
    levels = np.linspace(0, 1e-3, 60)[:, None, None]
    ramps = {f"of {n}": np.linspace(1, 2, n)[:, None] + levels for n in (21, 41)}
    only_warps = ONLY_SHIFTS | {"shift": 0, "warp": 0.4}
    method, inputs = begun(ramps | {"label": np.arange(60.0)}, **only_warps)
    varied = method.augment(inputs)
    slow, quick = (varied[name].values[:, :, 0] / inputs[name].values.max() for name in ramps)
    assert_close(slow, quick[:, ::2], atol=1e-4, rtol=0)
    assert slow[:, 10].std() > 0.1


def test_noise_follows_each_channels_own_changes():
    signal = stream([4000, 2000], 2)
    signal.values[:, :, 1] = 7
    signal.values[1, 2000:] = 1e6
    noise = jittered(signal, torch.tensor([0.0, 0.5])).values - signal.values
    assert not noise[0].any()
    assert noise[1].std(dim=0).tolist() == pytest.approx([0.5 * 2**0.5, 0], abs=0.04)


def test_like_samples_share_a_class_or_have_the_nearest_labels():
    rows, partners = like_pairs(torch.tensor([0, 1, 0, 2, 0, 1]))
    assert (rows.tolist(), partners.tolist()) == ([0, 1, 2, 4, 5], [2, 5, 4, 0, 1])
    rows, partners = like_pairs(torch.tensor([[1.0, torch.nan], [50, 0], [2, torch.nan], [55, 0]]))
    assert partners.tolist() == [2, 3, 0, 1]


def test_shifts_vary_what_like_samples_differ_in_and_spare_the_label():
    levels = np.random.default_rng(0).normal(size=(2, 600, 1, 2))
    first, second = levels + np.zeros((5, 1))
    label = levels[0, :, 0, 0] + levels[1, :, 0, 0]
    found = shifts(*begun({"first": first, "second": second, "label": label}, **ONLY_SHIFTS))
    assert found["first"][:, 1].std().item() == pytest.approx(1, abs=0.2)
    assert found["first"][:, 0].std().item() == pytest.approx(0.5**0.5, abs=0.15)
    assert (found["first"][:, 0] + found["second"][:, 0]).std() < 0.15


def test_shifts_grow_from_nothing():
    method, inputs = begun(arrays(), **ONLY_SHIFTS | {"ramp": 0.4})
    sizes = []
    for epoch in (1, 2, 4, 9):
        method.before_epoch(epoch, iter(()))
        torch.manual_seed(0)
        sizes.append(shifts(method, inputs)["text"].norm().item())
    assert np.divide(sizes, sizes[-1]) == pytest.approx([0.25, 0.5, 1, 1], abs=1e-3)


@pytest.mark.parametrize(("model", "crops"), [("concat", True), ("ef-lstm", False)])
def test_what_is_read_in_step_with_a_text_is_not_cropped(model, crops):
    data = arrays(widths={"audio": 3}, steps=40) | {"text": np.array(["a fine film"] * 60)}
    config = {"model": {"fusion": model, "encoders": {"text": "embedding"}}}
    method, inputs = begun(data, config)
    varied = method.augment(inputs)
    assert varied["text"] is inputs["text"]
    assert (varied["audio"].lengths < inputs["audio"].lengths).any() == crops


def test_training_sees_the_varied_inputs_and_validation_does_not():
    trainer = make_trainer(prepare("concat", arrays(steps=40), {}, default_catalog()))
    batch, rows = trainer.batcher.take(trainer.rows), torch.from_numpy(trainer.rows)
    plain = trainer.model.standardised(batch.streams)[0]["text"]
    assert not trainer.objective.train().step(batch, rows).inputs["text"].values.equal(plain.values)
    assert trainer.objective.eval().step(batch, rows).inputs["text"].values.equal(plain.values)
