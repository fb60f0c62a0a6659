from statistics import NormalDist

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import zoo
from zoo.interfaces import Stream
from zoo_plugins.encoders.columns import Columns


def test_it_equals_a_sum_over_columns_and_ramps():
    encoder, values = Columns(3, hidden=5, layers=1, ramps=4).eval(), torch.randn(6, 3)
    torch.nn.init.normal_(encoder.log_weights, std=0.1)
    knots = [NormalDist().inv_cdf((k + 0.5) / 5) for k in range(5)]

    def ramp(x, k):
        return np.interp(x, knots[k : k + 2], [0, 1]) - np.interp(0, knots[k : k + 2], [0, 1])

    sums, loss = encoder.straight.bias.repeat(6, 1), 0
    for j, weight in enumerate((6 * encoder.log_weights).exp()):
        own = np.column_stack([values[:, j], *(ramp(values[:, j], k) for k in range(4))])
        matrix = torch.cat([encoder.straight.weight[:, [j]], encoder.bent.weight.split(4, 1)[j]], 1)
        sums, loss = (
            sums + weight * torch.tensor(own).float() @ matrix.T,
            loss + weight * matrix.norm(),
        )
    assert_close(encoder(Stream.of(values)).values[:, 0], sums.relu())
    assert_close(encoder.losses(None)["sparsity"], 1e-3 * loss)


@pytest.mark.parametrize(("width", "ramps"), [(64, 8), (200, 2), (300, 0)])
def test_many_columns_get_fewer_ramps(width, ramps):
    encoder = Columns(width)
    assert encoder.ramps == ramps
    assert encoder(Stream.of(torch.randn(2, width))).values.shape == (2, 1, 64)


def test_it_finds_thresholds_in_a_few_of_many_columns():
    table = np.random.default_rng(0).normal(size=(900, 30))
    label = 1.0 * (np.abs(table[:, 0]) < 0.5) + (table[:, 1] > 0.3) + 0.01 * table[:, 2]
    data = {"table": table, "label": label}
    default, plain = (
        zoo.train("concat", data=data, epochs=12, encoders=own) for own in (None, {"table": "mlp"})
    )
    assert default.metrics["test"]["mae"] < 0.6 * plain.metrics["test"]["mae"]
    assert set(default.model.encoder_of["table"].weights.topk(2).indices.tolist()) == {0, 1}
