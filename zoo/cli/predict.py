import sys
from pathlib import Path
from typing import Annotated

import typer

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain
from zoo.io.files import claim


@command
def predict(
    saved: flags.Saved,
    data: flags.Data,
    split: Annotated[str, typer.Option(help="train, valid, test or all.")] = "all",
    settings: flags.DataSettings = None,
    batch_size: flags.BatchSize = 128,
    device: flags.Device = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="A CSV file; by default standard output.")
    ] = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> Report:
    """Predict with a saved model. The data needs no labels."""
    from zoo.training.folder import files_read

    overrides = flags.assignments("--set", settings)
    output = output and claim(output, force, files_read(saved, data, overrides))
    predictions = zoo.predict(
        saved, data, split=split, batch_size=batch_size, device=device, overrides=overrides
    )
    if output:
        predictions.save(output, force=force)
        facts = {"output": str(output), "rows": len(predictions)}
        return Report(facts, [plain(f"Wrote {len(predictions):,} predictions to {output}")])
    if as_json:
        return Report(predictions.records(), [])
    on_terminal = sys.__stdout__ and sys.__stdout__.isatty()
    return Report(None, [plain(predictions.csv().rstrip()) if on_terminal else predictions.csv()])
