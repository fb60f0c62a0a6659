"""A batch has a budget in padded steps, so that one long sample costs only itself."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from helpers import stream
from zoo.data import Modality
from zoo.model import batching
from zoo.model.batching import Batcher
from zoo.model.experiment import prepare
from zoo.plugins.catalog import default_catalog
from zoo.training.run import make_trainer


@given(st.lists(st.integers(0, 50) | st.sampled_from([9000, 40_000]), min_size=1, max_size=40))
def test_pieces_cover_a_batch_in_order_and_keep_to_the_budget(lengths):
    steps = Modality.from_steps(np.zeros((sum(lengths), 1), np.float32), np.array(lengths))
    rows = np.arange(len(lengths))
    pieces = Batcher({"a": steps}, "a", torch.device("cpu")).in_pieces([rows])
    assert np.concatenate(pieces).tolist() == rows.tolist()
    assert len(pieces) == 1 or max(lengths) > 50
    for own in (steps.lengths[piece] for piece in pieces):
        assert len(own) == 1 or len(own) * own.max() <= max(2**15, min(4 * own.sum(), 2**18))


def test_inference_on_a_cpu_cuts_a_batch_that_would_be_mostly_padding():
    lengths = np.array([200] * 8 + [20] * 120)
    steps = Modality.from_steps(np.zeros((lengths.sum(), 1), np.float32), lengths)
    batcher, rows = Batcher({"a": steps}, "a", torch.device("cpu")), np.arange(128)
    assert [len(batch) for batch in batcher.by_length(rows, 128)] == [120, 8]
    assert len(batcher.pieces(rows)) == 1


@pytest.mark.parametrize(("name", "options"), [("marn", {"inner_dropout": 0.3}), ("cgru", {})])
def test_a_recurrence_in_stretches_keeps_less_and_has_the_same_gradients(
    name, options, monkeypatch
):
    fusion = default_catalog().load("fusion", name)({"a": 3, "b": 2}, **options).double()
    streams = {"a": stream([40, 23], 3), "b": stream([40, 23], 2)}

    def gradients():
        kept = []
        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(1) or t, lambda t: t):
            loss = fusion(streams).square().sum()
        return torch.autograd.grad(loss, list(fusion.parameters())), len(kept)

    expected, all_kept = gradients()
    monkeypatch.setattr("zoo.nn.stretches.STRETCH", 16)
    found, kept = gradients()
    assert_close(found, expected)
    assert kept < all_kept / 4


def test_a_long_sample_pads_no_other_and_the_update_stays_the_same(monkeypatch):
    rng, lengths = np.random.default_rng(0), [5000, *[10] * 38, 5000]
    data = {
        "a": [rng.normal(size=(steps, 2)) for steps in lengths],
        "label": rng.normal(size=40),
        "split": ["train"] * 20 + ["valid"] * 20,
    }
    settings = {"default_methods": False, "optimizer": "sgd", "lr": 0.1, "device": "cpu"}
    config = {"model": {"fusion": "concat", "encoders": {"a": {"name": "cnn", "dropout": 0}}}}

    def trained():
        trainer = make_trainer(prepare(config | {"train": settings}, data, {}, default_catalog()))
        encoder, sizes = trainer.model.encoder_of["a"], []
        encoder.register_forward_pre_hook(lambda _, given: sizes.append(given[0].values.numel()))
        trainer.run_epoch()
        return trainer.model.state_dict(), max(sizes) // 2

    weights, largest = trained()
    monkeypatch.setattr(batching, "_USUAL_PADDING", (1, (10**9, 10**9)))
    whole_weights, whole = trained()
    assert (largest, whole) == (5000, 20 * 5000)
    assert_close(weights, whole_weights)
