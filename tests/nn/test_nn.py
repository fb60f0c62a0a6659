"""The building blocks, each against a version that handles one unpadded sample."""

from unittest.mock import patch

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from helpers import stream
from zoo import nn as blocks
from zoo.interfaces import Stream
from zoo.nn.dropout import cheap_mask
from zoo.nn.lstm import lstm_cell, lstm_steps

lengths_lists = st.lists(st.integers(0, 9), min_size=1, max_size=5)


@given(lengths_lists, st.sampled_from(["mean", "max", "last", "ends"]))
def test_pooling_covers_real_steps_only(lengths, how):
    inputs = stream(lengths, 4, steps=10)
    plain = {
        "mean": lambda x: x.mean(0),
        "max": lambda x: x.amax(0),
        "last": lambda x: x[-1],
        "ends": lambda x: torch.cat([x[-1, :2], x[0, 2:]]),
    }[how]
    for pooled, values, length in zip(blocks.pool(inputs, how), *inputs, strict=True):
        assert_close(pooled, plain(values[:length]) if length else torch.zeros(4).double())


@given(st.lists(st.tuples(*[st.integers(0, 9)] * 3), min_size=1, max_size=5))
def test_alignment_is_adaptive_pooling_onto_the_anchor(samples):
    streams = {
        name: stream(list(n), 2) for name, n in zip("abc", zip(*samples, strict=True), strict=True)
    }
    aligned = blocks.align(streams, "b")
    for row, lengths in enumerate(samples):
        target = lengths[1] or max(lengths)
        for name, length in zip("abc", lengths, strict=True):
            assert aligned[name].lengths[row] == (target if length else 0)
            source, result = streams[name].values[row, :length], aligned[name].values[row, :target]
            if length in (1, target) and length:
                assert torch.equal(result, source.expand(target, -1))
            elif length:
                assert_close(result, F.adaptive_avg_pool1d(source.T, target).T)


def test_nearest_alignment_takes_the_middle_step():
    source = Stream.of(torch.arange(9.0).view(1, 9, 1))
    picked = blocks.resample(source, torch.tensor([3]), 3, "nearest")
    assert picked.values.flatten().tolist() == [1, 4, 7]


@pytest.mark.parametrize("cell", [nn.LSTM, nn.GRU])
def test_bidirectional_layers_match_torch_on_each_unpadded_sample(cell):
    ours = blocks.Recurrent(cell, 3, 4, layers=2, bidirectional=True).double()
    theirs = cell(3, 4, num_layers=2, bidirectional=True).double()
    for suffix, layers in (("", ours.forwards), ("_reverse", ours.backwards)):
        for depth, layer in enumerate(layers):
            for name, weight in layer.named_parameters():
                getattr(theirs, f"{name[:-1]}{depth}{suffix}").data.copy_(weight)
    inputs = stream([5, 2, 1], 3, steps=7)
    for states, values, length in zip(ours(inputs), *inputs, strict=True):
        assert_close(states[:length], theirs(values[:length])[0])


@given(st.integers(1, 3), st.integers(1, 6), st.integers(1, 4))
def test_lstm_steps_and_their_gradients_match_one_cell_after_another(batch, steps, size):
    shares = torch.randn(batch, steps, 4 * size, dtype=torch.float64, requires_grad=True)
    weight = torch.randn(size, 4 * size, dtype=torch.float64, requires_grad=True)
    zeros = weight.new_zeros(batch, size)
    plain = blocks.scan(
        lambda state, now: lstm_cell(now[0] + state[0] @ weight, state[1]),
        (zeros, zeros),
        (shares,),
    )
    quick, directions = lstm_steps(shares, weight), list(map(torch.randn_like, plain))
    assert_close(quick, plain)
    assert_close(*(torch.autograd.grad(y, (shares, weight), directions) for y in (quick, plain)))


@patch("zoo.nn.recurrence.prefers_plain_products", lambda: True)
def test_an_lstm_on_wide_features_trains_as_torchs_own():
    ours, inputs = blocks.Recurrent(nn.LSTM, 300, 3).double(), stream([4] * 32, 300)
    quick = ours(inputs)
    assert "InPlace" in quick.grad_fn.name()
    plain = ours.forwards[0](inputs.values)[0]
    assert_close(quick, plain)
    weights, direction = list(ours.parameters()), torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(y, weights, direction) for y in (quick, plain)))


def test_masked_batch_norm_matches_torch_on_the_real_steps():
    ours, theirs = blocks.MaskedBatchNorm(3).double(), nn.BatchNorm1d(3).double()
    inputs = stream([4, 0, 2], 3)
    real = inputs.mask()[:, :, 0]
    assert_close(ours(inputs)[real], theirs(inputs.values[real]))
    assert_close(ours.running_mean, theirs.running_mean)
    assert_close(ours.running_var, theirs.running_var)
    single = stream([1], 3)
    assert_close(ours(single)[0], theirs.eval()(single.values[0]))
    assert_close(ours.running_var, theirs.running_var)


def test_attention_matches_torch():
    ours, theirs = blocks.Attention(6, 2).double(), nn.MultiheadAttention(6, 2).double()
    theirs.in_proj_weight.data.copy_(torch.cat([ours.query.weight, ours.key_value.weight]))
    theirs.in_proj_bias.data.copy_(torch.cat([ours.query.bias, ours.key_value.bias]))
    theirs.out_proj.load_state_dict(ours.output.state_dict())
    queries, source = stream([3, 3, 3], 6).values, stream([4, 2, 0], 6)
    mixed = ours(queries, source)
    for row, length in enumerate([4, 2]):
        keys = source.values[row, :length]
        assert_close(mixed[row], theirs(queries[row], keys, keys)[0])
    assert not mixed[2].any()


def test_dropout_keeps_the_mean_and_drops_at_its_rate():
    dropped = blocks.Dropout(0.3)(torch.ones(200, 1000))
    assert ((dropped == 0).float().mean(), dropped.mean()) == pytest.approx((0.3, 1), abs=0.006)
    wide = blocks.Dropout("auto")(torch.ones(200, 7, 300))
    assert (wide == wide[:, :1]).all()
    assert (wide == 0).float().mean() == pytest.approx(0.45, abs=0.01)


def test_attention_with_dropout_averages_to_attention_without():
    q, k, v = torch.randn(3, 1, 4, 6).expand(-1, 20_000, -1, -1)
    visible = torch.tensor([[[True, True, True, False]]])
    assert_close(
        blocks.attend(q, k, v, 2, visible, 0.2).mean(0),
        blocks.attend(q, k, v, 2, visible)[0],
        atol=0.03,
        rtol=0,
    )


@given(lengths_lists, st.integers(1, 5), st.integers(1, 6), st.sampled_from([3, 32]))
def test_convolution_and_its_gradients_match_torch(lengths, kernel, gap, width):
    ours, inputs = blocks.TemporalConv(width, 2, kernel, dilation=gap), stream(lengths, width)
    leaves = [inputs.values.requires_grad_(), *ours.double().parameters()]
    margins = ((kernel - 1) // 2 * gap, kernel // 2 * gap)
    with patch("zoo.nn.convolution.prefers_plain_products", lambda: True):
        quick = ours(inputs)
    plain = ours.conv(F.pad(inputs.zero_padded().mT, margins)).mT
    assert_close(quick, plain)
    direction = torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(y, leaves, direction) for y in (quick, plain)))


@given(st.integers(1, 5), st.integers(2, 6), st.integers(1, 6), st.sampled_from([0, 0.25]))
def test_attention_and_its_gradients_match_the_equation(batch, queries, steps, rate):
    leaves = [stream([n] * batch, 6).values.requires_grad_() for n in (queries, steps, steps)]
    visible = (torch.rand(batch, queries, steps) < 0.6) | (torch.arange(steps) == 0)
    masks = [torch.ones(batch, 2, queries, steps)] * (not rate)

    def noted(shape, rate):
        mask, factor = cheap_mask(shape, rate)
        masks.append(mask * factor)
        return mask, factor

    with patch.multiple("zoo.nn.attention", cheap_mask=noted, _CACHED_WEIGHTS=60):
        quick = blocks.attend(*leaves, 2, visible, rate)
    q, k, v = (x.unflatten(2, (2, 3)).transpose(1, 2) for x in leaves)
    weights = (q @ k.mT / 3**0.5).masked_fill(~visible[:, None], -torch.inf).softmax(dim=3)
    plain = (weights * torch.cat(masks) @ v).transpose(1, 2).flatten(2)
    assert_close(quick, plain)
    direction = torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(y, leaves, direction) for y in (quick, plain)))


@given(st.integers(1, 4), st.integers(1, 5), st.integers(2, 4))
def test_a_large_tensor_is_dropped_in_pieces_as_a_small_one_is_whole(batch, first, second):
    network = blocks.TensorReadout([first, second, 3], 4, 0.25).double()
    factors = [torch.randn(batch, n).double().requires_grad_() for n in (first, second, 3)]
    masks, factor = cheap_mask((first, 3 * second, batch), 0.25)
    with patch.multiple("zoo.nn.products", cheap_mask=lambda *_: (masks, factor), _CACHED_VALUES=5):
        quick = network(factors)
    dropped = blocks.outer_product(factors) * masks.flatten(0, 1).T * factor
    plain = network.second((dropped @ network.weight.flatten(0, 1) + network.bias).relu()).relu()
    assert_close(quick, plain)
    leaves, direction = [*factors, *network.parameters()], torch.randn_like(plain)
    assert_close(*(torch.autograd.grad(y, leaves, direction) for y in (quick, plain)))
