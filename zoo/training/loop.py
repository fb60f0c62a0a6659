"""The one training loop. It is given no test rows."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.errors import ZooError, unknown
from zoo.interfaces import Method, Step, Streams
from zoo.io.arrays import Array
from zoo.metrics import Scores
from zoo.model.batching import Batcher
from zoo.model.budget import explain_out_of_memory
from zoo.model.composed import Model
from zoo.model.inference import INFERENCE_BATCH, fusion_inputs, infer, predictions_of, score_outputs
from zoo.nn import quick_products
from zoo.training.fixed import snapshot
from zoo.training.objective import Objective
from zoo.training.optimisation import Optimiser
from zoo.training.stepper import DistributedStepper, GraphedStepper, Share, Stepper
from zoo.training.turns import Job, RunScope, finish
from zoo.training.world import ALONE, World

REFIT_SAMPLES = 2048
PLATEAU_EPOCHS = 3

Record = dict[str, Any]
Labelled = tuple[Array, Array]
"""Ascending row numbers, and their encoded labels."""


def _dealt_in_stretches(rows: Array, processes: int) -> Array:
    """Reordered, so that a process that takes every n-th row gets consecutive ones."""
    return rows[np.argsort(np.argsort(np.arange(len(rows)) % processes, kind="stable"))]


class Trainer:
    """Trains epoch by epoch, and keeps the weights that are best on validation.

    An epoch's randomness comes from the seed and its number alone, so a resumed run repeats it.
    """

    in_steps = True
    """False for a fit in one go, which has no stepper, no pace and no state to resume from."""

    updates = 0
    """How many it has taken since it was made. One turn may hold many."""

    def __init__(
        self,
        model: Model,
        batcher: Batcher,
        train: Labelled,
        valid: Labelled,
        world: World = ALONE,
        methods: Mapping[str, Method] | None = None,
    ) -> None:
        self.model, self.batcher, self.settings = model, batcher, model.config.train
        self.rows, self.valid, self.world = train[0], valid, world
        self.inference_batch = min(INFERENCE_BATCH, 4 * self.settings.batch_size)
        self._set_up(train[1], methods or {})
        self.busy_seconds = 0.0
        """The time of its own turns, without that of the runs that it takes turns with."""
        self.history: list[Record] = []
        self.best_weights: dict[str, Tensor] = {}
        # An unknown monitor is reported before any training.
        self.rank(score_outputs(model.head, infer(model, batcher, valid[0][:2]), valid[1][:2]))

    def _set_up(self, labels: Array, methods: Mapping[str, Method]) -> None:
        batches = math.ceil(len(self.rows) / self.settings.batch_size)
        self.steps_per_epoch = math.ceil(batches / self.settings.accumulate)
        self.scope = RunScope(self.batcher.device)
        self.objective = Objective(self.model, methods, self.rows, labels)
        self.stepper = self._stepper()
        self.optimiser = self.stepper.optimiser

    def close(self) -> None:
        if self.in_steps:
            self.stepper.close()

    def run(self, after_epoch: Callable[["Trainer"], None] | None = None) -> Job[None]:
        """Train until it is finished, pausing after each turn of updates."""
        try:
            while not self.finished:
                yield from self.epoch()
                if after_epoch:
                    after_epoch(self)
        finally:
            self.close()

    def epoch(self) -> Job[Record]:
        started, epoch, size = self.busy_seconds, len(self.history), self.settings.accumulate
        shares = self._begin_epoch(epoch)
        halvings = sum(r["stale"] > 0 and r["stale"] % PLATEAU_EPOCHS == 0 for r in self.history)
        for first in range(0, self.steps_per_epoch, self.stepper.turn):
            with self._working():
                for step in range(first, min(first + self.stepper.turn, self.steps_per_epoch)):
                    number = epoch * self.steps_per_epoch + step
                    self.stepper.backward(shares[step * size : (step + 1) * size])
                    rate = self.optimiser.schedule(number, halvings)
                    self.stepper.update()
                    self.optimiser.average(number)
                    self.updates += 1
            yield
        with self._working():
            record = {"epoch": epoch + 1, **self._losses(), "lr": rate, **self._validate()}
            self.scope.end()
        self.history.append(record | {"seconds": self.busy_seconds - started})
        return self.history[-1]

    def run_epoch(self) -> Record:
        return finish(self.epoch())

    @property
    def best(self) -> Record:
        return next(record for record in reversed(self.history) if record["stale"] == 0)

    @property
    def finished(self) -> bool:
        stale = self.history[-1]["stale"] if self.history else 0
        return len(self.history) >= self.settings.epochs or 0 < self.settings.patience <= stale

    def rank(self, scores: Mapping[str, float | None]) -> tuple[float, float]:
        """Lower is better: the monitored score, with the loss to break ties."""
        monitor = str(self.settings.monitor)
        if monitor not in scores:
            raise unknown("train.monitor", monitor, scores)
        value = scores[monitor]
        loss = scores["loss"] or 0.0
        return math.inf if value is None else self.model.head.sign(monitor) * -value, loss

    def load_best(self) -> None:
        """Give the model the weights and the decision rule of the best epoch."""
        self.model.load_state_dict(self.best_weights)
        self.model.head.target = self.model.target.deciding(self.best.get("decision"))

    def _stepper(self) -> Stepper:
        batcher, world, objective = self.batcher, self.world, self.objective
        graphed = self.settings.graphs and self.scope.can_capture and world.size == 1
        graphed &= batcher.home == batcher.device and all(p.capturable for p in objective.parts)
        optimiser = Optimiser(objective, self.settings, self.steps_per_epoch, static=graphed)
        common = objective, optimiser, batcher, len(self.rows)
        if world.size == 1:
            return GraphedStepper(*common, self.scope) if graphed else Stepper(*common)
        self.scope.begin(self.settings.seed)
        with self.scope.entered():  # DDP stays on the stream that it is built on
            stepper = DistributedStepper(*common, world)
        self.scope.end()
        return stepper

    @contextmanager
    def _working(self) -> Iterator[None]:
        remedy = "Lower train.batch_size, and raise train.accumulate to match."
        started = time.perf_counter()
        try:
            quickly = quick_products(self.model.has_large_products)
            with self.scope.entered(), torch.enable_grad(), quickly, explain_out_of_memory(remedy):
                yield
        finally:
            self.busy_seconds += time.perf_counter() - started

    def _begin_epoch(self, epoch: int) -> list[Share]:
        settings, rng = self.settings, np.random.default_rng([self.settings.seed, epoch])
        self.scope.begin(int(rng.integers(2**62)) + self.world.rank)

        def sample() -> Iterator[Any]:
            rows = rng.permutation(self.rows)[:REFIT_SAMPLES]
            for _, streams in fusion_inputs(self.model, self.batcher, rows, self.inference_batch):
                yield streams

        with self._working():
            with self.model.evaluating():
                if "fusion" not in self.model.frozen:
                    self.model.fusion.refit(sample())
            self.world.share_buffers(self.model)
            self.objective.train().epoch = epoch
            for method in self.objective.each_method:
                method.before_epoch(epoch, self._steps(epoch))
            sizes = settings.batch_size, settings.group_by_length
            batches = self.batcher.shuffled(self.rows, *sizes, rng)
            if self.model.context:
                batches = [_dealt_in_stretches(rows, self.world.size) for rows in batches]
            return self.stepper.begin_epoch(batches)

    def _steps(self, epoch: int) -> Iterator[Step]:
        """For a method to look at. They draw nothing from the epoch's own randomness."""
        rng, size = np.random.default_rng([self.settings.seed, epoch, 1]), self.settings.batch_size
        batches = self.batcher.shuffled(self.rows, size, self.settings.group_by_length, rng)
        for rows in self.batcher.in_pieces(batches):
            with self.model.evaluating():
                step = self.objective.step(self.batcher.take(rows), torch.from_numpy(rows))
            yield step

    def _losses(self) -> Record:
        loss, terms = self.stepper.losses()
        if not math.isfinite(loss):
            raise ZooError(
                f"The training loss is not finite in epoch {len(self.history) + 1}, so the run "
                "stops without a score. Lower train.lr, or check the labels for extreme values."
            )
        return {"train_loss": loss} | ({"losses": terms} if terms else {})

    @cached_property
    def _calibration_rows(self) -> Labelled:
        rows, labels = self.valid
        known = np.flatnonzero(self.model.target.learnable(labels))
        if len(known) > REFIT_SAMPLES:  # not the first ones, since a file may be sorted by label
            known = np.sort(np.random.default_rng(0).choice(known, REFIT_SAMPLES, replace=False))
        return rows[known], labels[known]

    def _calibrate(self) -> dict[bytes, Streams]:
        """Returns the fusion's inputs that it has asked for, by their batch's rows."""
        model, (rows, labels) = self.model, self._calibration_rows
        order, seen = list[Array](), dict[bytes, Streams]()

        def batches() -> Iterator[Streams]:
            for batch, streams in fusion_inputs(model, self.batcher, rows, self.inference_batch):
                order.append(np.searchsorted(rows, batch))
                seen[batch.tobytes()] = streams
                yield streams

        def loss(fused: Tensor) -> Tensor:
            ordered = torch.from_numpy(labels[np.concatenate(order)]).to(fused.device)
            return model.head.loss(model.head(fused), ordered)

        with model.evaluating():
            model.fusion.calibrate(batches(), loss)
        return seen

    def _validation_outputs(self) -> Tensor:
        model = self.model
        encoded = {} if "fusion" in model.frozen or model.context else self._calibrate()

        def run(rows: Array) -> Tensor:
            streams = encoded.get(rows.tobytes())
            return model.head(model.fusion(streams)) if streams else self.stepper.infer(rows)

        return infer(model, self.batcher, self.valid[0], self.inference_batch, run)

    def _validate(self) -> Record:
        """Score the averaged weights, and keep them if they are the best so far."""
        model, head, labels = self.model, self.model.head, self.valid[1]
        self.world.share_buffers(model)
        model.eval()  # until the next epoch, since each switch visits every module
        with self.optimiser.averaged():
            outputs = self._validation_outputs()
            if head.target.decision is not None:
                predictions, monitor = predictions_of(head, outputs), self.settings.monitor
                fitted = head.target.with_best_correction(labels, predictions, monitor)
                head.target = self.world.agree(fitted)
            scores: Scores = self.world.agree(score_outputs(head, outputs, labels))
            improved = not self.history or self.rank(scores) < self.rank(self.best["valid"])
            if improved:
                self.best_weights.clear()
                self.best_weights = snapshot(model, self.optimiser)
        record = {"stale": 0 if improved else self.history[-1]["stale"] + 1, "valid": scores}
        return (
            record if head.target.decision is None else record | {"decision": head.target.decision}
        )
