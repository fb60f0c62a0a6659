"""Backward passes, updates and inference: eagerly, as CUDA graphs, or across processes."""

import gc
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zoo.io.arrays import Array
from zoo.model.batching import Batcher, Shape
from zoo.training.graphs import Graphs
from zoo.training.objective import Objective
from zoo.training.optimisation import Optimiser
from zoo.training.turns import RunScope
from zoo.training.world import World


class Share(NamedTuple):
    """This process's `rows` of a batch, also `uploaded`. It stands for `size` of the `whole`."""

    rows: Array
    uploaded: Tensor
    size: int
    whole: int


class Stepper:
    """Takes each step eagerly, in one process. `total` sums up an epoch's loss."""

    def __init__(
        self, objective: Objective, optimiser: Optimiser, batcher: Batcher, samples: int
    ) -> None:
        self.objective, self.optimiser, self.batcher = objective, optimiser, batcher
        self.samples, self.total = samples, torch.zeros((), device=batcher.device)

    @property
    def graph_count(self) -> int | str:
        """How many graphs it has captured, or why it could not."""
        return 0

    def begin_epoch(self, batches: list[Array]) -> list[Share]:
        self.total.zero_()
        uploaded = self.batcher.upload(batches)
        return [Share(b, u, len(b), len(b)) for b, u in zip(batches, uploaded, strict=True)]

    def backward(self, shares: Sequence[Share]) -> None:
        """Add up the gradients of the batches of one update."""
        samples = sum(share.whole for share in shares)
        for share in shares:
            shape = self._training_shape(share.rows)
            self._backward(self.objective, shape, share.size, samples, share.uploaded)

    def update(self) -> None:
        self.optimiser.step()

    def infer(self, rows: Array) -> Tensor:
        outputs: Tensor = self.objective.model(*self.batcher.take(rows))
        return outputs

    def loss(self) -> float:
        """The epoch's mean."""
        return float(self.total)

    def close(self) -> None:
        """Let go of whatever must not wait for the garbage collector."""

    def _training_shape(self, rows: Array, bucketed: bool = False) -> Shape:
        shape = self.batcher.shape(rows, bucketed)
        # A sample whose anchor is dropped is aligned to its longest modality instead.
        return (*shape[:-1], max(shape)) if self.objective.drop_rate else shape

    def _backward(
        self, objective: nn.Module, shape: Shape, count: int, samples: float, rows: Tensor
    ) -> Tensor:
        loss = objective(self.batcher.gather(rows, shape), rows)
        (loss * (count / samples)).backward()
        return self.total.add_(loss.detach(), alpha=count / self.samples)


def _mutable(total: Tensor, objective: Objective, optimiser: Optimiser) -> list[Tensor]:
    """All that a step may change. As a stepper's method, it would tie the graphs into a cycle."""
    return [total, *objective.buffers(), *optimiser.tensors()]


class GraphedStepper(Stepper):
    """Rounds the lengths up to a few buckets, and replays each kind of step as a graph."""

    def __init__(
        self,
        objective: Objective,
        optimiser: Optimiser,
        batcher: Batcher,
        samples: int,
        scope: RunScope,
    ) -> None:
        super().__init__(objective, optimiser, batcher, samples)
        self.graphs = Graphs(scope, partial(_mutable, self.total, objective, optimiser))

    @property
    def graph_count(self) -> int | str:
        return self.graphs.refusal or len(self.graphs.captured)

    def begin_epoch(self, batches: list[Array]) -> list[Share]:
        self.graphs.refuse_if_moved()
        return super().begin_epoch(batches)

    def backward(self, shares: Sequence[Share]) -> None:
        samples = sum(share.whole for share in shares)
        for share in shares:
            key = (self._training_shape(share.rows, self.graphs.enabled), share.size, samples)
            step = partial(self._backward, self.objective, *key)
            self.graphs(("backward", *key), step, share.uploaded)

    def update(self) -> None:
        def step(unused: Tensor) -> Tensor:
            Stepper.update(self)
            return unused

        self.graphs("update", step, self.total)

    def infer(self, rows: Array) -> Tensor:
        shape = self.batcher.shape(rows, self.graphs.enabled)

        def forward(indices: Tensor) -> Tensor:
            outputs: Tensor = self.objective.model(*self.batcher.gather(indices, shape))
            return outputs

        return self.graphs(("infer", shape, len(rows)), forward, self.batcher.upload([rows])[0])

    def close(self) -> None:
        self.graphs.release()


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
        for share in shares:
            with nullcontext() if share is shares[-1] else self.unsynced():
                shape = self._training_shape(share.rows)
                self._backward(self.parallel, shape, share.size, samples, share.uploaded)

    def loss(self) -> float:
        return self.world.total(self.total)

    def close(self) -> None:
        """The process group's threads abort if it outlives the interpreter."""
        self.parallel, self.unsynced = self.objective, nullcontext
        gc.collect()
