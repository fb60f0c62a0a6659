"""The one training loop. It is given no test rows."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.budget import explain_out_of_memory
from zoo.composition import seeded
from zoo.data.batching import Batcher
from zoo.errors import ZooError, unknown
from zoo.model import INFERENCE_BATCH, Model
from zoo.stream import Streams
from zoo.target import Array
from zoo.training.evaluation import score_outputs
from zoo.training.optimisation import Optimiser

REFIT_SAMPLES = 4096
PLATEAU_EPOCHS = 3

Record = dict[str, Any]


class Trainer:
    """Trains epoch by epoch, and keeps the weights that are best on validation.

    `train` and `valid` each pair ascending row numbers with their encoded labels. An epoch's
    randomness comes from the seed and its number alone, so a resumed run repeats it exactly.
    """

    def __init__(
        self, model: Model, batcher: Batcher, train: tuple[Array, Array], valid: tuple[Array, Array]
    ) -> None:
        self.model, self.batcher, self.settings = model, batcher, model.config.train
        self.rows, self.labels = train[0], torch.from_numpy(train[1]).to(batcher.device)
        self.valid = valid
        batches = math.ceil(len(self.rows) / self.settings.batch_size)
        self.steps_per_epoch = math.ceil(batches / self.settings.accumulate)
        self.optimiser = Optimiser(model, self.settings, self.steps_per_epoch)
        self.history: list[Record] = []
        self.best_weights: dict[str, Tensor] = {}
        with model.evaluating():  # an unknown monitor is reported before any training
            self._rank(
                score_outputs(model.head, model.outputs(batcher, valid[0][:2]), valid[1][:2])
            )

    @property
    def best(self) -> Record:
        return next(record for record in reversed(self.history) if record["stale"] == 0)

    @property
    def finished(self) -> bool:
        stale = self.history[-1]["stale"] if self.history else 0
        return len(self.history) >= self.settings.epochs or 0 < self.settings.patience <= stale

    def run_epoch(self) -> Record:
        started, epoch = time.perf_counter(), len(self.history)
        rng = np.random.default_rng([self.settings.seed, epoch])
        with (
            seeded(int(rng.integers(2**63)), self.batcher.device),
            explain_out_of_memory("Lower train.batch_size, and raise train.accumulate to match."),
        ):
            with self.model.evaluating():
                self.model.fusion.refit(self._fusion_inputs(rng))
            loss = self._train(epoch, rng)
            if not math.isfinite(loss):
                raise ZooError(
                    f"The training loss is not finite in epoch {epoch + 1}, so the run stops "
                    "without a score. Lower train.lr, or check the labels for extreme values."
                )
            with self.optimiser.averaged():
                rows, labels = self.valid
                outputs = self.model.outputs(self.batcher, rows, self.inference_batch)
                scores = score_outputs(self.model.head, outputs, labels)
                rank = self._rank(scores)
                improved = not self.history or rank < self._rank(self.best["valid"])
                if improved:
                    self.best_weights = {k: v.clone() for k, v in self.model.state_dict().items()}
        record = {
            "epoch": epoch + 1,
            "train_loss": loss,
            "lr": self.optimiser.inner.param_groups[-1]["lr"],
            "stale": 0 if improved else self.history[-1]["stale"] + 1,
            "seconds": time.perf_counter() - started,
            "valid": scores,
        }
        self.history.append(record)
        return record

    @property
    def inference_batch(self) -> int:
        return min(INFERENCE_BATCH, 4 * self.settings.batch_size)

    def _rank(self, scores: Mapping[str, float | None]) -> tuple[float, float]:
        """Lower is better: the monitored score, with the loss to break ties."""
        monitor = str(self.settings.monitor)
        if monitor not in scores:
            raise unknown("train.monitor", monitor, scores)
        sign = 1 if monitor.partition(".")[0] in self.model.head.minimised else -1
        value = scores[monitor]
        return math.inf if value is None else sign * value, scores["loss"] or 0.0

    def _fusion_inputs(self, rng: np.random.Generator) -> Iterator[Streams]:
        sample = rng.permutation(self.rows)[:REFIT_SAMPLES]
        for rows in self.batcher.by_length(sample, self.inference_batch):
            yield self.model.encode(*self.batcher.take(rows))

    def _train(self, epoch: int, rng: np.random.Generator) -> float:
        model, settings = self.model.train(), self.settings
        batches = self.batcher.shuffled(
            self.rows, settings.batch_size, settings.group_by_length, rng
        )
        halvings = sum(r["stale"] > 0 and r["stale"] % PLATEAU_EPOCHS == 0 for r in self.history)
        total, parts = torch.zeros((), device=self.batcher.device), model.parts
        for step in range(self.steps_per_epoch):
            group = batches[step * settings.accumulate : (step + 1) * settings.accumulate]
            samples = sum(map(len, group))
            for rows in group:
                labels = self.labels[torch.from_numpy(self.rows.searchsorted(rows))]
                loss = model.head.loss(model(*self.batcher.take(rows)), labels)
                for part in parts:
                    if (extra := part.auxiliary_loss()) is not None:
                        loss = loss + extra
                (loss * (len(rows) / samples)).backward()
                total.add_(loss.detach(), alpha=len(rows) / len(self.rows))
            self.optimiser.step(epoch * self.steps_per_epoch + step, halvings)
        return float(total)

    def state(self) -> dict[str, Tensor]:
        """With `history`, all that is needed to go on from here."""
        sections = {
            "model": self.model.state_dict(),
            "best": self.best_weights,
            "optimiser": self.optimiser.state(),
        }
        return {f"{name}/{k}": v for name, tensors in sections.items() for k, v in tensors.items()}

    def restore(self, state: Mapping[str, Tensor], history: list[Record]) -> None:
        def section(name: str) -> dict[str, Tensor]:
            return {k.partition("/")[2]: v for k, v in state.items() if k.startswith(f"{name}/")}

        self.model.load_state_dict(section("model"))
        self.optimiser.restore(section("optimiser"))
        self.best_weights, self.history = section("best"), history
