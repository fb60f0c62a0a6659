from collections.abc import Mapping
from itertools import combinations
from typing import Annotated

import torch
from torch import Tensor, nn

from zoo.errors import ZooError
from zoo.interfaces import Fusion, Stream, Streams
from zoo.nn import LSTMBank, common_lengths, last_step, mlp, readout
from zoo.options import InputRate, Rate, Width, per_modality
from zoo_plugins.fusions.memory import GatedMemory, with_previous

MAX_MODALITIES = 8


class FusionGraph(nn.Module):
    """A vertex for each set of modalities, fed by its proper subsets, and an output fed by all."""

    def __init__(self, sizes: list[int], vertex: int, inner: int) -> None:
        super().__init__()
        modalities = range(len(sizes))
        sets = [set(chosen) for n in modalities for chosen in combinations(modalities, n + 1)]
        widths = sizes + [vertex] * (len(sets) - len(sizes))
        self.parents = [[k for k, part in enumerate(sets) if part < s] for s in sets[len(sizes) :]]
        self.parents.append(list(range(len(sets))))
        self.singles = nn.ModuleList(readout(2 * size, size) for size in sizes)
        self.efficacies = mlp(sum(sizes), inner, sum(map(len, self.parents)))
        self.joins = nn.ModuleList(
            mlp(sum(widths[k] for k in parents), inner, vertex) for parents in self.parents
        )

    def forward(self, changes: list[Tensor]) -> Tensor:
        """[..., 2·H_m] each → q [..., vertex]"""
        vertices = [single(change) for single, change in zip(self.singles, changes, strict=True)]
        edges = iter(self.efficacies(torch.cat(vertices, dim=-1)).sigmoid().split(1, dim=-1))
        for join, parents in zip(self.joins, self.parents, strict=True):
            vertices.append(join(torch.cat([next(edges) * vertices[k] for k in parents], dim=-1)))
        output: Tensor = vertices[-1]
        return output


class GraphMFN(Fusion):
    """Graph Memory Fusion Network: a graph over sets of modalities replaces MFN's attention.

        v_m = ReLU(Lin[h_m,t−1; h_mt]),   e = σ(MLP_e[v_1; ...; v_N])
        v_S = MLP_S[e_{S'→S} v_S' for each S' ⊂ S],   q_t = MLP_q[e_{S→q} v_S for each S]

    The memory and the output are MFN's. Nothing feeds back into the LSTMs.
    """

    takes = "aligned"
    mixed_precision = True

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        cells: Annotated[Width | dict[str, Width], "size of each LSTM; or by modality"] = 48,
        vertex: Annotated[Width, "width of q and of the joint vertices"] = 32,
        memory: Annotated[Width, "size of the memory u"] = 64,
        inner: Annotated[Width, "hidden width of the small networks"] = 32,
        hidden: Annotated[Width, "width of y"] = 128,
        dropout: Annotated[Rate, "dropout inside the memory and on y"] = 0.2,
        input_dropout: Annotated[InputRate, "dropout on the inputs"] = "auto",
    ) -> None:
        super().__init__()
        if len(widths) > MAX_MODALITIES:
            raise ZooError(
                f"The graph has 3^N − 2^N edges, so it takes at most {MAX_MODALITIES} modalities. "
                "Use mfn."
            )
        self.out_width = hidden
        sizes = per_modality(cells, widths, "cells")
        self.lstms = LSTMBank(list(widths.values()), sizes, input_dropout)
        self.graph = FusionGraph(sizes, vertex, inner)
        self.memory = GatedMemory(vertex, memory, [inner] * 3, dropout)
        self.output = readout(sum(sizes) + memory, hidden, dropout)

    def forward(self, streams: Streams) -> Tensor:
        """[B, T, D_m] each → [B, hidden]"""
        hidden, _ = self.lstms(streams)
        changes = [with_previous(own) for own in hidden.split(self.lstms.sizes, dim=2)]
        states = torch.cat([hidden, self.memory(self.graph(changes))], dim=2)
        fused: Tensor = self.output(last_step(Stream(states, common_lengths(streams))))
        return fused
