"""Backward passes, updates and inference: eagerly, as CUDA graphs, or across processes."""

import gc
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial, reduce
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zoo.errors import ZooError, listing
from zoo.io.arrays import Array
from zoo.model.batching import Batcher, Shape
from zoo.training.graphs import Graphs
from zoo.training.objective import Objective
from zoo.training.optimisation import Optimiser
from zoo.training.turns import RunScope
from zoo.training.world import World

MAX_TERMS = 1024


class Share(NamedTuple):
    """This process's `rows` of a batch, also `uploaded`. It stands for `size` of the `whole`."""

    rows: Array
    uploaded: Tensor
    size: int
    whole: int


class Stepper:
    """Takes each step eagerly, in one process. `totals` sums up an epoch's loss, and then
    its terms in the order of `term_names`."""

    turn = 1
    """How many updates its run takes before it lets other runs go on."""

    def __init__(
        self, objective: Objective, optimiser: Optimiser, batcher: Batcher, samples: int
    ) -> None:
        self.objective, self.optimiser, self.batcher = objective, optimiser, batcher
        self.samples, self.totals = samples, torch.zeros(1 + MAX_TERMS, device=batcher.device)
        self.term_names: dict[str, int] = {}
        # Random draws follow the padded shape, so a GPU pads alike with graphs and without.
        on_gpu = batcher.home.type == "cuda"
        self.bucketed = on_gpu and all(part.capturable for part in objective.parts)

    @property
    def graph_count(self) -> int | str:
        """How many graphs it has captured, or why it could not."""
        return 0

    def begin_epoch(self, batches: list[Array]) -> list[Share]:
        self.totals.zero_()
        self.term_names = self.term_names if self.graph_count else {}
        uploaded = self.batcher.upload(batches)
        return [Share(b, u, len(b), len(b)) for b, u in zip(batches, uploaded, strict=True)]

    def backward(self, shares: Sequence[Share]) -> None:
        """Add up the gradients of the batches of one update."""
        samples = sum(share.whole for share in shares)
        for share in self._pieces(shares):
            shape = self.batcher.shape(share.rows, self.bucketed)
            self._backward(self.objective, shape, share.size, share.size / samples, share.uploaded)

    def update(self) -> None:
        for method in self.objective.each_method:
            method.after_backward()
        self.optimiser.step()
        for method in self.objective.each_method:
            method.after_step()

    def infer(self, rows: Array) -> Tensor:
        outputs: Tensor = self.objective.model(*self.batcher.take(rows))
        return outputs

    def losses(self) -> tuple[float, dict[str, float]]:
        """The epoch's mean loss, and its terms if there are several."""
        totals = self.totals.tolist()
        return totals[0], {name: totals[place] for name, place in self.term_names.items()}

    def close(self) -> None:
        """Let go of whatever must not wait for the garbage collector."""

    def _pieces(self, shares: Sequence[Share]) -> list[Share]:
        """Their gradients add up to those of the shares."""
        return [
            Share(rows[piece], uploaded[piece], min(size, len(rows[piece])), whole)
            for rows, uploaded, size, whole in shares
            for piece in self.batcher.pieces(rows)
        ]

    def _backward(
        self, objective: nn.Module, shape: Shape, count: int, weight: Tensor | float, rows: Tensor
    ) -> Tensor:
        """`weight` is the share of these `count` rows in their update."""
        terms = objective(self.batcher.gather(rows, shape), rows)
        loss: Tensor = reduce(torch.add, terms.values())
        (loss * weight).backward()
        for name, term in terms.items() if len(terms) > 1 else ():
            place = self.term_names.setdefault(name, 1 + len(self.term_names))
            self.totals[place].add_(term.detach(), alpha=count / self.samples)
        return self.totals[0].add_(loss.detach(), alpha=count / self.samples)


def _mutable(totals: Tensor, objective: Objective, optimiser: Optimiser) -> list[Tensor]:
    """All that a step may change. As a stepper's method, it would tie the graphs into a cycle."""
    return [totals, *objective.buffers(), *optimiser.tensors()]


class GraphedStepper(Stepper):
    """Rounds the lengths up to a few buckets, and replays each kind of step as a graph."""

    turn = 48  # enough to keep its stream busy while other runs validate

    def __init__(
        self,
        objective: Objective,
        optimiser: Optimiser,
        batcher: Batcher,
        samples: int,
        scope: RunScope,
    ) -> None:
        super().__init__(objective, optimiser, batcher, samples)
        self.bucketed = True
        self.weight, self.weight_value = torch.ones((), device=batcher.device), 1.0
        self.graphs = Graphs(scope, partial(_mutable, self.totals, objective, optimiser))

    @property
    def graph_count(self) -> int | str:
        return self.graphs.refusal or len(self.graphs.captured)

    def begin_epoch(self, batches: list[Array]) -> list[Share]:
        self.graphs.refuse_if_moved()
        return super().begin_epoch(batches)

    def backward(self, shares: Sequence[Share]) -> None:
        samples = sum(share.whole for share in shares)
        for share in self._pieces(shares):
            if (weight := share.size / samples) != self.weight_value:
                self.weight.fill_(weight)  # in a tensor, so that one graph serves for all
                self.weight_value = weight
            key = (self.batcher.shape(share.rows, self.bucketed), share.size)
            self.graphs(("backward", *key), partial(self._add_gradients, *key), share.uploaded)

    def update(self) -> None:
        def step(unused: Tensor) -> Tensor:
            Stepper.update(self)
            return unused

        self.graphs(("update",), step, self.totals[:0])

    def infer(self, rows: Array) -> Tensor:
        shape = self.batcher.shape(rows, bucketed=True)

        def forward(indices: Tensor) -> Tensor:
            outputs: Tensor = self.objective.model(*self.batcher.gather(indices, shape))
            return outputs

        key = ("infer", shape, len(rows))
        return self.graphs(key, forward, self.batcher.upload([rows])[0]).clone()

    def close(self) -> None:
        self.graphs.release()

    def _add_gradients(self, shape: Shape, count: int, rows: Tensor) -> Tensor:
        with self.optimiser.adding_gradients():
            return self._backward(self.objective, shape, count, self.weight, rows)


class DistributedStepper(Stepper):
    """Each process takes a share of every batch, and the gradients are averaged."""

    def __init__(
        self,
        objective: Objective,
        optimiser: Optimiser,
        batcher: Batcher,
        samples: int,
        world: World,
    ) -> None:
        super().__init__(objective, optimiser, batcher, samples)
        if alone := [name for name, p in objective.named_parts.items() if not p.distributable]:
            raise ZooError(
                f"{listing(alone)} cannot be trained by several processes, which each see only "
                "a share of every batch. Run it without torchrun."
            )
        parallel = world.parallel(objective, batcher.device)
        self.world = world
        self.parallel: nn.Module = parallel
        self.unsynced: Callable[[], AbstractContextManager[None]] = parallel.no_sync

    def begin_epoch(self, batches: list[Array]) -> list[Share]:
        parts = [rows[self.world.rank :: self.world.size] for rows in batches]
        # With no row left, a process takes one that weighs nothing.
        own = [part if len(part) else rows[:1] for part, rows in zip(parts, batches, strict=True)]
        return [
            share._replace(size=len(part), whole=len(rows))
            for share, part, rows in zip(super().begin_epoch(own), parts, batches, strict=True)
        ]

    def backward(self, shares: Sequence[Share]) -> None:
        samples = sum(share.whole for share in shares) / self.world.size
        pieces = self._pieces(shares)
        for share in pieces:
            with nullcontext() if share is pieces[-1] else self.unsynced():
                shape = self.batcher.shape(share.rows, self.bucketed)
                self._backward(
                    self.parallel, shape, share.size, share.size / samples, share.uploaded
                )

    def losses(self) -> tuple[float, dict[str, float]]:
        self.world.add_up(self.totals)
        return super().losses()

    def close(self) -> None:
        """The process group's threads abort if it outlives the interpreter."""
        self.parallel, self.unsynced = self.objective, nullcontext
        gc.collect()
