"""Checks for benchmarks' conventions. Each takes a function that builds a new one."""

import json
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from zoo.metrics import DEFINITIONS, Convention, Scores
from zoo.testing.subject import example_labels, require

Build = Callable[[], Convention]


def _scored(convention: Convention, count: int) -> tuple[Scores, float]:
    """The scores of noise, and the mean of the main one's values by sample."""
    target, columns = example_labels(convention.task, count)
    target = replace(target, convention=convention)
    labels = target.encode(columns)
    predictions = 4 * np.random.default_rng(1).random((count, target.outputs), dtype=np.float32) - 2
    by_sample = target.by_sample(labels, predictions, target.main_metric)
    scores = target.score(labels, predictions)
    return scores | {"main": scores.get(target.main_metric)}, float(by_sample.mean())


def plain_scores(build: Build) -> None:
    """Its scores are finite numbers or None, also for a single row."""
    for count in (40, 1):
        json.dumps(_scored(build(), count)[0], allow_nan=False)


def defined_scores(build: Build) -> None:
    """Each score has a definition, and those that it ranks by or shows exist."""
    convention = build()
    keys = {key for key in _scored(convention, 40)[0] if "." not in key} - {"main"}
    for key in keys - DEFINITIONS.keys() - convention.definitions.keys():
        require(False, f"{key} has no definition")
    named = {
        "headline": convention.headline,
        "table": convention.table,
        "ranks_by": [convention.ranks_by] if convention.ranks_by else [],
    }
    for attribute, scores in named.items():
        require(set(scores) <= keys, f"its {attribute} names a score that it lacks")


def main_score(build: Build) -> None:
    """It gives its task's main score, as a comparison computes it sample by sample."""
    scores, mean = _scored(build(), 40)
    require(np.isclose(scores["main"] or np.nan, mean, atol=1e-5), "its main score is another")


CHECKS = (plain_scores, defined_scores, main_score)
