"""`zoo.auto`: from data and a time to a folder with the best model."""

import json
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from zoo.config import Given
from zoo.data.sources import DataSource
from zoo.errors import ZooError, warn
from zoo.io.arrays import Array, to_csv
from zoo.io.files import PathLike, data_paths
from zoo.metrics import Scores
from zoo.model.composed import Model
from zoo.model.composition import as_overrides
from zoo.model.devices import choose_device
from zoo.model.ensemble import Ensemble
from zoo.model.inference import INFERENCE_BATCH
from zoo.plugins.catalog import Catalog
from zoo.studies import deadline
from zoo.studies.auto import report
from zoo.studies.auto.campaign import Campaign
from zoo.studies.auto.features import Features
from zoo.studies.auto.keeper import KEPT, Keeper
from zoo.studies.auto.lanes import Lanes
from zoo.studies.auto.mixture import Mixture
from zoo.studies.auto.portfolio import candidates_of, policy_of
from zoo.studies.auto.problem import Problem, survey
from zoo.studies.auto.strategy import Strategy
from zoo.studies.auto.trials import Trial
from zoo.studies.folder import StudyFolder
from zoo.studies.study import Study
from zoo.tasks import Target
from zoo.tasks.predictions import Predictions
from zoo.training.folder import METRICS, PREDICTIONS
from zoo.training.results import NO_TEST_SCORE

RESULTS, REPORT = "auto.json", "report.html"
_OVERRUN = 1.1


@dataclass(frozen=True, eq=False)
class Auto:
    """`metrics` holds the `valid` and `test` scores of `model`, and `results` is what `auto.json`
    holds. `executed` counts the runs that the folder lacked."""

    folder: Path
    model: Model | Ensemble
    metrics: dict[str, Scores]
    results: dict[str, Any]
    executed: int


def _predictions_csv(
    problem: Problem, target: Target, rows: Array, predictions: Array, split: str
) -> str:
    columns = Predictions(problem.dataset.ids[rows], target.decode(predictions), target).columns()
    columns |= target.label_columns(problem.dataset.labels_for(target, rows))
    return to_csv(columns | {"split": np.full(len(rows), split, dtype=object)})


def _score(
    problem: Problem, keeper: Keeper, mixture: Mixture, model: Model | Ensemble
) -> tuple[dict[str, Scores], str, int]:
    """The one use of the test rows: the scores, the predictions, and how many came before."""
    metrics = {"valid": problem.scores(mixture.predictions, mixture.known), "test": {}}
    if not len(rows := problem.test_rows):
        warn(NO_TEST_SCORE)
        rows, predictions = problem.rows[mixture.known], mixture.predictions[mixture.known]
        return metrics, _predictions_csv(problem, model.target, rows, predictions, "valid"), 0
    earlier, excerpt = keeper.note_test(), model.excerpt(keeper.inputs(model), rows)
    # A cluster's GPUs are not this machine's.
    model.to(choose_device("auto" if keeper.study.ray else problem.config.train.device))
    predictions = model.predict_rows(*excerpt, INFERENCE_BATCH)
    scores = model.target.score(problem.encoded(rows), predictions)
    metrics["test"] = scores | {"samples": len(rows)}
    return metrics, _predictions_csv(problem, model.target, rows, predictions, "test"), earlier


def auto(
    data: DataSource,
    *,
    time: float = 300,
    metric: str | None = None,
    seed: int | None = None,
    head: Given | None = None,
    device: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    started: float | None = None,
    catalog: Catalog | None = None,
) -> Auto:
    """Find the best model for `data` in `time` seconds, and write it to a study folder.

    `metric` is the validation score to go by. `overrides` apply to every candidate. The time counts
    from this call, or from `started`, an earlier `time.time()`.
    """
    started = deadline.now() if started is None else started
    if not (isinstance(time, int | float) and isfinite(time) and time > 0):
        raise ZooError(f"--time must be a number of seconds above 0, not {time!r}.")
    overrides = as_overrides(overrides, head=head, seed=seed, monitor=metric, device=device)
    with Study(data, workers, ray, catalog, None).open() as study:
        policy, candidates = policy_of(study.catalog), candidates_of(study.catalog)
        problem = survey(study, overrides, policy)
        source = problem.config.data.source
        study.inputs.update(data_paths(problem.config.data.model_dump()))
        study.settle_for(output, "auto", source, [*KEPT, METRICS, PREDICTIONS, RESULTS, REPORT])
        features = Features(problem, policy, study.catalog)
        executors = study.lanes(problem.config.train.device)
        lanes = Lanes[tuple[Trial, int]](executors, study.sources.datasets)
        with StudyFolder(study.folder, study.inputs).held(), closing(lanes):
            keeper = Keeper(study, problem, features.extractors)
            campaign = Campaign(study, problem, keeper, lanes, started, time)
            strategy = Strategy(campaign, features, candidates, policy)
            strategy.run()
            mixture = campaign.conclude()
            model, found = keeper.save(mixture), report.findings(campaign, mixture)
            metrics, predictions, earlier = _score(problem, keeper, mixture, model)
            results = (
                metrics
                | found
                | {
                    "skipped": strategy.skipped,
                    "extraction": features.record,
                    "earlier_test_scores": earlier,
                    "time": time,
                    "seconds": deadline.now() - started,
                }
            )
            selection = {
                "metric": problem.metric,
                "folds": problem.fold_count,
                "valid_is_optimistic": True,
                "earlier_test_scores": earlier,
            }
            study.publish(
                {
                    METRICS: json.dumps(metrics | {"selection": selection}, indent=2),
                    PREDICTIONS: predictions,
                    RESULTS: json.dumps(results, indent=2),
                    REPORT: report.page_of(results, Path(source or "data in memory").name),
                }
            )
        for trial in campaign.trials:
            if trial.failed:
                warn(f"The candidate {trial.recipe.name} failed. {trial.note}")
        if earlier:
            warn(report.summary(results)[-1])
        if (taken := deadline.now() - started) > _OVERRUN * time:
            warn(f"This took {taken:,.0f} s, which is over the {time:g} s allowed.")
    return Auto(study.folder, model, metrics, results, study.executed)
