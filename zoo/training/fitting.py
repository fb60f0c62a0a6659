"""Fitting a fusion in one go, in place of the loop. It is given no test rows."""

import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import torch

from zoo.config import Choice, Config, TrainConfig
from zoo.config.layering import as_choice, merge
from zoo.errors import ZooError, listing, warn
from zoo.interfaces import FittedFusion, Fitting, Head, Labels, Method, Problem, Streams
from zoo.io.arrays import Array
from zoo.model.budget import explain_out_of_memory
from zoo.model.composed import Model
from zoo.model.experiment import Experiment
from zoo.model.heads import Heads
from zoo.model.inference import INFERENCE_BATCH, fusion_inputs, infer, predictions_of, score_outputs
from zoo.model.parts import fill_choice, seeded
from zoo.model.weights import on_host
from zoo.plugins.catalog import Catalog
from zoo.training.loop import REFIT_SAMPLES, Record, Trainer
from zoo.training.turns import Job


def fitted_fusion(config: Config, catalog: Catalog) -> type[FittedFusion] | None:
    """The class of a config's fusion, if that is fitted in one go."""
    fusion = catalog.load("fusion", config.model.fusion["name"])
    return fusion if isinstance(fusion, type) and issubclass(fusion, FittedFusion) else None


def plain_head(choice: Choice, catalog: Catalog) -> Choice:
    """A filled head, with its options back at their defaults."""
    head = catalog.load("head", choice["name"])
    required = {k: v for k, v in choice.items() if k not in (head.__init__.__kwdefaults__ or ())}
    standard = as_choice(catalog.default("heads")[head.task])
    return fill_choice("head", merge(standard, required), "model.head", catalog)


def check_settings(experiment: Experiment) -> None:
    """Refuse what a fit in one go cannot do, and say which settings it passes over."""
    config, start = experiment.config, experiment.start
    name, train = config.model.fusion["name"], config.train
    if (start and start.config.model.fusion["name"] == name) or "fusion" in (train.freeze or ()):
        raise ZooError(
            f"{name} is fitted in one go, so it can neither go on from an earlier fit nor be "
            f"frozen. Run `zoo train {name}` on all the data, without --init and --freeze."
        )
    unused = [f"the method {method}" for method in train.methods]
    unused += ["train.epochs"] * (train.epochs not in (1, TrainConfig().epochs))
    unused += ["train.drop_modalities"] * bool(train.drop_modalities)
    for head in config.model.head_choices:
        plain = plain_head(head, experiment.catalog)
        unused += [f"the head's {key}" for key, value in head.items() if value != plain[key]]
    if unused:
        warn(f"{name} is fitted in one go, and so without {listing(dict.fromkeys(unused))}.")


def _decide(head: Head, outputs: torch.Tensor, labels: Array, monitor: str) -> None:
    if head.target.decision is not None:
        predictions = predictions_of(head, outputs)
        head.target = head.target.with_best_correction(labels, predictions, monitor)


def _problem(head: Head, train: Labels, valid: Labels, monitor: str, model: Model) -> Problem:
    """`head` is that of one task. If the monitor is no score of this task, the loss decides."""

    def error(outputs: Array) -> tuple[float, float]:
        own = torch.as_tensor(outputs[valid.known], dtype=torch.float32, device=model.device)
        if not own.isfinite().all():
            return np.inf, np.inf
        _decide(head, own, valid.values, monitor)
        scores = score_outputs(head, own, valid.values)
        value, loss = scores.get(monitor), scores["loss"] or 0.0
        return loss if value is None else -head.sign(monitor) * value, loss

    return Problem(head.target, train, valid, error)


class Fitter(Trainer):
    """A trainer whose one epoch is the whole fit, and which has no stepper or optimiser. Of
    several processes, the leader fits."""

    in_steps = False

    def _set_up(self, labels: Array, methods: Mapping[str, Method]) -> None:
        model, self.labels, self.inference_batch = self.model, labels, INFERENCE_BATCH
        self.settings = self.settings.model_copy(update={"epochs": 1})
        untrained = [
            name
            for name, encoder in model.encoder_of.items()
            if any(weight.requires_grad for weight in encoder.parameters())
        ]
        if untrained and not self.settings.init:
            warn(
                f"{model.config.model.fusion['name']} is fitted in one go, so the encoders of "
                f"{listing(untrained)} stay untrained. Take trained ones with --init."
            )

    def _in_batches(
        self, rows: Array, labels: Array
    ) -> tuple[Callable[[], Iterator[Streams]], list[Labels]]:
        """The fusion's inputs, and each task's labels in the same order."""
        model, size = self.model, self.inference_batch
        labels = labels[np.searchsorted(rows, np.concatenate(self.batcher.by_length(rows, size)))]
        by_task = [Labels(np.ones(len(labels), bool), labels)]
        if isinstance(model.head, Heads):
            by_task = [Labels(known, own) for _, known, own in model.head.target.own_labels(labels)]
        return lambda: (own for _, own in fusion_inputs(model, self.batcher, rows, size)), by_task

    def _fit(self) -> Record:
        model, head, monitor = self.model, self.model.head, str(self.settings.monitor)
        assert isinstance(model.fusion, FittedFusion)
        train, train_labels = self._in_batches(self.rows, self.labels)
        valid, valid_labels = self._in_batches(*self.valid)
        heads = head.each if isinstance(head, Heads) else [head]
        metric = monitor.partition(".")[0] if heads[1:] else monitor
        problems = [
            _problem(own, trained, held_out, metric, model)
            for own, trained, held_out in zip(heads, train_labels, valid_labels, strict=True)
        ]
        remedy = "Use fewer rows or features."
        with model.evaluating(), seeded(self.settings.seed), explain_out_of_memory(remedy):
            chosen = model.fusion.fit(Fitting(train, valid, problems, self.settings.seed))
            some = slice(None, None, -(-len(self.rows) // REFIT_SAMPLES))
            labels = torch.tensor(self.labels[some], device=model.device)
            loss = float(head.loss(infer(model, self.batcher, self.rows[some]), labels))
            outputs = infer(model, self.batcher, self.valid[0])
            _decide(head, outputs, self.valid[1], monitor)
            scores = score_outputs(head, outputs, self.valid[1])
        record = {"epoch": 1, "train_loss": loss, "lr": 0.0, "stale": 0, "valid": scores}
        decision = {} if head.target.decision is None else {"decision": head.target.decision}
        return record | decision | {"chosen": dict(chosen)}

    def epoch(self) -> Job[Record]:
        started, world = time.perf_counter(), self.world
        fitted = (self._fit(), on_host(self.model.state_dict())) if world.leads else None
        record, self.best_weights = world.from_leader(fitted)
        self.busy_seconds += time.perf_counter() - started
        self.history.append(record | {"seconds": self.busy_seconds})
        yield
        return self.history[-1]
