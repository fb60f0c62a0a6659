from pathlib import Path
from typing import Annotated

import typer

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain, table


@command
def explain(
    saved: flags.Saved,
    data: flags.Data,
    split: flags.Split = None,
    seed: Annotated[int, typer.Option(min=0, help="Seed of the noise and the sampling.")] = 0,
    settings: flags.DataSettings = None,
    device: flags.Device = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A folder; by default under runs/.")
    ] = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> Report:
    """Show what each modality contributes, how robust a model is, and its fusion's diagnostics."""
    overrides = flags.assignments("--set", settings)
    found = zoo.explain(
        saved,
        data,
        split=split,
        seed=seed,
        output=output,
        force=force,
        device=device,
        overrides=overrides,
    )
    tables = [table("", own.headers, own.rows) for own in found.tables()]
    closing = plain(f"Plots and single samples: {found.folder / 'report.html'}")
    return Report({"folder": str(found.folder), **found.results}, [*tables, closing])
