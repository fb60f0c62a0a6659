"""EFNN, MFN and MARN against step-by-step versions that take one unpadded sample."""

import math
from itertools import combinations

import pytest
import torch
from torch.testing import assert_close

from helpers import assert_matches_plain, stream
from zoo.interfaces import Stream
from zoo_plugins.fusions.efnn import EFNN
from zoo_plugins.fusions.marn import MARN
from zoo_plugins.fusions.mfn import MFN


@pytest.fixture(params=[2, 3, 4])
def widths(request):
    return dict(list({"a": 3, "b": 2, "c": 4, "d": 1}.items())[: request.param])


def aligned(widths):
    streams = {name: stream([5, 1, 3, 4], width, steps=6) for name, width in widths.items()}
    streams["b"].lengths[3] = 0
    return streams


def lstm_step(bank, m, x, h, c, extra=0):
    gates = (bank.inputs[m](x) + h @ bank.recurrent[m]).view(4, -1) + extra
    c = gates[1].sigmoid() * c + gates[0].sigmoid() * gates[3].tanh()
    return gates[2].sigmoid() * c.tanh(), c


def zero_states(bank):
    return [torch.zeros(size, dtype=torch.float64) for size in bank.sizes]


def plain_mfn(fusion, sample):
    net, h, c = fusion.memory, zero_states(fusion.lstms), zero_states(fusion.lstms)
    u = torch.zeros(net.retain.out_features, dtype=torch.float64)
    first_layers = torch.cat([net.from_input.weight, net.from_memory.weight], dim=1).chunk(2)
    for t in range(max(map(len, sample))):
        previous = torch.cat(c)
        for m, x in enumerate(sample):
            if len(x):
                h[m], c[m] = lstm_step(fusion.lstms, m, x[t], h[m], c[m])
        s = torch.cat([previous, *c])
        q = fusion.attention(s).softmax(0) * s
        layers = zip(
            first_layers, net.from_input.bias.chunk(2), (net.retain, net.update), strict=True
        )
        g1, g2 = (last((w @ torch.cat([q, u]) + b).relu()).sigmoid() for w, b, last in layers)
        u = g1 * u + g2 * net.proposal(q).tanh()
    return fusion.output(torch.cat([*h, u]))


def plain_marn(fusion, sample):
    bank, block = fusion.lstms, fusion.attention
    h, c = zero_states(bank), zero_states(bank)
    k = torch.cat(h)
    for t in range(max(map(len, sample))):
        from_code = fusion.from_code(k).view(4, -1).split(bank.sizes, dim=1)
        for m, x in enumerate(sample):
            if len(x):
                h[m], c[m] = lstm_step(bank, m, x[t], h[m], c[m], from_code[m])
        rows = [row.softmax(0) for row in block.attention(torch.cat(h)).split(sum(bank.sizes))]
        s = [
            block.reducers[m](torch.cat([row.split(bank.sizes)[m] * h[m] for row in rows]))
            for m in range(len(sample))
        ]
        k = block.mixer(torch.cat(s))
    return fusion.output(torch.cat([k, *h]))


@pytest.mark.parametrize("size", [2, 100])
def test_mfn(widths, size):
    sizes = {name: size + number for number, name in enumerate(widths)}
    fusion = MFN(widths, cells=sizes, memory=5, inner=4, hidden=9)
    assert_matches_plain(fusion, plain_mfn, aligned(widths))


def test_marn(widths):
    sizes = {name: 2 + number for number, name in enumerate(widths)}
    fusion = MARN(widths, cells=sizes, heads=3, inner=4, hidden=9)
    assert_matches_plain(fusion, plain_marn, aligned(widths))


def as_complex(pairs):
    return torch.complex(*pairs.chunk(2, dim=-1))


def plain_states(fusion, sample):
    """ψ for each pair of modalities that the sample has, in complex arithmetic."""
    size, states = fusion.dimension, []
    for convolution, x in zip(fusion.projections, sample, strict=True):
        if len(x):
            weight, bias = convolution.conv.weight, convolution.conv.bias
            padded = torch.cat([0 * x[:1], x, 0 * x[:1]])
            a = torch.stack(
                [(weight * padded[t : t + 3].T).sum((1, 2)) + bias for t in range(len(x))]
            )
            peak, when = a.relu().max(dim=0)
            theta = [int(when[j]) * 10_000 ** (-j / size) for j in range(size)]
            states.append(peak / peak.norm() * torch.exp(1j * torch.tensor(theta, dtype=x.dtype)))
    weighted = [as_complex(fusion.entangler) * torch.kron(u, v) for u, v in combinations(states, 2)]
    return [psi / psi.norm() for psi in weighted]


def plain_efnn(fusion, sample):
    states = plain_states(fusion, sample)
    if not states:
        return torch.zeros(fusion.out_width, dtype=torch.float64)
    return torch.stack(
        [
            max(torch.vdot(o / o.norm(), psi).abs() ** 2 for psi in states) * fusion.dimension**2
            for o in as_complex(fusion.observables)
        ]
    )


def test_efnn(widths):
    streams = {name: stream([5 + n, 2, 3, 4], w) for n, (name, w) in enumerate(widths.items())}
    streams["b"].lengths[3] = 0
    assert_matches_plain(EFNN(widths, dimension=12, measurements=5), plain_efnn, streams)


def test_efnn_entropy():
    fusion = EFNN({"a": 3, "b": 2}, dimension=8).double().eval()
    streams = {"a": stream([5, 4], 3), "b": stream([3, 0], 2)}
    (entropy,) = fusion.diagnostics(streams).values()
    (psi,) = plain_states(fusion, [s.values[0, : s.lengths[0]] for s in streams.values()])
    density = psi.view(8, 8) @ psi.view(8, 8).conj().T
    eigenvalues = torch.linalg.eigvalsh(density).clamp(min=1e-30)
    assert_close(entropy[0], -(eigenvalues * eigenvalues.log()).sum())
    assert 0 < entropy[0] < math.log(8)
    assert entropy[1].isnan()
    fusion.entangler.data.fill_(1)
    assert fusion.diagnostics(streams)["entropy.a+b"][0] < 1e-9


def test_efnn_gives_repeated_frames_one_phase_in_any_batch():
    fusion = EFNN({"a": 30, "b": 30}).eval()
    streams = {name: Stream.of(torch.randn(40, 1, 30).repeat(1, 37, 1)) for name in "ab"}
    alone = {name: Stream(s.values[7:8], s.lengths[7:8]) for name, s in streams.items()}
    assert_close(fusion(alone)[0], fusion(streams)[7], rtol=1e-4, atol=1e-4)
