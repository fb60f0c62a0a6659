"""TFN, LMF and HOIDP against dense tensors, and HOOI against TensorLy."""

from functools import reduce

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensorly.decomposition import partial_tucker
from tensorly.tenalg import multi_mode_dot
from torch.testing import assert_close

from helpers import stream
from zoo_plugins.fusions.hoidp import HOIDP
from zoo_plugins.fusions.hooi import error_rate, hooi, reduction_ratio, rotate_onto
from zoo_plugins.fusions.lmf import LMF
from zoo_plugins.fusions.tfn import TFN

widths_of = st.lists(st.integers(1, 4), min_size=2, max_size=4).map(
    lambda widths: {f"m{number}": width for number, width in enumerate(widths)}
)


def outer(vectors):
    return reduce(lambda a, b: torch.tensordot(a, b, dims=0), vectors)


def dense_tensors(streams):
    """[B, D_1 + 1, ..., D_N + 1]"""
    samples = zip(*(s.values[:, 0] for s in streams.values()), strict=True)
    return torch.stack([outer([torch.cat([z.new_ones(1), z]) for z in zs]) for zs in samples])


def read_densely(network, tensors):
    hidden = tensors.flatten(1) @ network.weight.flatten(0, 1) + network.bias
    return network.second(hidden.relu()).relu()


def inputs(widths, batch=3):
    return {name: stream([1] * batch, width) for name, width in widths.items()}


@given(widths_of)
def test_tfn_reads_the_dense_tensor(widths):
    fusion, streams = TFN(widths).double().eval(), inputs(widths)
    assert_close(fusion(streams), read_densely(fusion.dense, dense_tensors(streams)))


@given(widths_of, st.integers(1, 3))
def test_lmf_equals_its_dense_expansion_in_values_and_gradients(widths, rank):
    fusion, streams = LMF(widths, rank=rank, hidden=2).double().eval(), inputs(widths)
    factors = [
        torch.cat([f.bias[:, None], f.weight], dim=1).view(rank, 2, -1)
        for f in fusion.product.factors
    ]
    weight = torch.stack(
        [
            sum(w * outer([a[r, o] for a in factors]) for r, w in enumerate(fusion.rank_weights))
            for o in range(2)
        ]
    )
    dense, fast = (
        dense_tensors(streams).flatten(1) @ weight.flatten(1).T + fusion.bias,
        fusion(streams),
    )
    assert_close(fast, dense)
    gradients = (
        torch.autograd.grad(y.square().sum(), list(fusion.parameters())) for y in (fast, dense)
    )
    assert_close(*gradients)


@pytest.mark.parametrize(
    ("sizes", "ranks"), [((6, 5), (3, 2)), ((6, 5, 7), (3, 2, 4)), ((4, 3, 5, 4), (2, 3, 2, 2))]
)
@pytest.mark.parametrize("sweeps", [1, 10])
def test_hooi_agrees_with_tensorly(sizes, ranks, sweeps):
    samples = [torch.randn(40, size, dtype=torch.float64) + 0.5 for size in sizes]
    dense = torch.stack([outer(zs) for zs in zip(*samples, strict=True)]).numpy()
    modes = list(range(1, len(sizes) + 1))
    (core, theirs), _ = partial_tucker(dense, ranks, modes=modes, n_iter_max=sweeps, tol=0)
    ours = hooi(samples, ranks, sweeps, tolerance=0)
    for u, v in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(u @ u.T, v @ v.T, atol=1e-9)
    error = np.linalg.norm(dense - multi_mode_dot(core, theirs, modes)) / np.linalg.norm(dense)
    assert error_rate(samples, ours) == pytest.approx(error, abs=1e-9)
    assert reduction_ratio(40, ours) == (core.size + sum(v.size for v in theirs)) / dense.size


@given(widths_of, st.integers(1, 6))
def test_hoidp_projects_the_dense_tensor(widths, rank):
    fusion, streams = HOIDP(widths, ranks=rank).double().eval(), inputs(widths)
    fusion.refit([inputs(widths, 20), inputs(widths, 7)])
    core = dense_tensors(streams)
    for factor, width in zip(fusion.factors, widths.values(), strict=True):
        assert_close(factor.T @ factor, torch.eye(min(rank, width + 1)).double())
        core = torch.tensordot(core, factor, dims=([1], [0]))
    assert_close(fusion(streams), read_densely(fusion.dense, core))


def test_a_refit_finds_the_hooi_subspace_and_keeps_the_previous_basis():
    widths = {"a": 6, "b": 5}
    fusion, streams = (
        HOIDP(widths, ranks={"a": 3, "b": 2}, tolerance=1e-8).double().eval(),
        inputs(widths, 50),
    )
    fusion.refit([streams])
    samples = [torch.cat([torch.ones(50, 1), s.values[:, 0]], dim=1) for s in streams.values()]
    for u, v in zip(fusion.factors, hooi(samples, [3, 2]), strict=True):
        assert_close(u @ u.T, v @ v.T)
        assert_close(rotate_onto(-v.flip(1), u), u)
    before = fusion(streams)
    fusion.refit([streams])
    assert_close(fusion(streams), before)
