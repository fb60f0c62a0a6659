"""The encoders of whole signals, against slow and obvious versions."""

import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from helpers import stream
from zoo.interfaces import Stream
from zoo.nn import shorten
from zoo_plugins.encoders.coarse import Coarse
from zoo_plugins.encoders.tcn import TCN


def stretches(steps, count):
    """[count, parts, D]: each step is cut into `count` parts, which are dealt out in order."""
    count = min(count, len(steps))
    return steps.repeat_interleave(count, dim=0).unflatten(0, (count, -1))


def plain_changes(steps):
    change = steps.diff(dim=0)
    power = change.square().mean() if len(change) else 0
    return torch.cat([0 * steps[:1], change / (power + 1e-3) ** 0.5])


def convolved(layer, steps):
    conv = layer.conv
    return F.conv1d(steps.T, conv.weight, conv.bias, padding="same", dilation=conv.dilation).T


@given(lengths=st.lists(st.integers(0, 40), min_size=1, max_size=4), steps=st.integers(1, 12))
def test_shortening_averages_equal_stretches(lengths, steps):
    given = stream(lengths, 2, max(lengths) + 3)
    values, new = shorten(given, steps)
    assert new.tolist() == [min(length, steps) for length in lengths]
    for row, length in enumerate(lengths):
        if length:
            wanted = stretches(given.values[row, :length], steps).mean(dim=1)
            assert_close(values[row, : new[row]], wanted)


def test_coarse_steps_hold_means_changes_and_deviations():
    given = stream([23, 4, 1], 3)
    values, lengths = Coarse(3, steps=5)(given)
    for row, length in enumerate(given.lengths):
        parts = stretches(given.values[row, :length], 5)
        means, variances = parts.mean(dim=1), parts.var(dim=1, correction=0)
        wanted = [means, plain_changes(means), 2 * (variances + 0.01).sqrt() - 0.2]
        assert_close(values[row, : lengths[row]], torch.cat(wanted, dim=1))


def test_the_tcn_equals_its_equations():
    encoder, given = TCN(3, hidden=4, filters=6, steps=7).double().eval(), stream([30, 7, 2], 3)
    found = encoder(given).values[:, 0]
    for row, length in enumerate(given.lengths):
        steps = given.values[row, :length]
        level, variance = steps.mean(dim=0), steps.var(dim=0, correction=0) + 1e-6
        bias, direct = encoder.summary(
            torch.cat([level, variance.sqrt().log() * (length > 2)])
        ).split([6, 4])
        fine = convolved(encoder.fine, (steps - level) / variance.mean().sqrt()).relu()
        means, fine_means = (stretches(own, 7).mean(dim=1) for own in (steps, fine))
        into = plain_changes(means)
        parts = torch.cat([means, into, into.roll(-1, 0), fine_means], dim=1)
        hidden = (encoder.first(parts) + bias).relu()
        for layer in encoder.dilated:
            hidden = hidden + convolved(layer, hidden).relu()
        pooled = torch.cat([fine.amax(dim=0), hidden.amax(dim=0), hidden.mean(dim=0)])
        assert_close(found[row], encoder.output(pooled) + direct)


def test_the_tcn_relates_the_two_ends_of_a_long_sequence():
    encoder, base = TCN(1).double().eval(), torch.randn(1, 2000, 1, dtype=torch.float64)
    blocks = base.view(20, 100)
    swapped = blocks[[*range(2), 17, *range(3, 17), 2, 18, 19]].view(1, -1, 1)
    outputs = [encoder(Stream.of(values)).values for values in (base, swapped)]
    assert (outputs[0] - outputs[1]).abs().max() > 1e-2
