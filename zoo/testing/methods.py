"""Checks for training methods. Each takes the class with its options filled in, and puts it
around a small model of synthetic data."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from zoo.data import Dataset
from zoo.interfaces import Method, Step, Stream
from zoo.model.batching import Batch
from zoo.model.experiment import prepare
from zoo.model.parts import seeded
from zoo.plugins.catalog import Catalog
from zoo.testing import rehearsal
from zoo.testing.parts import graph_leaves
from zoo.testing.subject import require
from zoo.training.loop import Trainer
from zoo.training.run import make_trainer, train

Build = partial[Method]


def _runs(build: Build) -> Iterator[tuple[dict[str, Any], Dataset, Catalog]]:
    """A config and data for each task that it suits."""
    cls: Any = build.func
    catalog = rehearsal.catalog_with("method", cls)
    settings = rehearsal.SETTINGS | {"methods": {rehearsal.SUBJECT: build.keywords}}
    # With a pooling named, sequences get the lighter encoder that keeps their steps.
    config = {"model": {"fusion": rehearsal.JOIN, "adapter": {"pool": "max"}}, "train": settings}
    for task in cls.tasks:
        yield config, rehearsal.example_data("sequence", task), catalog


class _Bench:
    """A method that has been trained for an epoch, and is in the midst of the next."""

    def __init__(self, config: dict[str, Any], data: Dataset, catalog: Catalog) -> None:
        with rehearsal.scratch():
            self.trainer = make_trainer(prepare(config, data, {}, catalog))
            self.trainer.run_epoch()
            next(self.trainer.epoch())
        (self.method,) = self.trainer.objective.each_method

    def step(self, count: int = 8, absent: Sequence[str] = ()) -> Step:
        rows = self.trainer.rows[:count]
        batch: Batch = self.trainer.batcher.take(rows)
        gone = {
            n: Stream(s.values, s.lengths * (n not in absent)) for n, s in batch.streams.items()
        }
        return self.trainer.objective.step(batch._replace(streams=gone), torch.from_numpy(rows))

    def backward(self, step: Step, when: str = "") -> Tensor:
        """The gradients of its terms and the head's loss, which must be finite."""
        objective, terms = self.trainer.objective, self.method.losses(step)
        require(isinstance(terms, dict), "`losses` must return a dict of named scalars")
        loss = objective.model.head.loss(step.outputs, step.labels)
        for name, term in terms.items():
            require(isinstance(term, Tensor) and term.dim() == 0, f"{name!r} is no scalar tensor")
            require(term.isfinite(), f"{when}the loss {name!r} is not finite")
            loss = loss + term
        objective.zero_grad()
        torch.autograd.backward(loss)
        self.method.after_backward()
        finite = (p.grad is None or p.grad.isfinite().all() for p in objective.parameters())
        require(all(finite), f"{when}a gradient is not finite")
        return loss

    def unreached(self) -> list[str]:
        return [n for n, p in self.method.named_parameters() if p.requires_grad and p.grad is None]


def _benches(build: Build) -> Iterator[_Bench]:
    return (_Bench(*run) for run in _runs(build))


def losses(build: Build) -> None:
    """Its losses are finite scalars with finite gradients, also in a batch of one, and the step
    is left alone."""
    for bench in _benches(build):
        for count in (8, 1):
            step = bench.step(count)
            given = [step.labels, step.rows, step.fused, step.outputs, *step.vectors.values()]
            given.append(bench.method.setup.labels)
            before = [tensor.clone() for tensor in given]
            bench.backward(step, f"in a batch of {count}, ")
            same = partial(torch.allclose, rtol=0, atol=0, equal_nan=True)
            require(all(map(same, before, given)), "it changed what it was given in place")


def padding(build: Build) -> None:
    """Its losses do not depend on the values of padding or of an absent modality."""
    for run in _runs(build):
        found = []
        for noise in (0, 5):
            bench = _Bench(*run)
            with seeded(0):
                step = bench.step(absent=["audio"])
                encoded = {
                    name: Stream(s.values + noise * ~s.mask(), s.lengths)
                    for name, s in step.encoded.items()
                }
                found.append(bench.backward(replace(step, encoded=encoded)).item())
        require(abs(found[0] - found[1]) < 1e-4, "a loss changes with other values in the padding")


def missing_modality(build: Build) -> None:
    """Its losses and gradients are finite when a whole batch lacks a modality, or all of them."""
    for bench in _benches(build):
        names = list(bench.method.setup.widths)
        for absent in [*([name] for name in names), names]:
            bench.backward(bench.step(absent=absent), f"without {absent}, ")


def gradients(build: Build) -> None:
    """Every trainable parameter gets a gradient, everything that gets one is registered, and
    none is the model's."""
    for bench in _benches(build):
        shared = set(bench.method.parameters()) & set(bench.trainer.model.parameters())
        require(not shared, "it registers the model's weights; reach them through `self.setup`")
        loss = bench.backward(bench.step())
        require(not bench.unreached(), f"the parameters {bench.unreached()} get no gradient")
        stray = set(graph_leaves(loss)) - set(bench.trainer.objective.parameters())
        require(not stray, "a weight is not registered; keep it in an nn.ModuleList")


def processes(build: Build) -> None:
    """If it is `distributable`, every batch reaches all its parameters, and it stores nothing by
    training row."""
    remedy = "so several processes cannot train it; set `distributable = False`"
    for bench in _benches(build) if getattr(build.func, "distributable", True) else ():
        method, count = bench.method, len(bench.trainer.rows)
        by_row = [(n, b.clone()) for n, b in method.named_buffers() if count in b.shape]
        for absent in ["", *method.setup.widths]:
            bench.backward(bench.step(absent=[absent]))
            require(not bench.unreached(), f"some batches miss {bench.unreached()}, {remedy}")
        for name, before in by_row:
            require(before.equal(method.get_buffer(name)), f"{name} is kept by row, {remedy}")


def trains(build: Build) -> None:
    """A model trains with it on each of its tasks, and predicts the same once saved and loaded."""
    for config, data, catalog in _runs(build):
        rehearsal.train_and_reload(
            config, data, catalog, f"{data.label_sets[0].task or 'joint'} labels"
        )


class _StoppedError(Exception):
    pass


def _stop_in_the_middle(trainer: Trainer) -> None:
    if len(trainer.history) == 2:
        raise _StoppedError


def resumes(build: Build) -> None:
    """A run that is interrupted and resumed ends as one that is not, bit for bit."""
    for config, data, catalog in _runs(build):
        run = partial(train, config, data=data, catalog=catalog, epochs=4)
        with rehearsal.scratch() as folder:
            whole = run(output=folder / "whole")
            with suppress(_StoppedError):
                run(output=folder / "parts", on_epoch=_stop_in_the_middle)
            resumed = run(output=folder / "parts", resume=True)
        courses = ([(r["train_loss"], r["valid"]) for r in x.history] for x in (whole, resumed))
        require(
            next(courses) == next(courses),
            "a resumed run differs; keep all state in parameters or buffers, and draw random "
            "numbers from torch's own generator",
        )


CHECKS: list[Callable[[Build], None]] = [
    losses,
    padding,
    missing_modality,
    gradients,
    processes,
    trains,
    resumes,
]
