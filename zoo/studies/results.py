"""From a comparison's runs to its numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np

from zoo import metrics
from zoo.data.splits import units
from zoo.errors import listing
from zoo.experiment import Experiment
from zoo.interfaces import Head
from zoo.predictions import read_scores
from zoo.studies import statistics
from zoo.studies.jobs import Outcome, Task
from zoo.target import Array
from zoo.training.folder import PREDICTIONS

FEW_GROUPS = 10


@dataclass
class Row:
    """One line of the table. `runs[seed][fold]` is a run of `experiments[fold]`.

    `role` is `model`, `baseline`, or `constant`, which has no runs.
    """

    name: str
    role: str
    experiments: list[Experiment]
    runs: list[list[tuple[Task, Outcome]]] = field(default_factory=list)
    tuned: list[dict[str, Any]] = field(default_factory=list)
    entry: str | None = None

    @property
    def complete(self) -> list[list[tuple[Task, Outcome]]]:
        """The seeds that finished in every fold."""
        return [folds for folds in self.runs if all(o.status == "done" for _, o in folds)]


def _constant(experiment: Experiment, split: str) -> Array:
    """The training median, or the training frequencies, for each row of a split."""
    labels, target = experiment.labels("train"), experiment.target
    if target.task == "classification":
        answer = np.bincount(labels, minlength=target.outputs) / len(labels)
    else:
        answer = np.median(labels, axis=0) if target.task == "regression" else labels.mean(axis=0)
    return np.tile(answer, (len(experiment.rows[split]), 1))


def _over_folds(row: Row, split: str, scores: Sequence[metrics.Scores]) -> metrics.Scores:
    sizes = [len(experiment.rows[split]) for experiment in row.experiments]
    pooled: metrics.Scores = {}
    for key in scores[0]:
        pairs = zip(scores, sizes, strict=True)
        known = [(value, size) for own, size in pairs if (value := own.get(key)) is not None]
        if not key.startswith("samples"):
            total = sum(size for _, size in known)
            pooled[key] = sum(value * (size / total) for value, size in known) if known else None
    return pooled


def _by_seed(row: Row, split: str) -> list[metrics.Scores]:
    if row.role == "constant":
        folds = [
            metrics.score(e.target, e.labels(split), _constant(e, split)) for e in row.experiments
        ]
        return [_over_folds(row, split, folds)]
    return [_over_folds(row, split, [o.metrics[split] for _, o in folds]) for folds in row.complete]


def _spread(by_seed: Sequence[metrics.Scores]) -> dict[str, dict[str, Any]]:
    spread = {}
    for key in by_seed[0] if by_seed else ():
        values = [value for scores in by_seed if (value := scores[key]) is not None]
        spread[key] = {
            "mean": float(np.mean(values)) if values else None,
            "sd": float(np.std(values, ddof=1)) if len(values) > 1 else None,
            "seeds": values,
        }
    return spread


def _group_sums(row: Row) -> tuple[Array, Array] | None:
    """The main score summed by seed and test group, or None if it cannot carry a test."""
    experiments = row.experiments
    if row.role == "constant":
        predictions = [[_constant(experiment, "test") for experiment in experiments]]
    elif len(row.complete) > 1:
        predictions = [
            [read_scores(t.folder / PREDICTIONS, t.target) for t, _ in folds]
            for folds in row.complete
        ]
    else:
        return None
    labels = [experiment.labels("test") for experiment in experiments]
    scores = [
        np.concatenate(
            [
                metrics.by_sample(e.target, y, p)
                for e, y, p in zip(experiments, labels, folds, strict=True)
            ]
        )
        for folds in predictions
    ]
    groups = _test_groups(experiments)
    return statistics.by_group(np.stack(scores), groups) if groups.max() > 0 else None


def _test_groups(experiments: Sequence[Experiment]) -> Array:
    rows = np.concatenate([experiment.rows["test"] for experiment in experiments])
    return np.unique(units(experiments[0].dataset)[rows], return_inverse=True)[1]


def _test_set(row: Row) -> tuple[Any, ...]:
    """Equal for rows that are scored on the same samples and labels, which can be paired."""
    return tuple(
        (e.target.task, tuple(e.dataset.ids[e.rows["test"]]), e.labels("test").tobytes())
        for e in row.experiments
    )


def _describe(row: Row, folder: Path, sums: tuple[Array, Array] | None) -> dict[str, Any]:
    outcomes = [outcome for folds in row.complete for _, outcome in folds]
    costs = [outcome.provenance["cost"] for outcome in outcomes]
    cost = {
        key: float(np.median([c[key] for c in costs])) if costs else None
        for key in ("parameters", "training_rate", "inference_rate")
    }
    runs = [
        {
            "seed": task.config.train.seed,
            "fold": fold,
            "status": outcome.status,
            "folder": str(task.folder.relative_to(folder.absolute())),
            "seconds": outcome.provenance.get("cost", {}).get("training_seconds"),
            "error": outcome.error or None,
        }
        for folds in row.runs
        for fold, (task, outcome) in enumerate(folds)
    ]
    return {
        "name": row.name,
        "role": row.role,
        "test": _spread(_by_seed(row, "test")),
        "valid": _spread(_by_seed(row, "valid")),
        "interval": sums and list(statistics.estimate(sums[1], sums[0]).interval),
        **cost,
        "tuned": row.tuned,
        "runs": runs,
    }


def _notes(rows: Sequence[Row], groups: int) -> list[str]:
    notes = []
    for row in rows:
        outcomes = [outcome for folds in row.runs for _, outcome in folds]
        if failed := [outcome.error for outcome in outcomes if outcome.status == "failed"]:
            notes.append(f"{row.name}: {len(failed)} of {len(outcomes)} runs failed. {failed[0]}")
        graphs = {outcome.provenance.get("cost", {}).get("graphs") for outcome in outcomes}
        notes += [
            f"{row.name} trained without CUDA graphs: {why}."
            for why in graphs
            if isinstance(why, str)
        ]
    if len(sources := {row.experiments[0].config.data.source for row in rows}) > 1:
        names = listing(sorted(Path(source or "").name for source in sources))
        notes.append(f"The models use different data ({names}), which may explain any difference.")
    if len({_test_set(row) for row in rows}) > 1:
        notes.append("The models differ in test rows or labels, so not all pairs are tested.")
    if groups < FEW_GROUPS:
        notes.append(f"The test rows form only {groups} group(s), which says little of new ones.")
    if any(len(row.runs) == 1 for row in rows):
        notes.append("One seed says nothing of the spread, so there are no intervals or tests.")
    return notes


def _verdict(
    best: str | None, names: Sequence[str], pairs: Sequence[dict[str, Any]]
) -> tuple[str | None, str]:
    if best is None:
        return None, "No model finished."
    beaten = {pair["worse"] for pair in pairs if pair["significant"] and pair["better"] == best}
    if ahead := [pair["better"] for pair in pairs if pair["significant"] and pair["worse"] == best]:
        return (
            None,
            f"No winner: {best} is best on validation, but behind {listing(ahead)} on test.",
        )
    if not (rest := [name for name in names if name not in {best, *beaten}]) and beaten:
        return best, f"{best} is best on validation, and ahead of every other row on test."
    return (
        None,
        f"No winner: {best} is best on validation, but cannot be told from {listing(rest)}.",
    )


def summarise(rows: Sequence[Row], folder: Path) -> dict[str, Any]:
    first = rows[0].experiments[0]
    metric = metrics.MAIN[first.target.task]
    sign, sums = Head.sign(metric), [_group_sums(row) for row in rows]
    described = [_describe(row, folder, own) for row, own in zip(rows, sums, strict=True)]
    test_sets = [_test_set(row) for row in rows]
    pairs: list[dict[str, Any]] = []
    for a, b in combinations(range(len(rows)), 2):
        if (own := sums[a]) and (other := sums[b]) and test_sets[a] == test_sets[b]:
            found = statistics.estimate(own[1], own[0], other[0])
            better, worse = (a, b) if sign * found.value >= 0 else (b, a)
            names = {"better": rows[better].name, "worse": rows[worse].name}
            pairs.append(
                names | {"difference": abs(found.value), "error": found.error, "p": found.p}
            )
    for pair, adjusted in zip(pairs, statistics.holm([pair["p"] for pair in pairs]), strict=True):
        pair.update(p_holm=adjusted, significant=adjusted < statistics.ALPHA)
    scored = [row for row in described if row["role"] != "constant" and metric in row["valid"]]
    best = (
        max(scored, key=lambda row: sign * row["valid"][metric]["mean"])["name"] if scored else None
    )
    winner, verdict = _verdict(best, [row.name for row in rows], pairs)
    groups = _test_groups(rows[0].experiments)
    return {
        "data": Path(first.config.data.source or "arrays in memory").name,
        "layout": first.dataset.layout,
        "metric": metric,
        "selection": {"split": "valid", "metric": first.config.train.monitor},
        "test_samples": len(groups),
        "test_groups": int(groups.max()) + 1,
        "seeds": len(rows[0].runs),
        "folds": first.config.data.cv_folds,
        "best_on_validation": best,
        "winner": winner,
        "verdict": verdict,
        "rows": described,
        "pairs": pairs,
        "notes": _notes(rows, int(groups.max()) + 1),
    }
