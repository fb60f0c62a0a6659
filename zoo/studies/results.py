"""From a comparison's runs to its numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from zoo import metrics
from zoo.data.splits import units
from zoo.errors import listing
from zoo.io.arrays import Array
from zoo.model.experiment import Experiment
from zoo.studies import statistics
from zoo.studies.plans import Outcome, PlannedRun
from zoo.studies.scoring import Scoring, constant
from zoo.studies.verdict import Finding, finding_of, simple_verdict, verdict
from zoo.tasks import Target
from zoo.tasks.predictions import read_scores
from zoo.training.fitting import fitted_fusion
from zoo.training.folder import PREDICTIONS


@dataclass(eq=False)
class Row:
    """One line of the table. `runs[seed][fold]` is a run of `experiments[fold]`.

    `role` is `model`, `baseline`, or `constant`, which has no runs.
    """

    name: str
    role: str
    experiments: list[Experiment]
    runs: list[list[tuple[PlannedRun, Outcome]]] = field(default_factory=list)
    tuned: list[dict[str, Any]] = field(default_factory=list)
    entry: str | None = None

    @property
    def deterministic(self) -> bool:
        """Whether one fit stands for all of its seeds."""
        first = self.experiments[0]
        fusion = fitted_fusion(first.config, first.catalog)
        return self.role != "constant" and bool(fusion and fusion.deterministic)

    def is_simple_beside(self, other: "Row") -> bool:
        """Whether it is one of the simple baselines, on the same inputs."""
        first = self.experiments[0]
        simple = self.entry in first.catalog.default("simple_baselines")
        return simple and first.inputs == other.experiments[0].inputs

    @property
    def complete(self) -> list[list[tuple[PlannedRun, Outcome]]]:
        """The seeds that finished in every fold."""
        return [folds for folds in self.runs if all(o.status == "done" for _, o in folds)]

    @property
    def distinct(self) -> list[list[tuple[PlannedRun, Outcome]]]:
        """The same, with only one of a model that no seed changes."""
        return list({folds[0][0].folder: folds for folds in self.complete}.values())

    def test_predictions(self) -> list[list[tuple[Target, Array]]]:
        """By distinct seed and fold: the target, with its fitted decision rule, and [N, K]."""
        if self.role == "constant":
            return [[(e.target, constant(e, "test")) for e in self.experiments]]
        return [[_as_run(*run) for run in folds] for folds in self.distinct]

    @cached_property
    def test_set(self) -> tuple[Any, ...]:
        """Equal for rows that are scored on the same samples and labels, which can be paired."""
        return tuple(
            (e.target.task, tuple(e.dataset.ids[e.rows["test"]]), e.labels("test").tobytes())
            for e in self.experiments
        )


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
        folds = [e.target.score(e.labels(split), constant(e, split)) for e in row.experiments]
        return [_over_folds(row, split, folds)]
    return [_over_folds(row, split, [o.metrics[split] for _, o in folds]) for folds in row.distinct]


def _spread(by_seed: Sequence[metrics.Scores]) -> dict[str, dict[str, Any]]:
    spread = {}
    for key in by_seed[0] if by_seed else ():
        values = [value for scores in by_seed if (value := scores.get(key)) is not None]
        spread[key] = {
            "mean": float(np.mean(values)) if values else None,
            "sd": float(np.std(values, ddof=1)) if len(values) > 1 else None,
            "seeds": values,
        }
    return spread


def _as_run(task: PlannedRun, outcome: Outcome) -> tuple[Target, Array]:
    """A run's target, with the decision rule that it has fitted, and its test predictions."""
    target = task.target.deciding(outcome.provenance["selection"]["decision"])
    return target, read_scores(task.folder / PREDICTIONS, target)


def _weighted(
    scorers: Sequence[Callable[[Array], float | None]], sizes: Sequence[int], kept: Array
) -> float | None:
    """The mean over folds of these `sizes`, as the table has it, for the `kept` [N] rows."""
    parts = zip(scorers, np.split(kept, np.cumsum(sizes)[:-1]), strict=True)
    known = [(v, own.sum()) for score, own in parts if own.any() and (v := score(own)) is not None]
    return (
        float(np.average([v for v, _ in known], weights=[n for _, n in known])) if known else None
    )


def _group_sums(row: Row, scoring: Scoring) -> tuple[Array, Array] | None:
    """The tested score summed by seed and test group, or None if it cannot carry a test."""
    groups = _test_groups(row.experiments)
    if not groups.max() or (row.role != "constant" and len(row.complete) < 2):
        return None
    labels, metric = [experiment.labels("test") for experiment in row.experiments], scoring.metric
    runs = [list(zip(labels, folds, strict=True)) for folds in row.test_predictions()]
    runs *= max(1, len(row.complete) // len(runs))  # seeds that agree show that there is no noise
    if metric == scoring.target.main_metric:
        scores = [np.hstack([t.by_sample(y, p, metric) for y, (t, p) in own]) for own in runs]
        return statistics.by_group(np.stack(scores), groups)
    blocks, sums = statistics.in_blocks(groups), []
    for own in runs:
        scorers = [scoring.scorer(target, y, p) for y, (target, p) in own]
        found = statistics.as_sums(partial(_weighted, scorers, list(map(len, labels))), blocks)
        sums += [] if found is None else [found]
    return (np.stack(sums), np.bincount(blocks)) if len(sums) >= min(2, len(runs)) else None


def _test_groups(experiments: Sequence[Experiment]) -> Array:
    rows = np.concatenate([experiment.rows["test"] for experiment in experiments])
    return np.unique(units(experiments[0].dataset)[rows], return_inverse=True)[1]


def _interval(sums: tuple[Array, Array] | None, scoring: Scoring) -> list[float] | None:
    if sums is None:
        return None
    found, kind = statistics.estimate(sums[1], sums[0]), scoring.metric.partition(".")[0]
    if scoring.target.column(scoring.metric).share:
        return list(found.share_interval)
    interval = {
        "mae": found.error_interval,
        "rmse": found.error_interval,
        "corr": found.correlation_interval,
        "ccc": found.correlation_interval,
        "r2": found.interval and (found.interval[0], min(1.0, found.interval[1])),
    }.get(kind, found.interval)
    return list(interval) if interval else None


def _costs(row: Row) -> dict[str, float | None]:
    """Medians over the runs. One that shared a GPU says nothing of the model's own speed."""
    outcomes = [outcome for folds in row.complete for _, outcome in folds]
    timed = [outcome for outcome in outcomes if not outcome.shared_gpu]
    sources = {"parameters": outcomes, "training_rate": timed, "inference_rate": timed}
    return {
        key: float(np.median([o.provenance["cost"][key] for o in own])) if own else None
        for key, own in sources.items()
    }


def _describe(row: Row, folder: Path, interval: list[float] | None) -> dict[str, Any]:
    runs = [
        {
            "seed": task.config.train.seed,
            "fold": fold,
            "status": outcome.status,
            "folder": str(task.folder.relative_to(folder.absolute())),
            "seconds": outcome.provenance.get("cost", {}).get("training_seconds"),
            "error": outcome.error or None,
        }
        for folds in (row.runs[:1] if row.deterministic else row.runs)
        for fold, (task, outcome) in enumerate(folds)
    ]
    return {
        "name": row.name,
        "role": row.role,
        "test": _spread(_by_seed(row, "test")),
        "valid": _spread(_by_seed(row, "valid")),
        "selected_by": row.experiments[0].config.train.monitor if row.complete else None,
        "interval": interval,
        **_costs(row),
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
        used, first = (r.experiments[0].config.model.encoders for r in (row, rows[0]))
        notes += [
            f"{row.name} has the encoder {choice['name']}, as {rows[0].name} encodes in its fusion."
            for name, choice in used.items()
            if row.role == "baseline"
            and choice["name"] != first[name]["name"]
            and not row.is_simple_beside(rows[0])
        ]
        if row.deterministic and row.runs[1:]:
            notes.append(f"{row.name} has no randomness, so it is fitted only once.")
    if any(o.shared_gpu for row in rows for folds in row.runs for _, o in folds):
        notes.append("Runs that shared a GPU are left out of the speeds.")
    if len(sources := {row.experiments[0].config.data.source for row in rows}) > 1:
        names = listing(sorted(Path(source or "").name for source in sources))
        notes.append(f"The models use different data ({names}), which may explain any difference.")
    if len({row.test_set for row in rows}) > 1:
        notes.append("The models differ in test rows or labels, so not all are tested.")
    if groups < statistics.FEW_GROUPS:
        notes.append(f"The test rows form only {groups} group(s), which says little of new ones.")
    if any(len(row.runs) == 1 for row in rows):
        notes.append("One seed says nothing of the spread, so there are no intervals or tests.")
    return notes


def _pairs(
    rows: Sequence[Row],
    sums: Sequence[tuple[Array, Array] | None],
    best: int,
    sign: int,
    rivals: int,
) -> dict[int, dict[str, Any]]:
    """By row number, the test of the best row against each that can be paired with it."""
    if (own := sums[best]) is None:
        return {}
    others = {
        k: sign * other[0]
        for k, other in enumerate(sums)
        if other and k != best and rows[k].test_set == rows[best].test_set
    }
    found = statistics.contrasts(own[1], sign * own[0], list(others.values()), rivals)
    return {
        k: {
            "better": rows[best if contrast.lead.value >= 0 else k].name,
            "worse": rows[k if contrast.lead.value >= 0 else best].name,
            "difference": abs(contrast.lead.value),
            "error": contrast.lead.error,
            "p": contrast.p,
            "p_holm": contrast.p_holm,
            "significant": contrast.significant,
            "too_few": contrast.too_few,
        }
        for k, contrast in zip(others, found, strict=True)
    }


def _finding(row: Row, best: Row, pair: dict[str, Any] | None) -> Finding:
    if row is best:
        return "best on valid"
    if row.role != "constant" and not row.complete:
        return "failed"
    return finding_of(row.name, pair) if row.test_set == best.test_set else "not tested"


def _verdict(rows: Sequence[dict[str, Any]], metric: str) -> tuple[str | None, str]:
    """Rows for which the score is undefined, as a constant's correlation is, stand aside."""
    aside = [r for r in rows if r["test"] and not r["test"].get(metric, {}).get("seeds")]
    finished = any(row["test"] and row["runs"] for row in rows)
    for row in aside:
        row["finding"] = None
    findings = {row["name"]: row["finding"] for row in rows if row not in aside}
    if finished and "best on valid" not in findings.values():
        return None, f"Nothing is ranked, since {metric} is undefined on validation or on test."
    winner, sentence = verdict(findings)
    names = listing(row["name"] for row in aside)
    return winner, sentence + f" {metric} is undefined for {names}." * bool(aside and finished)


def _simple_verdict(
    rows: Sequence[Row], described: Sequence[dict[str, Any]], scoring: Scoring
) -> str | None:
    scores = {
        shown["name"]: scoring.sign(scoring.metric) * mean
        for shown in described
        if (mean := shown["test"].get(scoring.metric, {}).get("mean")) is not None
    }
    simple = [row.name for row in rows if row.is_simple_beside(rows[0])]
    models = [row.name for row in rows if row.role == "model" and row.name not in simple]
    findings = {shown["name"]: shown["finding"] for shown in described}
    return simple_verdict(findings, scores, simple, models)


def summarise(rows: Sequence[Row], folder: Path, scoring: Scoring | None = None) -> dict[str, Any]:
    first = rows[0].experiments[0]
    scoring = scoring or Scoring.of(first)
    metric, sums = scoring.metric, [_group_sums(row, scoring) for row in rows]
    sign = scoring.sign(metric)
    described = [
        _describe(row, folder, _interval(own, scoring)) for row, own in zip(rows, sums, strict=True)
    ]
    validation = {
        k: sign * np.array(seeds * (len(rows[k].complete) if rows[k].deterministic else 1))
        for k, row in enumerate(described)
        if row["role"] != "constant" and (seeds := row["valid"].get(metric, {}).get("seeds"))
    }
    best = max(validation, key=lambda k: validation[k].mean(), default=None)
    pairs = {}
    if best is not None:
        pairs = _pairs(rows, sums, best, sign, statistics.rivals(list(validation.values())))
    for k, row in enumerate(described):
        row["finding"] = None if best is None else _finding(rows[k], rows[best], pairs.get(k))
    winner, sentence = _verdict(described, metric)
    monitors = {row["selected_by"] for row in described} - {None}
    groups = _test_groups(rows[0].experiments)
    return {
        "data": Path(first.config.data.source or "arrays in memory").name,
        "layout": first.dataset.layout,
        "metric": metric,
        "tested": scoring.described(metric),
        "columns": [scoring.described(column) for column in scoring.columns],
        "beside": list(first.target.convention.headline) if first.target.convention else [],
        "definitions": first.target.definitions,
        "targets": list(first.target.names),
        "selection": {"split": "valid", "metric": monitors.pop() if len(monitors) == 1 else None},
        "test_samples": len(groups),
        "test_groups": int(groups.max()) + 1,
        "seeds": len(rows[0].runs),
        "folds": first.config.data.cv_folds,
        "best_on_validation": None if best is None else rows[best].name,
        "winner": winner,
        "verdict": " ".join(filter(None, [sentence, _simple_verdict(rows, described, scoring)])),
        "rows": described,
        "pairs": list(pairs.values()),
        "notes": _notes(rows, int(groups.max()) + 1),
    }
