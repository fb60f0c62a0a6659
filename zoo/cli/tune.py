from pathlib import Path
from typing import Annotated

import typer

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain, table
from zoo.cli.progress import study_progress
from zoo.studies.processes import starting_early


@command
def tune(
    model: Annotated[
        str,
        typer.Argument(
            metavar="MODEL",
            help="A registry name or a YAML file.",
            autocompletion=flags.names("model"),
        ),
    ],
    data: flags.OptionalData = None,
    trials: Annotated[int, typer.Option(help="Settings to try.")] = 20,
    sampler: Annotated[str, typer.Option(help="tpe, random or grid.")] = "tpe",
    space: Annotated[
        Path | None, typer.Option(help="A YAML search space; by default the registry's.")
    ] = None,
    prune: Annotated[bool, typer.Option(help="Stop trials that fall below the median.")] = True,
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
    """Search a model's settings on the validation split, and write best.yaml."""
    with starting_early(workers, device, ray), study_progress() as progress:
        tuning = zoo.tune(
            model,
            data=data,
            trials=trials,
            sampler=sampler,
            space=space,
            prune=prune,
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
    trial_table = tuning.table()
    headers = [header.rpartition(".")[2] for header in trial_table.headers]
    closing = plain(f"Test the best with: zoo train {tuning.folder / 'best.yaml'}")
    facts = {"folder": str(tuning.folder), **tuning.results}
    return Report(facts, [table("The best trials", headers, trial_table.rows[:10]), closing])
