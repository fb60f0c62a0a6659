"""The remaining fusions against their equations, written for one unpadded sample."""

from functools import reduce
from itertools import combinations, permutations

import pytest
import torch
import torch.nn.functional as F
from test_sequence_fusions import aligned, as_complex, lstm_step, zero_states
from torch import nn
from torch.testing import assert_close

from helpers import assert_matches_plain, stream
from zoo_plugins.encoders.misa_lstm import MisaLSTM
from zoo_plugins.fusions.cgru import ContextualGRU
from zoo_plugins.fusions.ef_lstm import EarlyFusionLSTM
from zoo_plugins.fusions.efnn import EFNN
from zoo_plugins.fusions.gmu import GMU
from zoo_plugins.fusions.graph_mfn import GraphMFN
from zoo_plugins.fusions.lf_lstm import LateFusionLSTM
from zoo_plugins.fusions.mbt import MBT
from zoo_plugins.fusions.mfb import EPSILON, MFB
from zoo_plugins.fusions.misa import MISA
from zoo_plugins.fusions.mult import MulT
from zoo_plugins.fusions.mutan import MUTAN
from zoo_plugins.fusions.qmf import QMF


@pytest.fixture(params=[2, 3])
def widths(request):
    return dict(list({"a": 3, "b": 2, "c": 4}.items())[: request.param])


def inputs(widths, form):
    lengths = {
        "vectors": lambda n: [1] * 4,
        "aligned": lambda n: [5, 1, 3],
        "free": lambda n: [4 + n, 3 - n, 2],
    }
    return {name: stream(lengths[form](n), width) for n, (name, width) in enumerate(widths.items())}


def run(recurrent, x):
    """One layer, both ways if it has two directions."""
    backward = [layer(x.flip(0))[0].flip(0) for layer in recurrent.backwards]
    return torch.cat([recurrent.forwards[0](x)[0], *backward], dim=1)


def convolve(temporal, x):
    return F.conv1d(x.T, temporal.conv.weight, temporal.conv.bias, padding="same").T


def heads_attend(query, key, value, heads, allowed=None):
    mixed = []
    for q, k, v in zip(*(x.chunk(heads, dim=1) for x in (query, key, value)), strict=True):
        scores = q @ k.T / q.shape[1] ** 0.5
        mixed.append(
            (scores if allowed is None else scores.where(allowed, -torch.inf)).softmax(1) @ v
        )
    return torch.cat(mixed, dim=1)


def self_attend(attention, x):
    return attention.output(
        heads_attend(attention.query(x), *attention.key_value(x).chunk(2, 1), attention.heads)
    )


def test_ef_lstm(widths):
    def plain(fusion, sample):
        return fusion.output(run(fusion.lstm, torch.cat(sample, dim=1))[-1])

    assert_matches_plain(EarlyFusionLSTM(widths, cells=5), plain, inputs(widths, "aligned"))


def test_lf_lstm(widths):
    def plain(fusion, sample):
        return fusion.output(
            torch.cat([run(lstm, x)[-1] for lstm, x in zip(fusion.lstms, sample, strict=True)])
        )

    assert_matches_plain(LateFusionLSTM(widths, cells=5), plain, inputs(widths, "free"))


def test_cgru(widths):
    def plain(fusion, sample):
        rows = [
            dense(run(gru, x))
            for dense, gru, x in zip(fusion.dense, fusion.grus, sample, strict=True)
        ]
        attended = [((m @ n.T).softmax(1) @ n) * m for m, n in permutations(rows, 2)]
        return fusion.output(torch.cat(attended + rows, dim=1)[-1])

    assert_matches_plain(ContextualGRU(widths, cells=4, width=6), plain, inputs(widths, "aligned"))


def test_graph_mfn(widths):
    def plain(fusion, sample):
        graph, net, count = fusion.graph, fusion.memory, len(sample)
        h, c, u = zero_states(fusion.lstms), zero_states(fusion.lstms), torch.zeros(5).double()
        sets = [s for size in range(1, count + 1) for s in combinations(range(count), size)]
        for t in range(max(map(len, sample))):
            v = {}
            for m, x in enumerate(sample):
                before = h[m]
                h[m], c[m] = (
                    lstm_step(fusion.lstms, m, x[t], h[m], c[m]) if len(x) else (h[m], c[m])
                )
                v[m,] = graph.singles[m](torch.cat([before, h[m]]))
            edges = list(graph.efficacies(torch.cat(list(v.values()))).sigmoid())
            assert len(edges) == 3**count - 2**count
            for join, s in zip(graph.joins, [*sets[count:], "q"], strict=True):
                parents = [p for p in sets if s == "q" or set(p) < set(s)]
                v[s] = join(torch.cat([edges.pop(0) * v[p] for p in parents]))
            first, second = (net.from_input(v["q"]) + net.from_memory(u)).relu().chunk(2)
            u = (
                net.retain(first).sigmoid() * u
                + net.update(second).sigmoid() * net.proposal(v["q"]).tanh()
            )
        return fusion.output(torch.cat([*h, u]))

    assert_matches_plain(
        GraphMFN(widths, cells=3, vertex=4, memory=5, inner=6), plain, aligned(widths)
    )


def plain_stack(stacks, k, target, source=None):
    def embed(x):
        half = x.shape[1] // 2
        omega = torch.tensor([1e-4 ** (j / (half - 1)) for j in range(half)], dtype=x.dtype)
        angles = torch.outer(torch.arange(1, len(x) + 1).double(), omega)
        return x.shape[1] ** 0.5 * x + torch.cat([angles.sin(), angles.cos()], dim=1)

    def affine(layer, x):
        return x @ layer.weight[k] + layer.bias[k]

    def norm(layer, x):
        return F.layer_norm(x, x.shape[1:], layer.weight[k, 0], layer.bias[k, 0])

    z = embed(target)
    for layer in stacks.layers:
        s = norm(layer.attention_norm, z if source is None else embed(source))
        allowed = (
            torch.ones(len(z), len(s)).tril(abs(len(s) - len(z))).bool() if stacks.causal else None
        )
        query, (key, value) = (
            affine(layer.query, norm(layer.attention_norm, z)),
            affine(layer.key_value, s).chunk(2, 1),
        )
        z = z + affine(layer.output, heads_attend(query, key, value, layer.heads, allowed))
        z = z + affine(layer.reduce, affine(layer.expand, norm(layer.feed_norm, z)).relu())
    return norm(stacks.norm, z)


@pytest.mark.parametrize(("form", "causal"), [("aligned", False), ("free", False), ("free", True)])
def test_mult(widths, form, causal):
    def plain(fusion, sample):
        p = [convolve(conv, x) for conv, x in zip(fusion.convolutions, sample, strict=True)]
        pairs = list(permutations(range(len(p)), 2))
        crossed = {
            (m, n): plain_stack(fusion.cross, k, p[m], p[n]) for k, (m, n) in enumerate(pairs)
        }
        joined = [
            torch.cat([z for (m, _), z in crossed.items() if m == k], dim=1) for k in range(len(p))
        ]
        r = torch.cat([plain_stack(fusion.own, k, z)[-1] for k, z in enumerate(joined)])
        return r + fusion.output(r)

    fusion = MulT(widths, width=4, heads=2, layers=2, causal=causal)
    for parameter in fusion.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    assert_matches_plain(fusion, plain, inputs(widths, form))


def test_mbt(widths):
    def plain(fusion, sample):
        def apply(layer, x):
            x = x + self_attend(layer.attention, layer.attention_norm(x))
            return x + layer.feed(layer.feed_norm(x))

        towers, shared = fusion.towers, fusion.bottleneck[0]
        z = [
            torch.cat([t.class_token[0], t.embed(x) + t.positions[: len(x)]])
            for t, x in zip(towers, sample, strict=True)
        ]
        z = [apply(tower.layers[0], x) for tower, x in zip(towers, z, strict=True)]
        for depth in (1, 2):
            both = [
                apply(t.layers[depth], torch.cat([x, shared]))
                for t, x in zip(towers, z, strict=True)
            ]
            z, shared = [x[:-2] for x in both], sum(x[-2:] for x in both) / len(both)
        return sum(fusion.norm(x[0]) for x in z) / len(z)

    fusion = MBT(widths, width=4, layers=3, alone=1, bottlenecks=2, positions=9)
    assert_matches_plain(fusion, plain, inputs(widths, "free"))


def test_qmf_measures_each_windows_density_matrix(widths):
    def plain(fusion, sample):
        a = [
            net(run(fusion.lstm, x) if m == 0 else x)
            for m, (net, x) in enumerate(zip(fusion.amplitudes, sample, strict=True))
        ]
        phases, steps = fusion.phases(sample[0]).chunk(len(a), dim=1), range(len(sample[0]))
        psi = [
            reduce(
                torch.kron,
                [x[t] / x[t].norm() * torch.exp(1j * p[t]) for x, p in zip(a, phases, strict=True)],
            )
            for t in steps
        ]
        weights = sum(
            b * x.norm(dim=1) for b, x in zip(fusion.importance.softmax(0), a, strict=True)
        )
        measured = []
        for size in fusion.windows:
            for t in steps:
                window = [
                    s for s in range(t - (size - 1) // 2, t - (size - 1) // 2 + size) if s in steps
                ]
                rho = sum(
                    w * torch.outer(psi[s], psi[s].conj())
                    for w, s in zip(weights[window].softmax(0), window, strict=True)
                )
                measured.append(
                    torch.stack(
                        [
                            (o.conj() @ rho @ o).real / o.norm() ** 2
                            for o in as_complex(fusion.observables)
                        ]
                    )
                )
        return fusion.output(torch.stack(measured).amax(0) * len(psi[0]))

    fusion = QMF(widths, dimension=3, measurements=4, inner=5, hidden=16)
    nn.init.normal_(fusion.phases.weight)
    nn.init.normal_(fusion.importance)
    assert_matches_plain(fusion, plain, inputs(widths, "aligned"))


@pytest.mark.parametrize(
    "options",
    [
        {"projection": "gru"},
        {"joint": "tensor"},
        {"joint": "concat"},
        {"phase": "learned"},
        {"readout": "filters"},
    ],
)
def test_efnn_ablations(widths, options):
    def plain(fusion, sample):
        u = []
        for m, (net, x) in enumerate(zip(fusion.projections, sample, strict=True)):
            peak, when = (
                (run(net, x) if "projection" in options else convolve(net, x)).relu().max(dim=0)
            )
            theta = (
                fusion.phases[m]
                if "phase" in options
                else when * 1e4 ** (-torch.arange(10).double() / 10)
            )
            u.append(peak / peak.norm() * torch.exp(1j * theta))
        if "joint" in options:
            states = [reduce(torch.kron, u) if options["joint"] == "tensor" else torch.cat(u)]
        else:
            states = [
                as_complex(fusion.entangler) * torch.kron(a, b) for a, b in combinations(u, 2)
            ]
        psi = torch.stack([state / state.norm() for state in states])
        if "readout" in options:
            return fusion.filters(torch.cat([psi.real, psi.imag], dim=1)).relu().amax(0)
        o = as_complex(fusion.observables)
        return ((psi @ o.conj().T / o.norm(dim=1)).abs() ** 2).amax(0) * psi.shape[1]

    assert_matches_plain(
        EFNN(widths, dimension=10, measurements=4, **options), plain, inputs(widths, "free")
    )


def misa_spaces(fusion, vectors):
    u = [project(z) for project, z in zip(fusion.project, vectors, strict=True)]
    private = [layer(x).sigmoid() for layer, x in zip(fusion.private, u, strict=True)]
    return u, private, [fusion.shared(x).sigmoid() for x in u]


def test_misa(widths):
    def plain(fusion, sample):
        _, private, shared = misa_spaces(fusion, sample)
        x = torch.cat(private + shared)
        x = fusion.attention_norm(x + self_attend(fusion.attention, x))
        return fusion.output(fusion.feed_norm(x + fusion.feed(x)).flatten())

    assert_matches_plain(MISA(widths, width=6), plain, inputs(widths, "vectors"))


def test_misa_losses(widths):
    fusion = MISA(widths, width=6, similarity=2, difference=3, reconstruction=5).double()
    streams = inputs(widths, "vectors")
    fusion(streams)
    u, private, shared = misa_spaces(fusion, [s.values[:, 0] for s in streams.values()])

    def moments(x):
        return [x.mean(0), *(((x - x.mean(0)) ** k).mean(0) for k in range(2, 6))]

    def rows(x):
        return (x - x.mean(0)) / ((x - x.mean(0)).norm(dim=1, keepdim=True) + 1e-6)

    gaps = [
        sum((p - q).norm() for p, q in zip(moments(a), moments(b), strict=True))
        for a, b in combinations(shared, 2)
    ]
    pairs = [*zip(private, shared, strict=True), *combinations(private, 2)]
    errors = [
        F.mse_loss(net(p + s), x)
        for net, p, s, x in zip(fusion.reconstruct, private, shared, u, strict=True)
    ]
    difference = sum((rows(a).T @ rows(b)).square().mean() for a, b in pairs)
    expected = {
        "similarity": 2 * sum(gaps) / len(gaps),
        "difference": 3 * difference,
        "reconstruction": 5 * sum(errors) / len(errors),
    }
    assert_close(fusion.losses(None), expected)


def test_misa_encoder():
    encoder, given = MisaLSTM(3, hidden=None).double().eval(), stream([4, 2], 3)
    lower = run(encoder.first, given.values[1, :2])
    upper = run(encoder.second, encoder.norm(lower))
    assert_close(
        encoder(given).values[1, 0],
        torch.cat([lower[-1, :3], lower[0, 3:], upper[-1, :3], upper[0, 3:]]),
    )


def test_gmu(widths):
    def plain(fusion, sample):
        h = [(layer.weight @ z[0]).tanh() for layer, z in zip(fusion.maps, sample, strict=True)]
        gates = [(w @ torch.cat(sample, dim=1)[0]).sigmoid() for w in fusion.gates.weight.split(5)]
        if len(h) == 2:
            return gates[0] * h[0] + (1 - gates[0]) * h[1]
        return sum(g * x for g, x in zip(gates, h, strict=True))

    assert_matches_plain(GMU(widths, hidden=5), plain, inputs(widths, "vectors"))


def sum_of_products(product, vectors):
    slices = [
        factor(z[0]).chunk(product.rank) for factor, z in zip(product.factors, vectors, strict=True)
    ]
    return sum(reduce(torch.mul, of_rank) for of_rank in zip(*slices, strict=True))


def test_mutan(widths):
    def plain(fusion, sample):
        return sum_of_products(
            fusion.product,
            [net[1](z).tanh() for net, z in zip(fusion.project, sample, strict=True)],
        )

    assert_matches_plain(MUTAN(widths, width=4, rank=3, hidden=5), plain, inputs(widths, "vectors"))


def test_mfb(widths):
    def plain(fusion, sample):
        v = sum_of_products(fusion.product, sample)
        return F.normalize(v.sign() * ((v.abs() + EPSILON).sqrt() - EPSILON**0.5), dim=0) * 5**0.5

    assert_matches_plain(MFB(widths, rank=3, hidden=5), plain, inputs(widths, "vectors"))
