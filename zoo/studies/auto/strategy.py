"""What is tried, and in which order: from cheap and likely to dear and hopeful."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.config.layering import dotted, merge
from zoo.errors import ZooError, listing
from zoo.studies import deadline
from zoo.studies.auto.campaign import NO_TIME, Campaign
from zoo.studies.auto.features import Features
from zoo.studies.auto.mixture import best_of, choose, judged
from zoo.studies.auto.portfolio import Candidate, Policy, Stage
from zoo.studies.auto.selection import relative_loss
from zoo.studies.auto.trials import Recipe, Trial
from zoo.studies.search import Range, parse_space

# Shares of the time left, by which the first models stop starting, and extraction begins.
_LAST_START, _EXTRACTION_BEGINS = 0.15, 0.25
_MOST_PROBED = 12
# Shares of the best gain over a constant: below one a modality looks useless, above the other
# it looks enough by itself.
_USELESS, _ENOUGH = 0.3, 0.9
_PROMISING, _WORTHWHILE, _NEGLIGIBLE = 1.15, 0.01, 0.002


def _drawn(values: list[Any] | Range, rng: np.random.Generator) -> Any:
    if not isinstance(values, Range):
        return values[rng.integers(len(values))]
    low, high = np.log([values.low, values.high]) if values.log else (values.low, values.high)
    value = float((np.exp if values.log else float)(rng.uniform(low, high)))
    return round(value) if values.whole else float(f"{value:.2g}")


class Strategy:
    """`skipped` holds the reason for each candidate that never got a trial."""

    def __init__(
        self,
        campaign: Campaign,
        features: Features,
        candidates: Mapping[str, Candidate],
        policy: Policy,
    ) -> None:
        self.campaign, self.features, self.policy = campaign, features, policy
        self.candidates, self.catalog = candidates, campaign.study.catalog
        self.first = [name for name, own in candidates.items() if own.stage == "first"]
        self.simple = [name for name in self.first if candidates[name].simple]
        self._reasons: dict[str, str] = {}

    @property
    def skipped(self) -> dict[str, str]:
        tried = {trial.recipe.candidate for trial in self.campaign.trials}
        return {n: self._reasons.get(n, NO_TIME) for n in self.candidates if n not in tried}

    def _obstacle(self, candidate: Candidate, names: Sequence[str]) -> str:
        kinds = {self.features.kinds[name] for name in names}
        lacking = {
            "text": "It is for raw text." * (not set(names) & set(self.features.texts)),
            "several": "It is for several modalities." * (len(names) < 2),
            "sequence": "It is for sequences." * (not kinds & {"sequence", "sound", "video"}),
            "conversation": "It is for conversations." * (not self.campaign.problem.in_turns),
        }
        reasons = [lacking[need] for need in candidate.needs]
        reasons.append("No modality has features for it." * (not names))
        if candidate.min_seconds > max(0, self.campaign.left):
            reasons.append(f"It is tried only with {candidate.min_seconds:,.0f} s left.")
        return next(filter(None, reasons), "")

    def _add(self, name: str, stage: Stage, among: Sequence[str] | None = None) -> Trial | None:
        candidate = self.candidates[name]
        names, extractors = self.features.view(candidate.text, among)
        if obstacle := self._obstacle(candidate, names):
            self._reasons[name] = obstacle
            return None
        recipe = Recipe(
            name=name if names == self.features.names else f"{name} on {listing(names, 3)}",
            candidate=name,
            stage=stage,
            model=candidate.model or self.catalog.default("model"),
            settings=candidate.settings,
            modalities=names,
            extractors=extractors,
            simple=candidate.simple,
            whole=candidate.whole,
        )
        self._reasons[name] = "It is the same as another candidate here."
        return self.campaign.add(recipe)

    def run(self) -> None:
        campaign, features = self.campaign, self.features
        campaign.resume()
        ready = features.view("raw")[0]
        if features.ladders:
            self._before_extraction()
        names = features.view("raw")[0]
        # Extracted features are wide, and a simple model tells well which of them are of use.
        probe_first = features.chosen and names[1:]
        for name in self.simple[:1] if probe_first else self.first:
            self._add(name, "first")
        for view in self._views(names, ready) if names[1:] else ():
            for name in self.first:
                self._add(name, "subsets", view)
        campaign.work(campaign.has_room)
        self._later()
        self._refine()
        campaign.work(lambda: False)

    def _before_extraction(self) -> None:
        """The first models on what needs none, so that there is a model whatever comes after."""
        campaign, features = self.campaign, self.features
        for name in self.first:
            self._add(name, "first")
        now, left = deadline.now(), campaign.left
        campaign.work(lambda: False, now + _LAST_START * left)
        campaign.work(lambda: False, now + _EXTRACTION_BEGINS * left, start=False)
        features.extract(campaign.end, len(campaign.lanes.executors) if campaign.study.ray else 1)
        if not features.view("raw")[0]:
            last = features.record[-1]
            raise ZooError(
                f"No modality could be extracted ({last['extractor']}: {last['outcome']}). If that "
                "is for want of time, raise --time: what has been extracted is kept."
            )

    def _gain(self, trial: Trial) -> float:
        return 1 - relative_loss(self.campaign.loss, trial.predictions)

    def _views(self, names: Sequence[str], ready: Sequence[str]) -> list[Sequence[str]]:
        """The sets of modalities to try, by a simple model of each alone: those that look useful,
        all, those that were `ready` before extraction, and the best if it looks enough."""
        campaign = self.campaign
        probes = {}
        for name in names if len(names) <= _MOST_PROBED else ():
            trials = (self._add(candidate, "subsets", [name]) for candidate in self.simple)
            if trial := next(filter(None, trials), None):
                probes[name] = trial
        campaign.work(lambda: all(trial.settled for trial in probes.values()))
        gains = {name: self._gain(trial) for name, trial in probes.items() if trial.done}
        views = [names, ready]
        if gains and (top := max(gains.values())) > 0:
            views.insert(0, [name for name in names if gains.get(name, top) >= _USELESS * top])
            simple = best_of(campaign.loss, [t for t in campaign.trials if t.recipe.simple])
            if simple and top >= _ENOUGH * self._gain(simple):
                views.append([max(gains, key=gains.__getitem__)])
        return list(filter(None, views))

    def _solved(self) -> bool:
        return self.campaign.mixture is not None and self.campaign.mixture.loss < _NEGLIGIBLE

    def _later(self) -> None:
        """Each once, on the modalities of the best network so far."""
        campaign = self.campaign
        for name, candidate in self.candidates.items():
            if candidate.stage == "later" and name in self.skipped and campaign.left > 0:
                if self._solved():
                    self._reasons[name] = "There was nothing left to gain."
                    continue
                best = best_of(campaign.loss, [t for t in campaign.trials if not t.recipe.simple])
                among = [*best.recipe.modalities, *self.features.texts] if best else None
                if self._add(name, "later", among) or self._add(name, "later"):
                    campaign.work(campaign.has_room)

    def _promising(self) -> list[Trial]:
        """The networks with the most weight, or else the best one if it is close."""
        campaign, mixture = self.campaign, self.campaign.mixture
        networks = [
            trial
            for trial in judged(campaign.trials)
            if not (trial.recipe.simple or trial.failed) and (trial.expected or 0) < campaign.left
        ]
        if not (mixture and (best := best_of(campaign.loss, networks))):
            return []
        members = sorted(
            (t for t in mixture.weights if t in networks), key=mixture.weights.__getitem__
        )
        close = 1 - self._gain(best) < _PROMISING * mixture.loss
        return members[::-1][:2] or [best] * close

    def _has_stalled(self, refinements: Sequence[Trial]) -> bool:
        """Whether the mixture would be about as good without the latest few."""
        campaign, patience = self.campaign, self.policy.patience
        recent = [trial for trial in refinements if trial.settled][-patience:]
        if len(recent) < patience or not campaign.mixture:
            return False
        before = choose(campaign.problem, [t for t in campaign.trials if t not in recent])
        gain = before.loss - campaign.mixture.loss if before else 1
        return gain < max(_NEGLIGIBLE, _WORTHWHILE * campaign.mixture.loss)

    def _variant(self, parent: Recipe, number: int) -> Recipe:
        """Another seed, and every other time also drawn settings that the user has left open."""
        problem, drawn = self.campaign.problem, {}
        rng = np.random.default_rng([problem.config.train.seed, number])
        if number % 2 and not parent.whole:
            entry = (
                self.catalog.entry(parent.model)
                if parent.model in self.catalog.names("model")
                else {}
            )
            space = parse_space(self.catalog.default("search") | entry.get("search", {}))
            drawn = {
                key: _drawn(values, rng)
                for key, values in space.items()
                if merge(dotted(key, object()), problem.asked) != problem.asked
            }
        shown = [f"{key.rpartition('.')[2]}={value}" for key, value in drawn.items()]
        name = ", ".join([f"{parent.name.partition(' #')[0]} #{number + 2}", *shown])
        changed = {"name": name, "stage": "refining", "settings": parent.settings | drawn}
        return parent.model_copy(update=changed | {"seed": 100 * (number + 1)})

    def _refine(self) -> None:
        campaign = self.campaign
        while campaign.left > 0 and not self._solved():
            refinements = [trial for trial in campaign.trials if trial.recipe.stage == "refining"]
            if len(refinements) >= self.policy.most_refinements or self._has_stalled(refinements):
                return
            if parents := self._promising():
                number = max((t.recipe.seed % 10_000 // 100 for t in refinements), default=0)
                parent = parents[number // 2 % len(parents)]
                campaign.add(self._variant(parent.recipe, number), parent.expected)
                campaign.work(campaign.has_room)
            elif campaign.lanes.busy:
                campaign.await_a_run()
            else:
                return
