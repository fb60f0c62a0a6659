"""Keeping the workers busy with trials until the time is up, and the best mixture saved."""

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from math import inf
from typing import get_args

import numpy as np

from zoo.data.extracting import paced_by
from zoo.errors import ZooError
from zoo.reports.tables import number
from zoo.studies import deadline
from zoo.studies.auto.features import Pace
from zoo.studies.auto.keeper import Keeper
from zoo.studies.auto.lanes import Lanes
from zoo.studies.auto.mixture import Mixture, choose
from zoo.studies.auto.portfolio import Stage
from zoo.studies.auto.problem import Problem
from zoo.studies.auto.trials import Recipe, Trial
from zoo.studies.deadline import TOO_SLOW, Deadline
from zoo.studies.notices import collected_warnings
from zoo.studies.study import Study

log = logging.getLogger("zoo")

NO_TIME = "No time was left."
_MARGIN = 0.02
"""Of the whole time: for a stopped run to write its files, and again for the report."""
_GRACE = 0.05
"""Of the whole time: on a busy machine, a stopped run may need this much more to write."""
_UNKNOWN_COST = 0.03
"""Of the whole time: a first candidate with quicker runs is completed before a new one begins."""
_HOPELESS, _SLOW_RUN_SECONDS = 1.3, 5


class Campaign:
    """`mixture` is the best of the trials so far, as far as validation can tell."""

    def __init__(
        self,
        study: Study,
        problem: Problem,
        keeper: Keeper,
        lanes: Lanes[tuple[Trial, int]],
        started: float,
        seconds: float,
    ) -> None:
        self.study, self.problem, self.keeper, self.lanes = study, problem, keeper, lanes
        self.started, self.seconds = started, seconds
        self.loss = problem.loss
        self.trials: list[Trial] = []
        self.mixture: Mixture | None = None
        self._saved_loss, self._news = inf, False

    @property
    def end(self) -> float:
        """When the runs must be over, for the model to be written and scored in time."""
        members = self.mixture.weights if self.mixture else ()
        scoring = sum(trial.scoring_seconds(self.problem) for trial in members)
        return self.started + (1 - _MARGIN) * self.seconds - 1.5 * (scoring + self.keeper.seconds)

    @property
    def left(self) -> float:
        """The seconds for which a run that starts now may train."""
        return self.end - _MARGIN * self.seconds - deadline.now()

    def add(self, recipe: Recipe, expected: float | None = None) -> Trial:
        """Queue a trial, unless one is made in the same way. It is prepared when its turn comes."""
        same = [trial for trial in self.trials if trial.recipe.key == recipe.key]
        self.trials += [] if same else [Trial(recipe, expected)]
        return same[0] if same else self.trials[-1]

    def resume(self) -> None:
        """Take in the trials of earlier commands, those of the saved model first."""
        journal, until = self.keeper.journal, deadline.now() + self.left / 3
        for recipe in sorted(journal.recipes, key=lambda own: own.key not in journal.members):
            if recipe.key in journal.members or deadline.now() < until:
                self._plan(trial := self.add(recipe))
                if not trial.done:  # the data or the settings have changed
                    self.trials.remove(trial)
                elif trial.cut_short:
                    trial.stop("It was cut short, and is repeated.")
                    again = {"name": f"{recipe.name}, again", "seed": recipe.seed + 10_000}
                    self.add(recipe.model_copy(update=again))
        places = {recipe.key: place for place, recipe in enumerate(journal.recipes)}
        self.trials.sort(key=lambda trial: places.get(trial.recipe.key, len(places)))
        self._review()

    def _plan(self, trial: Trial) -> None:
        soon = deadline.now() + max(1.0, _MARGIN * self.seconds)  # its features should be cached
        quiet = nullcontext() if trial.recipe.stage == "first" else collected_warnings()
        try:
            with quiet, paced_by(Pace(soon, soon)):
                trial.plan(self.study, self.problem)
        except Exception as error:  # as in a run, a plugin's fault ends only its own trial
            trial.stop(str(error) if isinstance(error, ZooError) else repr(error), failed=True)
            return
        self.keeper.note_recipes([trial.recipe])
        self._news |= bool(trial.done)

    def _is_hopeless(self, trial: Trial) -> bool:
        """Whether it is far behind the mixture, and clearly so, in the folds that it has run."""
        if not (self.mixture and trial.done) or trial in self.mixture.weights:
            return False
        rows, merit = np.flatnonzero(known := trial.known & self.mixture.known), self.problem.merit
        if len(rows) < 2 or merit(trial.predictions, known) >= merit(
            self.mixture.predictions, known
        ):
            return False
        both = np.stack([trial.predictions[rows], self.mixture.predictions[rows]])
        own, best = self.loss.take(rows).by_row(both)
        noise = (own - best).std() / np.sqrt(len(rows))
        return bool(own.mean() > max(_HOPELESS * best.mean(), best.mean() + 2 * noise))

    def _next(self) -> Trial | None:
        """The trial whose turn it is, ready to run."""

        def turn(trial: Trial) -> tuple[int, float]:
            cost = _UNKNOWN_COST * self.seconds if trial.expected is None else trial.expected
            stage = get_args(Stage).index(trial.recipe.stage)
            return stage, 0 if stage else cost

        while trial := min((t for t in self.trials if t.waiting), key=turn, default=None):
            has_result = any(own.done for own in self.trials)
            if self.left <= 0 and (has_result or self.lanes.busy):
                return None
            needed = (trial.expected or 0) * (1 if trial.recipe.whole else 0.5)
            if has_result and needed > self.left:
                self._stop(trial, f"{TOO_SLOW}: a run takes about {trial.expected:,.0f} s.")
            elif not trial.tasks:
                self._plan(trial)
                self._tell(trial)
            elif self._is_hopeless(trial):
                self._stop(trial, "It was far behind the best.")
            else:
                return trial
        return None

    def _stop(self, trial: Trial, note: str) -> None:
        trial.stop(note)
        self._news |= bool(trial.done)
        self._tell(trial)

    def _tell(self, trial: Trial) -> None:
        if trial.settled:
            problem, said = self.problem, [trial.note] if trial.note else []
            if trial.done:
                score = problem.scores(trial.plain, trial.known)[problem.metric]
                said.insert(0, f"validation {problem.metric} {number(score, 4)}.")
            log.info(
                "%4.0f s  %s: %s", deadline.now() - self.started, trial.recipe.name, " ".join(said)
            )

    def _dispatch(self) -> None:
        while self.lanes.free and (trial := self._next()):
            trial.running.add(fold := trial.waiting.pop(0))
            only_hope = not (self.lanes.busy or any(own.done for own in self.trials))
            due = Deadline(deadline.now() + self.left, trial.recipe.whole, only_hope)
            self.lanes.start((trial, fold), replace(trial.tasks[fold], deadline=due))

    def _harvest(self, until: float | None) -> None:
        for (trial, fold), error, seconds in self.lanes.wait(until):
            trial.running.remove(fold)
            self.study.executed += 1
            if outcome := trial.tasks[fold].outcome():
                trial.take(self.problem, fold, outcome, seconds)
                slow = trial.seconds[fold] > _SLOW_RUN_SECONDS
                self._news |= trial.settled or slow or not self.mixture
            else:
                trial.stop(error, failed=not error.startswith(TOO_SLOW))
                self._news |= bool(trial.done)
            self._tell(trial)

    def _choose(self) -> None:
        """A newcomer is left out if there is no time to score it."""
        spare = self.started + 1.05 * self.seconds - deadline.now()
        members = self.mixture.weights if self.mixture else self.trials
        fitting = [
            t for t in self.trials if t in members or t.scoring_seconds(self.problem) < spare
        ]
        self.mixture, self._news = choose(self.problem, fitting), False

    def _review(self) -> None:
        if self._news:
            self._choose()
            if self.mixture and self.mixture.loss < self._saved_loss:
                self.keeper.save(self.mixture)
                self._saved_loss = self.mixture.loss

    def work(self, enough: Callable[[], bool], until: float = inf, start: bool = True) -> None:
        """Carry out trials until there are `enough`, none is left, or it is `until`. Without any
        model, it goes on past all times. Unless `start`, only the running ones go on."""
        while True:
            if start and (deadline.now() < until or not self.mixture):
                self._dispatch()
            self._review()
            limit = min(until, self.end) if self.mixture else None
            if not self.lanes.busy or (limit is not None and deadline.now() >= limit) or enough():
                return
            self._harvest(limit)

    def await_a_run(self) -> None:
        """Until one more has ended, or the time has."""
        self._harvest(self.end if self.mixture else None)
        self._review()

    def has_room(self) -> bool:
        """Whether a worker has nothing to do."""
        return bool(self.lanes.free)

    def conclude(self) -> Mixture:
        """Give up what is still running after a grace, and choose for the last time."""
        until = self.end + _GRACE * self.seconds
        while self.lanes.busy and deadline.now() < until:
            self._harvest(until)
        self.lanes.close()
        for trial in self.trials:
            if not trial.settled:
                trial.running.clear()
                trial.stop(NO_TIME)
        self._choose()
        if not self.mixture:
            notes = [f"{trial.recipe.name}: {trial.note}" for trial in self.trials]
            raise ZooError(f"No model could be trained. {' '.join(notes[:3])}")
        return self.mixture
