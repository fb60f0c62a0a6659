import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, messages, plain
from zoo.errors import ZooError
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
    embeddings: Annotated[
        Path | None,
        typer.Option(metavar="F.npz", help="Also write the fused vectors, and each modality's."),
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="F.pdf", help="Draw those in two dimensions: .pdf, .svg or .png."),
    ] = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> Report:
    """Predict with a saved model. The data needs no labels."""
    from zoo.model.embeddings import check_name
    from zoo.training.folder import files_read

    overrides = flags.assignments("--set", settings)
    named = {"output": output, "embeddings": embeddings, "plot": plot}
    paths = {
        key: claim(path, force, files_read(saved, data, overrides))
        for key, path in named.items()
        if path
    }
    for key in paths.keys() - {"output"}:
        check_name(paths[key], figure=key == "plot")
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise ZooError("-o, --embeddings and --plot each need a file of their own.")
    options: dict[str, Any] = {"split": split, "batch_size": batch_size, "device": device}
    if embeddings or plot:
        found = zoo.embed(saved, data, overrides=overrides, **options)
        predictions = found.predictions
        for path, write in ((embeddings, found.save), (plot, found.plot)):
            if path:
                write(path, force=force)
                messages.print(plain(f"Wrote {path}"))
    else:
        predictions = zoo.predict(saved, data, overrides=overrides, **options)
    if output:
        predictions.save(output, force=force)
        facts = {key: str(path) for key, path in paths.items()} | {"rows": len(predictions)}
        return Report(
            facts, [plain(f"Wrote {len(predictions):,} predictions to {paths['output']}")]
        )
    if as_json:
        return Report(predictions.records(), [])
    on_terminal = sys.__stdout__ and sys.__stdout__.isatty()
    return Report(None, [plain(predictions.csv().rstrip()) if on_terminal else predictions.csv()])
