"""`zoo.compare`: several models over seeds and folds, with baselines and honest statistics."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from zoo.config import Given
from zoo.config.layering import ModelSource
from zoo.data.sources import DataSource, keys_and_content
from zoo.errors import ZooError
from zoo.io.files import PathLike, require_writable
from zoo.model.composition import as_overrides
from zoo.plugins.catalog import Catalog
from zoo.reports.exhibits import Topic, files_of, stems
from zoo.studies import ranking
from zoo.studies.design import Design, Prepared
from zoo.studies.folder import StudyFolder
from zoo.studies.notices import each_warning_once
from zoo.studies.paper import folder as paper_folder
from zoo.studies.paper.topics import Extras, topics_of
from zoo.studies.report import FILES, report_of
from zoo.studies.results import summarise
from zoo.studies.study import Progress, Study
from zoo.training.folder import RUNS, safe_name

log = logging.getLogger("zoo")


@dataclass(frozen=True)
class Comparison:
    """`results` is what `results.json` holds. `executed` counts the runs that were missing."""

    folder: Path
    results: dict[str, Any]
    executed: int


def _publish(
    folder: Path, report: tuple[dict[str, str], list[Topic]], extras: Extras, inputs: Iterable[Path]
) -> None:
    texts, topics = report
    StudyFolder(folder, inputs).publish(texts)
    paper_folder.publish(folder, files_of(topics, pdf=extras.paper), inputs)


def _conclude(prepared: Prepared, extras: Extras, folder: Path, **facts: Any) -> dict[str, Any]:
    """Carry out the runs on one data set, and write its files to `folder`."""
    require_writable(folder / paper_folder.NAME)
    study, rows = prepared.study, prepared.carry_out()
    results = summarise(rows, study.folder, prepared.scoring) | facts
    topics = topics_of(results, rows, prepared.scoring, extras)
    _publish(folder, report_of(results, rows, study.catalog, topics), extras, study.inputs)
    return results


def _names(sources: Sequence[DataSource]) -> list[str]:
    """Each file's or folder's own name, or where that repeats, also its parent's."""
    given = [keys_and_content(source)[0] for source in sources]
    paths = [Path(keys["source"] or f"data {k}").absolute() for k, keys in enumerate(given, 1)]
    seen = [keys | {"source": os.path.realpath(p)} for keys, p in zip(given, paths, strict=True)]
    for number, keys in enumerate(seen):
        if keys in seen[:number]:
            raise ZooError(f"The data {paths[number].name} is given twice, and would count twice.")
    counts = Counter(path.stem for path in paths)
    names = [p.stem if counts[p.stem] == 1 else f"{p.parent.name}/{p.name}" for p in paths]
    return [f"{name} ({k})" if names.count(name) > 1 else name for k, name in enumerate(names, 1)]


def _on_several(
    sources: Sequence[DataSource],
    study_of: Callable[[DataSource], Study],
    design: Design,
    extras: Extras,
    output: PathLike | None,
) -> Comparison:
    """They share one folder of runs. Only one is in memory at a time, so each is read twice: first
    to report any mistake before the training begins."""
    named, inputs = dict(zip(_names(sources), sources, strict=True)), set[Path]()
    for name, source in named.items():
        with study_of(source).open() as study:
            try:
                Prepared(study, design)
            except ZooError as error:
                raise ZooError(f"On {name}: {error}") from error
            inputs |= study.inputs
    reports, studies, executed = {name: f"on-{stem}" for name, stem in stems(named).items()}, {}, 0
    folder = (
        Path(output).expanduser() if output else RUNS / safe_name("-".join(["compare", *named]))
    )
    for own in (folder, *(folder / report for report in reports.values())):
        StudyFolder(own, inputs).claim(FILES)
        require_writable(own / paper_folder.NAME)
    for number, (name, source) in enumerate(named.items(), 1):
        log.info("Data set %d of %d: %s", number, len(named), name)
        with study_of(source).open() as study:
            study.folder, study.inputs = folder, inputs
            studies[name] = _conclude(
                Prepared(study, design), extras, folder / reports[name], data=name
            )
        executed += study.executed
    results = ranking.ranked(studies, reports)
    _publish(folder, ranking.report_of(results, all_columns=bool(design.columns)), extras, inputs)
    return Comparison(folder, results, executed)


def compare(
    models: Sequence[ModelSource],
    *,
    data: DataSource | list[DataSource] | None = None,
    seeds: int = 5,
    folds: int | None = None,
    trials: int = 0,
    vary: Mapping[str, Sequence[Any]] | None = None,
    baselines: bool = True,
    metric: str | None = None,
    columns: Sequence[str] | str = (),
    paper: bool = False,
    robustness: bool = False,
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
    makes a row of each combination of values for some dotted keys. A list as `data` compares on
    each data set, and ranks the models over all.

    `metric` is tested and ranked by, and `columns` are those of the paper's table. `paper` adds
    PDF figures, every model's errors and the embeddings, and `robustness` the scores on spoilt
    inputs. None of these four changes a run.
    """
    overrides = as_overrides(
        overrides, head=head, epochs=epochs, methods=methods, log=log, device=device
    )
    models = [models] if isinstance(models, str | type) else list(models)
    design = Design(models, seeds, folds, trials, vary or {}, baselines, overrides, metric, columns)
    sources: Sequence[Any] = data if isinstance(data, list | tuple) else [data]
    if not sources:
        raise ZooError("The list of data is empty. Give at least one data set.")
    design.check_size(len(sources))
    study_of = partial(Study, workers=workers, ray=ray, catalog=catalog, progress=progress)
    extras = Extras(paper, robustness)
    if len(sources) > 1:
        with each_warning_once():
            return _on_several(sources, study_of, design, extras, output)
    with study_of(sources[0]).open() as study:
        prepared = Prepared(study, design)
        study.settle_in(output, "compare", prepared.first, FILES)
        results = _conclude(prepared, extras, study.folder)
    return Comparison(study.folder, results, study.executed)
