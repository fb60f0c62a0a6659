"""The search for one model's settings, on validation data alone.

Trials go out in waves of a fixed size, so that the result does not depend on the workers, and
so that a second command replays the same trials and finds their runs already there.
"""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from statistics import median
from typing import Any

import numpy as np

from zoo.config.layering import ModelSource, entry_name
from zoo.errors import ZooError, require_extra, unknown, warn
from zoo.model.experiment import Experiment
from zoo.options import Schema, validate
from zoo.studies.plans import Outcome, PlannedRun, PruningRule
from zoo.studies.study import MAX_RUNS, Study
from zoo.training.fitting import fitted_fusion

SAMPLERS = ("tpe", "random", "grid")
WAVE = 8
_PRUNE_FROM_EPOCH, _PRUNE_AFTER_TRIALS, _GRID_POINTS = 5, 4, 3
# A search over these would change what the validation score measures.
_FIXED = ("data.", "train.monitor", "train.seed", "train.device")


class Range(Schema):
    low: int | float
    high: int | float
    log: bool = False

    @property
    def whole(self) -> bool:
        return isinstance(self.low, int) and isinstance(self.high, int)

    def points(self) -> list[Any]:
        values = (np.geomspace if self.log else np.linspace)(self.low, self.high, _GRID_POINTS)
        return list(dict.fromkeys(round(v) if self.whole else float(f"{v:.4g}") for v in values))


def parse_space(space: Mapping[str, Any]) -> dict[str, list[Any] | Range]:
    parsed: dict[str, list[Any] | Range] = {}
    for key, values in space.items():
        if str(key).startswith(_FIXED) and key != "data.modalities":
            raise ZooError(f"{key} cannot be searched, because it changes what is measured.")
        if isinstance(values, list | tuple) and values:
            parsed[key] = list(values)
            continue
        parsed[key] = span = validate(Range, values, f"the search space's {key}")
        if span.low >= span.high or (span.log and span.low <= 0):
            raise ZooError(f"The range of {key} needs low below high, and above 0 if it is log.")
    if not parsed:
        raise ZooError("The search space is empty. Give keys such as `train.lr: [1e-3, 3e-3]`.")
    return parsed


def default_space(
    base: Experiment, model: ModelSource, overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """The registry's, less what the user has fixed. A fit in one go has only its entry's own."""
    catalog = base.catalog
    entry = entry_name(model, base.config.model.fusion["name"], catalog)
    own = catalog.entry(entry).get("search", {}) if entry else {}
    common = {} if fitted_fusion(base.config, catalog) else catalog.default("search")
    return {key: values for key, values in (common | own).items() if key not in overrides}


@dataclass(frozen=True)
class Trial:
    number: int
    values: dict[str, Any]
    experiment: Experiment | None
    task: PlannedRun | None
    outcome: Outcome


class Search:
    def __init__(
        self,
        study: Study,
        name: str,
        model: ModelSource,
        overrides: Mapping[str, Any],
        trials: int,
        sampler: str = "tpe",
        space: Mapping[str, Any] | None = None,
        prune: bool = True,
    ) -> None:
        if sampler not in SAMPLERS:
            raise unknown("sampler", sampler, SAMPLERS)
        if not 1 <= trials <= MAX_RUNS:
            raise ZooError(f"--trials must be from 1 to {MAX_RUNS:,}, not {trials}.")
        self.optuna = optuna = require_extra("optuna", "tune", "Tuning")
        optuna.logging.set_verbosity(logging.ERROR)
        self.study, self.name, self.prune = study, name, prune
        self.model, self.overrides = model, overrides
        self.base, catalog = study.prepare(model, overrides), study.catalog
        config = self.base.config
        if space is None and not (space := default_space(self.base, model, overrides)):
            raise ZooError(f"{name} has no settings left to search. Give some with --space FILE.")
        self.space, self.monitor = parse_space(space), str(config.train.monitor)
        self.sign = min(
            catalog.load("head", h["name"]).sign(self.monitor) for h in config.model.head_choices
        )
        axes = {k: v.points() if isinstance(v, Range) else v for k, v in self.space.items()}
        for key, values in axes.items():  # a mistaken key is reported before any training
            study.prepare(model, {**overrides, key: values[0]})
        seed = config.train.seed % 2**32
        if sampler != "grid":
            self.planned: list[dict[str, Any]] = [{}]  # the settings as they stand
        elif prod(map(len, axes.values())) > MAX_RUNS:
            raise ZooError(f"The grid has more than {MAX_RUNS:,} points. Use --sampler random.")
        else:
            grid = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
            if len(grid) > trials:
                warn(f"The grid has {len(grid)} points, and --trials allows {trials} of them.")
            self.planned = [grid[k] for k in np.random.default_rng(seed).permutation(len(grid))]
        self.budget = min(trials, len(self.planned)) if sampler == "grid" else trials
        tpe = optuna.samplers.TPESampler(seed=seed, n_startup_trials=WAVE - 1, constant_liar=True)
        chosen = tpe if sampler == "tpe" else optuna.samplers.RandomSampler(seed)
        self.optimiser = optuna.create_study(direction="maximize", sampler=chosen)
        self.wave = WAVE if prune or sampler == "tpe" else trials
        self.trials: list[Trial] = []
        self._asked: list[tuple[Any, Trial]] = []

    def _suggest(self, asked: Any, key: str) -> Any:
        if isinstance(span := self.space[key], Range):
            suggest = asked.suggest_int if span.whole else asked.suggest_float
            return suggest(key, span.low, span.high, log=span.log)
        return json.loads(asked.suggest_categorical(key, [json.dumps(value) for value in span]))

    def _pruning_rule(self) -> PruningRule | None:
        """The median rule: what half of the finished trials had reached by each epoch."""
        rule = PruningRule(self.monitor, self.sign, ())
        curves = [rule.climb(t.outcome.history) for t in self.trials if t.outcome.status == "done"]
        if not self.prune or len(curves) < _PRUNE_AFTER_TRIALS:
            return None
        epochs = range(1, max(map(len, curves)) + 1)
        heights = [
            median(c[:n][-1] for c in curves) if n >= _PRUNE_FROM_EPOCH else None for n in epochs
        ]
        return replace(rule, heights=heights)

    def propose(self) -> list[PlannedRun]:
        pruning, self._asked = self._pruning_rule(), []
        for number in range(self.budget)[len(self.trials) :][: self.wave]:
            asked = None if number < len(self.planned) else self.optimiser.ask()
            values = (
                {k: self._suggest(asked, k) for k in self.space} if asked else self.planned[number]
            )
            try:
                experiment = self.study.prepare(self.model, {**self.overrides, **values})
                blind = replace(
                    experiment, split=np.where(experiment.split == "test", "", experiment.split)
                )
                trial = Trial(
                    number, values, experiment, self.study.task(blind, pruning=pruning), Outcome("")
                )
            except ZooError as error:
                trial = Trial(number, values, None, None, Outcome("failed", error=str(error)))
            self._asked.append((asked, trial))
        return [trial.task for _, trial in self._asked if trial.task]

    def learn(self, outcomes: Sequence[Outcome]) -> None:
        states, remaining = self.optuna.trial.TrialState, iter(outcomes)
        for asked, trial in self._asked:
            outcome = next(remaining) if trial.task else trial.outcome
            self.trials.append(replace(trial, outcome=outcome))
            if asked and outcome.status == "done":
                self.optimiser.tell(asked, self.merit(outcome))
            elif asked and outcome.status == "pruned":
                asked.report(self.merit(outcome), len(outcome.history))
                self.optimiser.tell(asked, state=states.PRUNED)
            elif asked:
                self.optimiser.tell(asked, state=states.FAIL)

    def merit(self, outcome: Outcome) -> float:
        return PruningRule(self.monitor, self.sign, ()).climb(outcome.history)[-1]

    @property
    def best(self) -> Trial | None:
        done = [trial for trial in self.trials if trial.outcome.status == "done"]
        return max(done, key=lambda trial: self.merit(trial.outcome), default=None)


def run_searches(study: Study, searches: Sequence[Search]) -> None:
    """Advance all the searches wave by wave, so that together they keep the workers busy."""
    while unfinished := [search for search in searches if len(search.trials) < search.budget]:
        waves = [search.propose() for search in unfinished]
        tasks = [(s.name, task) for s, wave in zip(unfinished, waves, strict=True) for task in wave]
        first = unfinished[0]
        start = len(first.trials)
        title = f"Trials {start + 1}–{min(first.budget, start + first.wave)} of {first.budget}"
        outcomes = iter(study.run(title, tasks))
        for search, wave in zip(unfinished, waves, strict=True):
            search.learn([next(outcomes) for _ in wave])
