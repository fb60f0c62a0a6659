"""The one training loop. It is given no test rows."""

import gc
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.errors import ZooError, unknown
from zoo.interfaces import Streams
from zoo.metrics import Scores, with_best_correction
from zoo.model.batching import Batcher, Shape
from zoo.model.budget import explain_out_of_memory
from zoo.model.composed import INFERENCE_BATCH, Model
from zoo.model.evaluation import score_outputs
from zoo.tasks.target import Array
from zoo.training.graphs import Graphs
from zoo.training.objective import Objective
from zoo.training.optimisation import Optimiser
from zoo.training.turns import Job, RunScope, finish
from zoo.training.world import ALONE, World

REFIT_SAMPLES = 2048
PLATEAU_EPOCHS = 3

Record = dict[str, Any]


def _mutable(total: Tensor, model: Model, optimiser: Optimiser) -> list[Tensor]:
    """All that a step may change. As a trainer's method, it would tie the graphs into a cycle."""
    return [total, *model.buffers(), *optimiser.tensors()]


class Trainer:
    """Trains epoch by epoch, and keeps the weights that are best on validation.

    `train` and `valid` each pair ascending row numbers with their encoded labels. An epoch's
    randomness comes from the seed and its number alone, so a resumed run repeats it exactly.
    """

    def __init__(
        self,
        model: Model,
        batcher: Batcher,
        train: tuple[Array, Array],
        valid: tuple[Array, Array],
        world: World = ALONE,
    ) -> None:
        self.model, self.batcher, self.settings = model, batcher, model.config.train
        self.rows, self.valid, self.world = train[0], valid, world
        by_row = np.zeros((self.rows[-1] + 1, *train[1].shape[1:]), train[1].dtype)
        by_row[self.rows] = train[1]
        self.labels = torch.from_numpy(by_row).to(batcher.device)
        self.total = torch.zeros((), device=batcher.device)
        self.inference_batch = min(INFERENCE_BATCH, 4 * self.settings.batch_size)
        batches = math.ceil(len(self.rows) / self.settings.batch_size)
        self.steps_per_epoch = math.ceil(batches / self.settings.accumulate)

        self.scope = RunScope(batcher.device)
        resident = batcher.home == batcher.device
        graphed = self.settings.graphs and self.scope.can_capture and resident and world.size == 1
        graphed &= all(part.capturable for part in model.parts)
        self.optimiser = Optimiser(model, self.settings, self.steps_per_epoch, static=graphed)
        mutable = partial(_mutable, self.total, model, self.optimiser)
        self.graphs = Graphs(self.scope, mutable, graphed)
        self.objective: nn.Module = Objective(model)
        self.unsynced: Callable[[], AbstractContextManager[None]] = nullcontext
        if world.size > 1:
            self.scope.begin(self.settings.seed)
            with self.scope.entered():  # DDP stays on the stream that it is built on
                parallel = world.parallel(self.objective, batcher.device)
            self.scope.end()
            self.objective, self.unsynced = parallel, parallel.no_sync

        self.busy_seconds = 0.0
        """The time of its own turns, without that of the runs that it takes turns with."""
        self.history: list[Record] = []
        self.best_weights: dict[str, Tensor] = {}
        # An unknown monitor is reported before any training.
        self.rank(score_outputs(model.head, model.outputs(batcher, valid[0][:2]), valid[1][:2]))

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
        head = self.model.head
        head.target = replace(head.target, correction=self.best.get("correction", 0.0))

    def leave_world(self) -> None:
        """Let go of the graphs, and of the process group, whose threads abort if it outlives
        the interpreter."""
        self.graphs.release()
        if self.world.size > 1:
            self.objective, self.unsynced = Objective(self.model), nullcontext
            gc.collect()

    def run_epoch(self) -> Record:
        return finish(self.epoch())

    def epoch(self) -> Job[Record]:
        """One epoch and its validation, pausing after each optimiser step."""
        try:
            record = yield from self._epoch()
        except BaseException:
            self.graphs.release()
            raise
        if self.finished:
            self.graphs.release()
        return record

    def _epoch(self) -> Job[Record]:
        started, epoch, settings = self.busy_seconds, len(self.history), self.settings
        rng = np.random.default_rng([settings.seed, epoch])
        self.scope.begin(int(rng.integers(2**62)) + self.world.rank)
        with self._working():
            with self.model.evaluating():
                self.model.fusion.refit(self._fusion_inputs(rng))
            self.world.share_buffers(self.model)
            self.graphs.refuse_if_moved()
            self.model.train()
            self.total.zero_()
            batches = self.batcher.shuffled(
                self.rows, settings.batch_size, settings.group_by_length, rng
            )
            # Each process takes a share of every batch. With none left, it adds a row of no weight.
            shares = [rows[self.world.rank :: self.world.size] for rows in batches]
            own = [
                share if len(share) else rows[:1]
                for share, rows in zip(shares, batches, strict=True)
            ]
            uploaded = self.batcher.upload(own)
        halvings = sum(r["stale"] > 0 and r["stale"] % PLATEAU_EPOCHS == 0 for r in self.history)
        for step in range(self.steps_per_epoch):
            group = range(len(batches))[
                step * settings.accumulate : (step + 1) * settings.accumulate
            ]
            samples = sum(len(batches[k]) for k in group)
            with self._working():
                for k in group:
                    key = (self._shape(own[k]), len(shares[k]), samples)
                    with nullcontext() if k == group[-1] else self.unsynced():
                        self.graphs(("backward", *key), partial(self._backward, *key), uploaded[k])
                rate = self.optimiser.schedule(epoch * self.steps_per_epoch + step, halvings)
                self.graphs("update", self._update, self.total)
                self.optimiser.average(epoch * self.steps_per_epoch + step)
            yield
        with self._working():
            loss = self.world.total(self.total)
            if not math.isfinite(loss):
                raise ZooError(
                    f"The training loss is not finite in epoch {epoch + 1}, so the run stops "
                    "without a score. Lower train.lr, or check the labels for extreme values."
                )
            scores, improved = self._validate()
            self.scope.end()
        record = {
            "epoch": epoch + 1,
            "train_loss": loss,
            "lr": rate,
            "stale": 0 if improved else self.history[-1]["stale"] + 1,
            "seconds": self.busy_seconds - started,
            "valid": scores,
        }
        if (target := self.model.head.target).shares:
            record["correction"] = target.correction
        self.history.append(record)
        return record

    @contextmanager
    def _working(self) -> Iterator[None]:
        remedy = "Lower train.batch_size, and raise train.accumulate to match."
        started = time.perf_counter()
        try:
            with self.scope.entered(), torch.enable_grad(), explain_out_of_memory(remedy):
                yield
        finally:
            self.busy_seconds += time.perf_counter() - started

    def _shape(self, rows: Array) -> Shape:
        shape = self.batcher.shape(rows, bucketed=self.graphs.enabled)
        # A sample whose anchor is dropped is aligned to its longest modality instead.
        return (*shape[:-1], max(shape)) if self.settings.drop_modalities else shape

    def _backward(self, shape: Shape, count: int, samples: int, rows: Tensor) -> Tensor:
        labels = self.labels.index_select(0, rows.to(self.labels.device))
        loss = self.objective(self.batcher.gather(rows, shape), labels)
        (loss * (count * self.world.size / samples)).backward()
        return self.total.add_(loss.detach(), alpha=count / len(self.rows))

    def _update(self, unused: Tensor) -> Tensor:
        self.optimiser.step()
        return unused

    def _fusion_inputs(self, rng: np.random.Generator) -> Iterator[Streams]:
        sample = rng.permutation(self.rows)[:REFIT_SAMPLES]
        for rows in self.batcher.by_length(sample, self.inference_batch):
            yield self.model.encode(*self.batcher.take(rows))

    def _infer(self, rows: Array) -> Tensor:
        shape = self.batcher.shape(rows, bucketed=self.graphs.enabled)

        def forward(indices: Tensor) -> Tensor:
            outputs: Tensor = self.model(*self.batcher.gather(indices, shape))
            return outputs

        return self.graphs(("infer", shape, len(rows)), forward, self.batcher.upload([rows])[0])

    def _validate(self) -> tuple[Scores, bool]:
        self.world.share_buffers(self.model)
        with self.optimiser.averaged():
            outputs = self.model.outputs(
                self.batcher, self.valid[0], self.inference_batch, self._infer
            )
            head, labels = self.model.head, self.valid[1]
            if head.target.shares:
                probabilities = head.predict(outputs).numpy(force=True)
                fitted = with_best_correction(
                    head.target, labels, probabilities, self.settings.monitor
                )
                head.target = self.world.agree(fitted)
            scores = self.world.agree(score_outputs(head, outputs, labels))
            improved = not self.history or self.rank(scores) < self.rank(self.best["valid"])
            if improved:
                self.best_weights.clear()
                self.best_weights = {k: v.clone() for k, v in self.model.state_dict().items()}
        return scores, improved

    def state(self) -> dict[str, Tensor]:
        """With `history`, all that is needed to go on from here."""
        best_is_current = self.history[-1]["stale"] == 0 and not self.settings.average
        sections = {
            "model": self.model.state_dict(),
            "best": {} if best_is_current else self.best_weights,
            "optimiser": self.optimiser.state(),
        }
        return {f"{name}/{k}": v for name, tensors in sections.items() for k, v in tensors.items()}

    def restore(self, state: Mapping[str, Tensor], history: list[Record]) -> None:
        def section(name: str) -> dict[str, Tensor]:
            return {k.partition("/")[2]: v for k, v in state.items() if k.startswith(f"{name}/")}

        self.model.load_state_dict(section("model"))
        self.optimiser.restore(section("optimiser"))
        best = section("best") or section("model")
        # A state of format 1 lacks the buffers that have been added since.
        added = {
            k: v.clone() for k, v in self.model.state_dict().items() if k not in section("model")
        }
        self.best_weights, self.history = added | best, history
