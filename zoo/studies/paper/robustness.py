"""How the scores of several models fall as their inputs get worse, over their seeds."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from hashlib import sha256
from typing import Any

import numpy as np

from zoo.analysis.probe import Probe
from zoo.analysis.robustness import LEVELS, UNITS, robustness
from zoo.io.arrays import Array
from zoo.io.files import write_text
from zoo.metrics import Column
from zoo.model.experiment import Experiment
from zoo.reports import plots
from zoo.reports.exhibits import Exhibit, stems
from zoo.reports.scores import ScoreColumn, score_table
from zoo.reports.tables import Table
from zoo.studies.paper.saved import model_of, or_left_out
from zoo.studies.paper.table import heading_of, look_of
from zoo.studies.plans import PlannedRun
from zoo.studies.results import Row
from zoo.studies.scoring import Scoring

Curves = dict[str, dict[str, dict[str, Array]]]
"""By harm, modality and model: scores [seeds, levels]."""

_MOST_PANELS, _MOST_COLUMNS = 12, 7

log = logging.getLogger("zoo")


class _Scored(Probe):
    """By the study's own metric, which need not be a mean over samples."""

    scorer: Callable[[Array], Callable[[Array], float | None]]

    def scores(self, predictions: Array) -> Array:
        value = self.scorer(predictions)(self.rows >= 0)
        return np.array([np.nan if value is None else value])


def _of_run(run: PlannedRun, experiment: Experiment, scoring: Scoring) -> dict[str, Any]:
    """Kept beside the runs, since it takes dozens of passes over the test rows. Runs with the
    same seed meet the same noise."""
    key = sha256(json.dumps([run.folder.name, scoring.metric, LEVELS]).encode()).hexdigest()
    kept = run.folder.parent.parent / ".robustness" / f"{key[:32]}.json"
    with suppress(OSError, ValueError):
        return dict(json.loads(kept.read_bytes()))
    model, labels, seed = (
        model_of(run, experiment),
        experiment.labels("test"),
        run.config.train.seed,
    )
    probe = _Scored(model, experiment.dataset, labels, seed, experiment.rows["test"])
    probe.scorer = partial(scoring.scorer, model.target, labels)
    found = {harm: own["scores"] for harm, own in robustness(probe, seed).items()}
    write_text(kept, json.dumps(found))
    return found


def _of_row(row: Row, scoring: Scoring) -> Iterator[tuple[str, str, Array]]:
    """Each harm and modality that all folds have, with the scores [seeds, levels]."""
    sizes = [len(experiment.rows["test"]) for experiment in row.experiments]
    seeds = [
        [_of_run(run, e, scoring) for (run, _), e in zip(folds, row.experiments, strict=True)]
        for folds in row.distinct
    ]
    for harm, victims in seeds[0][0].items():
        for victim in victims:
            if all(victim in fold.get(harm, ()) for fold in seeds[0]):
                scores = [[fold[harm][victim] for fold in folds] for folds in seeds]
                yield harm, victim, np.average(scores, axis=1, weights=sizes)


def curves_of(rows: Sequence[Row], scoring: Scoring) -> Curves:
    curves: Curves = {}
    for row in rows:
        log.info("Measuring the robustness of %s.", row.name)
        with or_left_out(f"the robustness of {row.name}"):
            for harm, victim, scores in _of_row(row, scoring):
                curves.setdefault(harm, {}).setdefault(victim, {})[row.name] = scores
    return curves


def _tables(harm: str, victims: dict[str, dict[str, Array]], tested: dict[str, Any]) -> list[Table]:
    """The scores without the harm and at its worst; and all of them."""
    look, levels = look_of(tested), LEVELS[harm]
    first = {name: own for models in victims.values() for name, own in models.items()}

    def column(title: Column, models: dict[str, Array], level: int) -> ScoreColumn:
        values = (models[name][:, level] if name in models else np.empty(0) for name in first)
        return ScoreColumn(title, tested["sign"], [list(own[np.isfinite(own)]) for own in values])

    columns = [column(Column("clean", look.share), first, 0)] + [
        column(Column(f"{harm} at {levels[-1]:g}", look.share, victim), models, -1)
        for victim, models in list(victims.items())[-_MOST_COLUMNS:]
    ]
    rows = [
        [name, victim, level, *_mean_and_sd(scores), len(scores)]
        for victim, models in victims.items()
        for name, own in models.items()
        for level, scores in zip(levels, own.T, strict=True)
    ]
    headers = ["model", "modality", "level", tested["score"], f"{tested['score']}_sd", "seeds"]
    return [score_table("Model", list(first), columns), Table(headers, rows)]


def _mean_and_sd(scores: Array) -> tuple[float | None, float | None]:
    if not np.isfinite(scores).all():
        return None, None
    return float(scores.mean()), float(scores.std(ddof=1)) if len(scores) > 1 else None


def exhibits_of(curves: Curves, drawn: Sequence[str], tested: dict[str, Any]) -> list[Exhibit]:
    """A table and a figure for each harm. The figure has the models that are `drawn`."""
    exhibits, metric = [], heading_of(tested) + " (%)" * tested["share"]
    for harm, stem in stems(curves).items():
        name, unit = f"robustness-{stem}", UNITS[harm]
        panels = {
            victim: {n: models[n] * (100 if tested["share"] else 1) for n in drawn if n in models}
            for victim, models in list(curves[harm].items())[-_MOST_PANELS:]
        }
        caption = f"{metric} under {harm}, at its worst level. The CSV file has all levels."
        figure = plots.bands(panels, LEVELS[harm], unit, metric)
        exhibits += [
            Exhibit(name, caption, *_tables(harm, curves[harm], tested)),
            Exhibit(name, f"{harm.capitalize()}: mean ± standard deviation over seeds.", figure),
        ]
    return exhibits
