from typing import Annotated

import typer

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain, table
from zoo.cli.progress import study_progress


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
    data: flags.OptionalData = None,
    seeds: Annotated[int, typer.Option(help="Seeds for each model.")] = 5,
    folds: Annotated[int | None, typer.Option(help="Cross-validate, keeping groups apart.")] = None,
    trials: Annotated[int, typer.Option(help="First tune every model with this many trials.")] = 0,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=A,B", help="A row for each value of a key; repeatable."),
    ] = None,
    baselines: Annotated[bool, typer.Option(help="Add a constant and each modality alone.")] = True,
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
    with study_progress() as progress:
        comparison = zoo.compare(
            models,
            data=data,
            seeds=seeds,
            folds=folds,
            trials=trials,
            vary=flags.assignments(
                "--vary", [item.replace("=", "=[", 1) + "]" for item in vary or []]
            ),
            baselines=baselines,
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
    from zoo.studies.report import cost_table, score_table
    from zoo.studies.report import method as how_it_was_scored

    results = comparison.results
    tables = [
        table("", t.headers, t.rows)
        for t in (score_table(results, beside=0, costs=False), cost_table(results))
    ]
    lines = [plain(results["verdict"], "bold"), plain(how_it_was_scored(results))]
    lines += [plain(f"Note: {note}", "yellow") for note in results["notes"]]
    lines.append(plain(f"All metrics and plots: {comparison.folder / 'report.html'}"))
    facts = {"folder": str(comparison.folder), "executed": comparison.executed, **results}
    return Report(facts, [*tables, *lines], failed=results["best_on_validation"] is None)
