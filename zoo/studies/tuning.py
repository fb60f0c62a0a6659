"""`zoo.tune`: search one model's settings, and write the best as a config."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import inf, isfinite
from pathlib import Path
from typing import Any

from zoo.config import Given
from zoo.config.layering import ModelSource
from zoo.data.sources import DataSource
from zoo.errors import ZooError
from zoo.io.files import PathLike
from zoo.io.yamlio import read_yaml
from zoo.model.checkpoint import config_text
from zoo.model.composition import as_overrides
from zoo.plugins.catalog import Catalog
from zoo.reports import plots
from zoo.reports.page import Section, render
from zoo.reports.tables import Table
from zoo.studies.search import Search, run_searches
from zoo.studies.study import Progress, Study

_FILES = ("best.yaml", "trials.json", "report.html")


@dataclass(frozen=True)
class Tuning:
    """`results` is what `trials.json` holds. `best.yaml` is in `folder`."""

    folder: Path
    results: dict[str, Any]

    def table(self) -> Table:
        """The trials, best first."""
        results, keys = self.results, self.results["space"]
        rows = [
            [
                t["number"],
                t["valid"],
                t["status"],
                t["epochs"],
                *(t["values"].get(k, "default") for k in keys),
            ]
            for t in results["trials"]
        ]
        return Table(["trial", f"valid {results['metric']}", "status", "epochs", *keys], rows)


def model_name(model: ModelSource, number: int = 0) -> str:
    if isinstance(model, type):
        return model.__name__
    if not isinstance(model, str | Path):
        return f"model {number + 1}"
    path = Path(model)
    if path.stem in ("config", "best"):
        return f"{path.absolute().parent.name}/{path.stem}"
    return path.stem if path.suffix in (".yaml", ".yml") else str(model)


def _results(search: Search, folder: Path) -> dict[str, Any]:
    merits = {
        trial.number: search.merit(trial.outcome) if trial.outcome.history else -inf
        for trial in search.trials
    }
    ranked = sorted(search.trials, key=lambda t: (t.outcome.status != "done", -merits[t.number]))
    trials = [
        {
            "number": trial.number,
            "status": trial.outcome.status,
            "valid": merits[trial.number] * search.sign if isfinite(merits[trial.number]) else None,
            "epochs": len(trial.outcome.history),
            "values": trial.values,
            "run": trial.task and str(trial.task.folder.relative_to(folder.absolute())),
            "error": trial.outcome.error or None,
        }
        for trial in ranked
    ]
    return {
        "metric": search.monitor,
        "split": "valid",
        "space": list(search.space),
        "best": trials[0],
        "trials": trials,
    }


def _page(search: Search, tuning: Tuning) -> str:
    metric, best = search.monitor, tuning.results["best"]
    curves = {
        f"trial {trial['number']}": (
            [r["epoch"] for r in history],
            [r["valid"][metric] for r in history],
        )
        for trial in tuning.results["trials"][:8]
        if (history := search.trials[trial["number"]].outcome.history)
    }
    lead = (
        f"Trial {best['number']} is best, with validation {metric} {best['valid']:.4f}. No trial "
        "saw the test split. The best of many scores is optimistic, so train best.yaml to test it."
    )
    figure = {"The best trials on validation": plots.lines(curves, "epoch", metric)}
    return render(f"Tuning {search.name}", lead, [Section("Trials", (), [tuning.table()], figure)])


def tune(
    model: ModelSource,
    *,
    data: DataSource | None = None,
    trials: int = 20,
    sampler: str = "tpe",
    space: PathLike | Mapping[str, Any] | None = None,
    prune: bool = True,
    head: Given | None = None,
    epochs: int | None = None,
    methods: Sequence[Given] | None = None,
    log: Sequence[Given] | None = None,
    device: str | None = None,
    overrides: Mapping[str, Any] | None = None,
    output: PathLike | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: Progress | None = None,
    catalog: Catalog | None = None,
) -> Tuning:
    """Search a model's settings on the validation split, and write `best.yaml`.

    `space` maps dotted keys to lists or to `{low, high, log}`; by default it is the registry's.
    """
    overrides = as_overrides(
        overrides, head=head, epochs=epochs, methods=methods, log=log, device=device
    )
    with Study(data, workers, ray, catalog, progress).open() as study:
        if not (space is None or isinstance(space, Mapping)):
            study.inputs.add(Path(space))
            space = read_yaml(Path(space))
        search = Search(study, model_name(model), model, overrides, trials, sampler, space, prune)
        study.settle_in(output, f"tune-{search.name}", search.base, _FILES)
        run_searches(study, [search])
        best, tuning = search.best, Tuning(study.folder, _results(search, study.folder))
        if best is None or best.experiment is None or tuning.results["best"]["valid"] is None:
            raise ZooError(f"No trial gave a score. {search.trials[0].outcome.error}")
        config, trials_text = best.experiment.config, json.dumps(tuning.results, indent=2)
        texts = (config_text(config), trials_text, _page(search, tuning))
        study.publish(dict(zip(_FILES, texts, strict=True)))
    return tuning
