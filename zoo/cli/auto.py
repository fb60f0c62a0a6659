from time import time as clock
from typing import Annotated

import typer
from rich.console import RenderableType

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain, score_tables, table

_MOST_ROWS = 12


@command
def auto(
    data: flags.Data,
    time: Annotated[
        float, typer.Option(metavar="SECONDS", help="For everything, extraction included.")
    ] = 300,
    metric: Annotated[
        str | None, typer.Option(metavar="NAME", help="The validation score to go by.")
    ] = None,
    seed: Annotated[int | None, typer.Option(help="Seed of the models and the search.")] = None,
    head: flags.HeadName = None,
    settings: flags.Settings = None,
    device: flags.Device = None,
    workers: flags.Workers = None,
    ray: flags.Ray = None,
    output: flags.StudyFolder = None,
    as_json: flags.Json = False,
) -> Report:
    """Find the best model that fits in the time."""
    started = clock()  # before torch is imported
    from zoo.studies.auto.report import summary, trial_table

    found = zoo.auto(
        data,
        time=time,
        metric=metric,
        seed=seed,
        head=head,
        device=device,
        overrides=flags.assignments("--set", settings),
        output=output,
        workers=workers,
        ray=ray,
        started=started,
    )
    trials = trial_table(found.results)
    views: list[RenderableType] = [
        table("The best candidates", trials.headers[:5], [r[:5] for r in trials.rows[:_MOST_ROWS]]),
        *score_tables(found.metrics),
        *map(plain, summary(found.results)[:2]),
        plain(f"Saved {found.folder}. All that was tried: {found.folder / 'report.html'}"),
    ]
    return Report({"folder": str(found.folder), **found.results}, views)
