from typing import Annotated, Any

import typer
from rich.console import RenderableType

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain, table
from zoo.cli.progress import study_progress
from zoo.studies.processes import starting_early


def _shown(own: Any, title: str = "") -> RenderableType:
    return table(title, own.full_headers, own.rows)


def _views(title: str, results: dict[str, Any], with_table: bool) -> list[RenderableType]:
    """Of the comparison on one data set."""
    from zoo.studies.paper.table import main_table
    from zoo.studies.report import cost_table, method, score_table

    return [
        _shown(score_table(results, beside=0, costs=False), title),
        *([_shown(main_table(results).content)] if with_table else []),
        _shown(cost_table(results)),
        plain(results["verdict"], "bold"),
        plain(method(results)),
        *(plain(f"Note: {note}", "yellow") for note in results["notes"]),
    ]


@command
def compare(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="Registry names or YAML files.",
            autocompletion=flags.names("model"),
        ),
    ],
    data: Annotated[
        list[str] | None,
        typer.Option(help="A data file or folder, or demo; repeatable, to rank over several."),
    ] = None,
    seeds: Annotated[int, typer.Option(help="Seeds for each model.")] = 5,
    folds: Annotated[int | None, typer.Option(help="Cross-validate, keeping groups apart.")] = None,
    trials: Annotated[int, typer.Option(help="First tune every model with this many trials.")] = 0,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="A row for each value of a key; repeatable."),
    ] = None,
    baselines: Annotated[bool, typer.Option(help="Add the baselines' rows.")] = True,
    metric: Annotated[
        str | None, typer.Option(help="The score to test and rank by; by default the benchmark's.")
    ] = None,
    columns: Annotated[
        str, typer.Option(metavar="A,B", help="The scores of the paper's table, in order.")
    ] = "",
    paper: Annotated[
        bool, typer.Option("--paper", help="Add PDF figures, all models' errors, and embeddings.")
    ] = False,
    robustness: Annotated[
        bool, typer.Option("--robustness", help="Add the models' scores on spoilt inputs.")
    ] = False,
    head: flags.HeadName = None,
    epochs: flags.Epochs = None,
    settings: flags.Settings = None,
    method: flags.Methods = None,
    log: flags.Loggers = None,
    device: flags.Device = None,
    workers: flags.Workers = None,
    ray: flags.Ray = None,
    output: flags.StudyFolder = None,
    as_json: flags.Json = False,
) -> Report:
    """Compare models over seeds, with baselines, intervals and paired tests."""
    with starting_early(workers, device, ray), study_progress() as progress:
        comparison = zoo.compare(
            models,
            data=[*data] if data else None,
            seeds=seeds,
            folds=folds,
            trials=trials,
            vary=flags.assignments(
                "--vary", [item.replace("=", "=[", 1) + "]" for item in vary or []]
            ),
            baselines=baselines,
            metric=metric,
            columns=columns,
            paper=paper,
            robustness=robustness,
            head=head,
            epochs=epochs,
            methods=method or None,
            log=log or None,
            device=device,
            overrides=flags.assignments("--set", settings),
            output=output,
            workers=workers,
            ray=ray,
            progress=progress,
        )
    results, folder = comparison.results, comparison.folder
    studies = results.get("studies", {"": results})
    views = [view for name, own in studies.items() for view in _views(name, own, bool(columns))]
    if "studies" in results:
        from zoo.studies.ranking import main_table

        views += [_shown(main_table(results).content), plain(results["verdict"], "bold")]
    views.append(plain(f"All metrics and plots: {folder / 'report.html'}"))
    views.append(plain(f"As CSV, LaTeX and figure files: {folder / 'paper'}"))
    facts = {"folder": str(folder), "executed": comparison.executed, **results}
    return Report(
        facts, views, failed=not all(own["best_on_validation"] for own in studies.values())
    )
