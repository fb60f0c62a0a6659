"""One candidate on one view of the data, and its runs: one for each fold."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zoo.config import Choice
from zoo.config.layering import merge
from zoo.io.arrays import Array
from zoo.model.sharpening import Sharpening
from zoo.options import Schema
from zoo.studies.auto.portfolio import Stage
from zoo.studies.auto.problem import Problem, as_layer
from zoo.studies.auto.selection import best_sharpening
from zoo.studies.deadline import CUT_SHORT
from zoo.studies.plans import Outcome, PlannedRun
from zoo.studies.study import Study
from zoo.tasks.predictions import read_scores
from zoo.training.folder import PREDICTIONS


class Recipe(Schema):
    """All that makes a trial again. `seed` is added to the user's."""

    name: str
    candidate: str
    stage: Stage
    model: str
    settings: dict[str, Any]
    modalities: list[str]
    extractors: dict[str, Choice]
    seed: int = 0
    simple: bool = False
    whole: bool = False

    @property
    def key(self) -> str:
        made_of = [self.model, self.settings, self.modalities, self.extractors, self.seed]
        return json.dumps(made_of, sort_keys=True)


@dataclass(eq=False)
class Trial:
    """`plain` [P, K] holds its runs' predictions for the problem's rows, and NaN in the folds that
    have not run. `predictions` are the same after its `sharpening`. `note` says why it was stopped,
    if it was, and `expected` how many seconds a run should take."""

    recipe: Recipe
    expected: float | None = None
    tasks: list[PlannedRun] = field(default_factory=list)
    waiting: list[int] = field(default_factory=lambda: [0])
    running: set[int] = field(default_factory=set)
    done: dict[int, Outcome] = field(default_factory=dict)
    seconds: dict[int, float] = field(default_factory=dict)
    predictions: Array = field(default_factory=lambda: np.empty((0, 1)))
    plain: Array = field(default_factory=lambda: np.empty((0, 1)))
    sharpening: Sharpening = field(default_factory=Sharpening)
    note: str = ""
    failed: bool = False

    @property
    def settled(self) -> bool:
        return not (self.waiting or self.running)

    @property
    def known(self) -> Array:
        return np.asarray(~np.isnan(self.plain[:, 0]))

    @property
    def cut_short(self) -> bool:
        return any((self.tasks[fold].folder / CUT_SHORT).exists() for fold in self.done)

    def plan(self, study: Study, problem: Problem) -> None:
        """Make its runs, and take in those that the folder already has."""
        recipe = self.recipe
        view = {"data": {"modalities": recipe.modalities, "extractors": recipe.extractors}}
        overrides = merge(merge(as_layer(recipe.settings), problem.asked_of_all), view)
        if reader := problem.asked.get("data", {}).get("reader"):
            overrides["data.reader"] = reader  # only so is it insisted on
        experiment = study.prepare(recipe.model, overrides)
        self.plain = np.full((len(problem.rows), problem.target.outputs), np.nan)
        self.waiting = list(range(problem.fold_count))
        for fold in list(self.waiting):
            blind = replace(experiment, split=problem.blind_split(experiment.dataset, fold))
            self.tasks.append(study.task(blind, recipe.seed + fold))
            if outcome := self.tasks[fold].outcome():
                self.waiting.remove(fold)
                self.take(problem, fold, outcome)

    def take(
        self, problem: Problem, fold: int, outcome: Outcome, seconds: float | None = None
    ) -> None:
        task, trained = self.tasks[fold], outcome.provenance["cost"]["training_seconds"]
        self.plain[problem.folds == fold] = read_scores(task.folder / PREDICTIONS, task.target)
        self.sharpening = best_sharpening(problem.loss, problem.target, self.plain)
        self.predictions = self.sharpening(problem.target, self.plain)
        self.done[fold], self.seconds[fold] = outcome, trained if seconds is None else seconds
        self.expected = min(self.seconds.values())

    def stop(self, note: str, failed: bool = False) -> None:
        self.waiting, self.note, self.failed = [], self.note or note, self.failed or failed

    def scoring_seconds(self, problem: Problem) -> float:
        """For its models to predict the test rows. What a run does besides training, such as
        tokenising, it does for all rows."""
        total, rows = 0.0, len(problem.test_rows)
        for outcome in self.done.values():
            cost = outcome.provenance["cost"]
            besides = max(0.0, min(self.seconds.values()) - cost["training_seconds"])
            total += rows / cost["inference_rate"] + besides * rows / len(problem.split)
        return total
