"""The rows of a comparison on one data set: preparing them, and carrying out their runs."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

from zoo.config.layering import ModelSource, entry_name
from zoo.errors import ZooError, listing
from zoo.model.experiment import Experiment
from zoo.studies.baselines import alone, simple_rows
from zoo.studies.results import Row
from zoo.studies.scoring import Scoring
from zoo.studies.search import Search, default_space, run_searches
from zoo.studies.study import MAX_RUNS, Study
from zoo.studies.tuning import model_name
from zoo.training.fitting import fitted_fusion

Variant = tuple[str, str, ModelSource, dict[str, Any]]
"""A row's name and role, its model, and its overrides."""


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


@dataclass(frozen=True)
class Design:
    """What `zoo.compare` is asked to train and to score, whatever the data."""

    models: Sequence[ModelSource]
    seeds: int
    folds: int | None
    trials: int
    vary: Mapping[str, Sequence[Any]]
    baselines: bool
    overrides: Mapping[str, Any]
    metric: str | None
    columns: Sequence[str] | str

    def check_size(self, data_sets: int) -> None:
        few_folds = self.folds is not None and self.folds < 2
        if not self.models or self.seeds < 1 or self.trials < 0 or few_folds:
            raise ZooError(
                "A comparison needs a model, at least 1 seed and, if any, at least 2 folds."
            )
        if empty := [key for key, own in self.vary.items() if isinstance(own, str) or not own]:
            raise ZooError(
                f"Give a list of values for {listing(empty)}, as in --vary train.lr=1e-3,3e-3."
            )
        rows = data_sets * len(self.models) * prod(map(len, self.vary.values()))
        if (runs := rows * (self.folds or 1) * (self.seeds + self.trials)) > MAX_RUNS:
            raise ZooError(
                f"That would be {runs:,} runs, and the limit for one study is {MAX_RUNS:,}."
            )

    @property
    def splits(self) -> list[dict[str, Any]]:
        folds = range(self.folds or 0)
        return [{"data.cv_folds": self.folds, "data.cv_fold": k} for k in folds] or [{}]


class Prepared:
    """A design on a study's data. Every mistake is reported here, before anything is trained."""

    def __init__(self, study: Study, design: Design) -> None:
        self.study, self.design, splits = study, design, design.splits
        variants = list(_variants(design.models, design.vary, design.overrides))
        self.first = first = study.prepare(variants[0][2], variants[0][3] | splits[0])
        self.scoring = Scoring.of(first, design.metric, design.columns)
        variants += _single_modalities(first, variants[0]) if design.baselines else []
        self.rows: list[Row] = []
        for name, role, model, own in variants:
            repeats = sum(earlier[0] == name for earlier in variants[: len(self.rows)])
            row = Row(
                f"{name} ({repeats + 1})" if repeats else name,
                role,
                [study.prepare(model, own | split) for split in splits],
            )
            if not all(len(experiment.rows["test"]) for experiment in row.experiments):
                raise ZooError("The data has no labelled test rows. Cross-validate with --folds K.")
            if row.experiments[0].target.task != first.target.task:
                raise ZooError(
                    f"{name} and {self.rows[0].name} have different tasks. Compare them apart."
                )
            fusion = row.experiments[0].config.model.fusion["name"]
            row.entry = entry_name(model, fusion, study.catalog)
            self.rows.append(row)
        self.searches = [
            _searches(study, row, variant, splits, design.trials)
            for row, variant in zip(self.rows, variants, strict=True)
        ]
        self.simple = simple_rows(study, self.rows[0], design.models) if design.baselines else []

    def _tune(self) -> None:
        run_searches(self.study, [search for of_row in self.searches for search in of_row])
        for row, of_row in zip(self.rows, self.searches, strict=True):
            for fold, best in enumerate(search.best for search in of_row):
                row.experiments[fold] = (best and best.experiment) or row.experiments[fold]
                row.tuned.append(best.values if best else {})

    def carry_out(self) -> list[Row]:
        """All rows with their outcomes, once the study has its folder."""
        self._tune()
        rows, seeds = self.rows + self.simple, self.design.seeds
        # Equal tasks share one folder, and so are carried out once.
        offsets = [[0] * seeds if row.deterministic else range(seeds) for row in rows]
        plan = [
            [[self.study.task(e, seed) for e in row.experiments] for seed in own]
            for row, own in zip(rows, offsets, strict=True)
        ]
        tasks = [
            (row.name, task)
            for row, by_seed in zip(rows, plan, strict=True)
            for of_seed in by_seed
            for task in of_seed
        ]
        outcomes = iter(self.study.run("Runs", tasks))
        for row, by_seed in zip(rows, plan, strict=True):
            row.runs = [[(task, next(outcomes)) for task in of_seed] for of_seed in by_seed]
        return rows + [Row("constant", "constant", rows[0].experiments)] * self.design.baselines
