"""`zoo.compare`: several models over seeds and folds, with baselines and honest statistics."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from zoo.config import Given
from zoo.config.layering import ModelSource, entry_name
from zoo.data.sources import DataSource
from zoo.errors import ZooError, listing
from zoo.io.files import PathLike
from zoo.model.composition import as_overrides
from zoo.model.experiment import Experiment
from zoo.plugins.catalog import Catalog
from zoo.studies.baselines import account_for_simple, alone, is_deterministic, simple_rows
from zoo.studies.report import FILES, files_of
from zoo.studies.results import Row, summarise
from zoo.studies.search import Search, default_space, run_searches
from zoo.studies.study import MAX_RUNS, Progress, Study
from zoo.studies.tuning import model_name
from zoo.training.fitting import fitted_fusion

Variant = tuple[str, str, ModelSource, dict[str, Any]]
"""A row's name and role, its model, and its overrides."""


@dataclass(frozen=True)
class Comparison:
    """`results` is what `results.json` holds. `executed` counts the runs that were missing."""

    folder: Path
    results: dict[str, Any]
    executed: int


def _shown(value: Any) -> str:
    value = getattr(value, "__name__", value)
    return value if isinstance(value, str) else json.dumps(value, default=_shown)


def _variants(
    models: Sequence[ModelSource], vary: Mapping[str, Sequence[Any]], overrides: Mapping[str, Any]
) -> Iterator[Variant]:
    for (number, model), values in product(enumerate(models), product(*vary.values())):
        chosen = dict(zip(vary, values, strict=True))
        shown = (f"{k.rpartition('.')[2]}={_shown(v)}" for k, v in chosen.items())
        yield " ".join([model_name(model, number), *shown]), "model", model, {**overrides, **chosen}


def _single_modalities(first: Experiment, variant: Variant) -> Iterator[Variant]:
    baseline, (_, _, model, overrides) = first.catalog.default("baseline"), variant
    for name in first.inputs if len(first.inputs) > 1 else ():
        if fitted_fusion(first.config, first.catalog):  # its encoders suit no other fusion
            yield f"{name} alone", "baseline", model, overrides | {"data.modalities": [name]}
        else:
            yield f"{name} alone", "baseline", baseline, alone(first, model, overrides, name)


def _searches(
    study: Study, row: Row, variant: Variant, splits: Sequence[dict[str, Any]], trials: int
) -> list[Search]:
    """One for each fold, unless the model chooses its own settings."""
    (_, _, model, own), first = variant, row.experiments[0]
    if fitted_fusion(first.config, study.catalog) and not default_space(first, model, own):
        return []
    return [Search(study, row.name, model, own | split, trials) for split in splits if trials]


def _check_sizes(
    models: Sequence[ModelSource],
    seeds: int,
    folds: int | None,
    vary: Mapping[str, Sequence[Any]],
    trials: int,
) -> None:
    if not models or seeds < 1 or trials < 0 or (folds is not None and folds < 2):
        raise ZooError("A comparison needs a model, at least 1 seed and, if any, at least 2 folds.")
    if empty := [key for key, values in vary.items() if isinstance(values, str) or not values]:
        raise ZooError(
            f"Give a list of values for {listing(empty)}, as in --vary train.lr=1e-3,3e-3."
        )
    runs = len(models) * prod(map(len, vary.values())) * (folds or 1) * (seeds + trials)
    if runs > MAX_RUNS:
        raise ZooError(f"That would be {runs:,} runs, and the limit for one study is {MAX_RUNS:,}.")


def compare(
    models: Sequence[ModelSource],
    *,
    data: DataSource | None = None,
    seeds: int = 5,
    folds: int | None = None,
    trials: int = 0,
    vary: Mapping[str, Sequence[Any]] | None = None,
    baselines: bool = True,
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
) -> Comparison:
    """Train each model with `seeds` seeds, and write the table and the report to a study folder.

    `folds` cross-validates by group. `trials` first tunes every row, within each fold. `vary`
    makes a row of each combination of values for some dotted keys.
    """
    models, vary = [models] if isinstance(models, str | type) else list(models), vary or {}
    _check_sizes(models, seeds, folds, vary, trials)
    overrides = as_overrides(
        overrides, head=head, epochs=epochs, methods=methods, log=log, device=device
    )
    splits = [{"data.cv_folds": folds, "data.cv_fold": k} for k in range(folds)] if folds else [{}]
    with Study(data, workers, ray, catalog, progress).open() as study:
        variants = list(_variants(models, vary, overrides))
        first = study.prepare(variants[0][2], variants[0][3] | splits[0])
        variants += _single_modalities(first, variants[0]) if baselines else []
        rows: list[Row] = []
        for name, role, model, own in variants:
            repeats = sum(earlier[0] == name for earlier in variants[: len(rows)])
            row = Row(
                f"{name} ({repeats + 1})" if repeats else name,
                role,
                [study.prepare(model, own | s) for s in splits],
            )
            if not all(len(experiment.rows["test"]) for experiment in row.experiments):
                raise ZooError("The data has no labelled test rows. Cross-validate with --folds K.")
            if row.experiments[0].target.task != first.target.task:
                raise ZooError(
                    f"{name} and {rows[0].name} have different tasks. Compare them apart."
                )
            fusion = row.experiments[0].config.model.fusion["name"]
            row.entry = entry_name(model, fusion, study.catalog)
            rows.append(row)
        searches = [
            _searches(study, row, variant, splits, trials)
            for row, variant in zip(rows, variants, strict=True)
        ]
        simple = simple_rows(study, rows[0], models) if baselines else []
        study.settle_in(output, "compare", first, FILES)
        run_searches(study, [search for of_row in searches for search in of_row])
        for row, of_row in zip(rows, searches, strict=True):
            for fold, best in enumerate(search.best for search in of_row):
                row.experiments[fold] = (best and best.experiment) or row.experiments[fold]
                row.tuned.append(best.values if best else {})

        rows += simple
        # Equal tasks share one folder, and so are carried out once.
        offsets = [[0] * seeds if is_deterministic(row) else range(seeds) for row in rows]
        plan = [
            [[study.task(e, seed) for e in row.experiments] for seed in own]
            for row, own in zip(rows, offsets, strict=True)
        ]
        tasks = [
            (row.name, task)
            for row, by_seed in zip(rows, plan, strict=True)
            for of_seed in by_seed
            for task in of_seed
        ]
        outcomes = iter(study.run("Runs", tasks))
        for row, by_seed in zip(rows, plan, strict=True):
            row.runs = [[(task, next(outcomes)) for task in of_seed] for of_seed in by_seed]
        rows += [Row("constant", "constant", rows[0].experiments)] if baselines else []
        results = summarise(rows, study.folder)
        account_for_simple(results, rows)
        study.publish(files_of(results, rows, study.catalog))
    return Comparison(study.folder, results, study.executed)
