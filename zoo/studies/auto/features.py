"""Extracting from raw modalities with the best extractors that fit in the time."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from zoo.config import Choice
from zoo.data.extracting import Item, Outcome, Run, paced_by
from zoo.data.extraction import SPOKEN, Extractors
from zoo.data.modality import MEDIA_KINDS, Modality
from zoo.errors import ZooError, warn
from zoo.plugins.catalog import Catalog
from zoo.studies import deadline
from zoo.studies.auto.portfolio import Policy
from zoo.studies.auto.problem import Problem

log = logging.getLogger("zoo")

_SAMPLE_SECONDS, _LARGEST_SAMPLE = 0.5, 64
_LAST_SHARE = 0.85
"""Of the time left: an extraction that has begun may take this much, in place of its own share."""


def _work(item: Item, kind: str) -> float:
    """What its time is about proportional to. An image is scaled to one size."""
    if kind == "image":
        return 1.0
    return item.stat().st_size + 1.0 if isinstance(item, Path) else len(item) + 20.0


@dataclass(frozen=True)
class Pace:
    """Times a sample, and goes on only if all should be done `by` then. It stops at the `latest`.
    `speedup` is how many workers will share the rest, where a sample keeps only one busy."""

    by: float
    latest: float
    kind: str = ""
    speedup: int = 1

    def __call__(self, run: Run, items: Sequence[Item]) -> Iterator[Outcome]:
        if deadline.now() > self.by:
            raise ZooError("there is no time left for it")
        order = np.random.default_rng(0).permutation(len(items)).tolist()
        work = np.array([_work(item, self.kind) for item in items])
        early: dict[int, Outcome] = {}
        size, seconds, sample = 1, 0.0, order
        # The first item also pays for loading the network, so it sets no pace.
        while order and size <= _LARGEST_SAMPLE and (size <= 4 or seconds < _SAMPLE_SECONDS):
            sample, order, started = order[:size], order[size:], deadline.now()
            early |= zip(sample, run([items[k] for k in sample]), strict=True)
            seconds = deadline.now() - started
            if size > 1 and seconds > 4 * _SAMPLE_SECONDS:
                break
            size *= 2
        needed = seconds * work[order].sum() / work[sample].sum() / self.speedup
        if order and deadline.now() + needed > self.by:
            raise ZooError(f"it would take about {needed:,.0f} s")
        rest = run([items[k] for k in sorted(order)])
        for number in range(len(items)):
            if order and deadline.now() > self.latest:
                raise ZooError(f"time ran out after {number:,} of {len(items):,} items")
            yield early.pop(number) if number in early else next(rest)


def _described(choice: Choice) -> str:
    return " ".join(str(choice[key]) for key in ("name", "model") if key in choice)


class Features:
    """Which modalities can be read so far, and how. `record` is for the report."""

    def __init__(self, problem: Problem, policy: Policy, catalog: Catalog) -> None:
        self.problem, self.policy, data = problem, policy, problem.config.data
        self.extractors = Extractors(catalog, problem.config.train.device)
        whole, modalities = problem.dataset.whole, problem.dataset.modalities
        self.kinds: dict[str, str] = {name: m.kind for name, m in modalities.items()}
        if data.transcribe and SPOKEN not in modalities and SPOKEN in (data.modalities or [SPOKEN]):
            self.kinds = {SPOKEN: "speech", **self.kinds}
        self.names = [name for name in data.modalities or self.kinds if name in self.kinds]
        self.ladders: dict[str, list[Choice]] = {}
        for name in self.names:
            kind, source = self.kinds[name], whole.modalities.get(name)
            raw = kind == "speech" or (source is not None and not source.extraction)
            pinned = data.extractors.keys() & {kind, f"{kind}/{name}", name}
            if raw and kind in ("speech", *MEDIA_KINDS):
                self.ladders[name] = [{}, *([] if pinned else policy.extractors.get(kind, []))]
            elif raw and kind == "raw_text" and (pinned or policy.extractors.get(kind)):
                own = [problem.text_extractor(name)] if pinned else policy.extractors[kind]
                self.ladders[name] = own
        self.chosen: dict[str, Choice] = {}
        self.record: list[dict[str, object]] = []

    @property
    def texts(self) -> list[str]:
        """Those that a model can read raw."""
        return [
            name
            for name, kind in self.kinds.items()
            if kind == "raw_text" or (name in self.chosen and kind == "speech")
        ]

    def view(
        self, text: str, among: Sequence[str] | None = None
    ) -> tuple[list[str], dict[str, Choice]]:
        """The modalities for a candidate that takes its text `raw` or `frozen`, with extractors."""
        names, extractors = [], {}
        for name in (name for name in self.names if among is None or name in among):
            if name in self.texts and text == "raw":
                names.append(name)
            elif name in self.chosen and self.kinds[name] != "speech":
                names.append(name)
                extractors[name] = self.chosen[name]
            elif name not in self.ladders and name not in self.texts:
                names.append(name)
        return names, extractors

    def _try(self, name: str, choice: Choice, pace: Pace) -> bool:
        data, whole = self.problem.config.data, self.problem.dataset.whole
        own = {**data.extractors, name: choice} if choice else data.extractors
        config = data.model_copy(update={"modalities": [name], "extractors": own})
        started, used, outcome = deadline.now(), choice, "used"
        try:
            plan = self.extractors.plan(whole, config)
            used = plan[name].choice
            with paced_by(pace):
                found: Modality = self.extractors.apply(whole, plan).modalities[name]
            if not found.lengths.any():
                raise ZooError("none of its files gives any")
            self.chosen[name] = choice
        except Exception as error:  # a missing extra, no network, no time, or a plugin's fault
            outcome = str(error) if isinstance(error, ZooError) else repr(error)
        self.record.append(
            {
                "modality": name,
                "extractor": _described(used) or "the default",
                "outcome": outcome,
                "seconds": deadline.now() - started,
            }
        )
        return name in self.chosen

    def _shares(self, names: Sequence[str]) -> dict[str, float]:
        """Each kind gets as much time, and within it each modality by its size."""
        modalities, sizes = self.problem.dataset.modalities, {}
        for name in names:
            values = modalities[name].values if name in modalities else ()
            sizes[name] = 1.0 + (sum(map(len, values)) if name in self.texts else len(values))
        kinds = {name: self.kinds[name] for name in names}
        return {n: sizes[n] / sum(sizes[m] for m in names if kinds[m] == kinds[n]) for n in names}

    def extract(self, end: float, speedup: int) -> None:
        """Take for each modality the first extractor of its ladder that fits before `end`."""
        order, started = [*self.policy.extractors, "speech", *MEDIA_KINDS], deadline.now()
        names = sorted(self.ladders, key=lambda name: order.index(self.kinds[name]))
        shares, rungs = self._shares(names), dict[str, Choice]()
        due, latest = (
            started + s * (end - started) for s in (self.policy.extraction_share, _LAST_SHARE)
        )
        for name in names:
            kind, ladder, first = self.kinds[name], self.ladders[name], len(self.record)
            share = shares[name] / sum(shares.values())
            del shares[name]
            # What was too slow for another modality of its kind is not timed again.
            for choice in ladder[ladder.index(rungs[kind]) if rungs.get(kind) in ladder else 0 :]:
                only_hope = choice == ladder[-1] and not self.view("raw")[0]
                by = latest if only_hope else deadline.now() + share * (due - deadline.now())
                rungs[kind] = choice
                if self._try(name, choice, Pace(by, max(by, latest), kind, speedup)):
                    break
            self._say(name, self.record[first:])

    def _say(self, name: str, attempts: Sequence[dict[str, object]]) -> None:
        failures = "; ".join(
            f"{own['extractor']}: {str(own['outcome']).rstrip('.')}"
            for own in attempts
            if own["outcome"] != "used"
        )
        if name not in self.chosen:
            fate = "is only read raw" if self.kinds[name] == "raw_text" else "is left out"
            warn(f"{name} {fate} ({failures}).")
        elif failures:
            warn(f"{name} gets the extractor {attempts[-1]['extractor']} ({failures}).")
        else:
            log.info("%s has features from %s.", name, attempts[-1]["extractor"])
