from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, messages, plain, score_tables

if TYPE_CHECKING:
    from zoo.training.loop import Trainer


@contextmanager
def _progress() -> Iterator[Callable[["Trainer"], None]]:
    """A bar on a terminal, and one line for each epoch in a log."""
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (BarColumn(20), TimeElapsedColumn(), TextColumn("{task.description}", markup=False))
    with Progress(
        *columns, console=messages, transient=True, disable=not messages.is_terminal
    ) as bar:
        task = bar.add_task("starting", total=None)

        def on_epoch(trainer: "Trainer") -> None:
            record, monitor, epochs = (
                trainer.history[-1],
                trainer.settings.monitor,
                trainer.settings.epochs,
            )
            now, best = (plain(r["valid"][monitor]) for r in (record, trainer.best))
            line = plain(
                f"epoch {record['epoch']}/{epochs}  loss {record['train_loss']:.4f}  "
                f"valid {monitor} {now}  best {best}"
            )
            bar.update(task, completed=record["epoch"], total=epochs, description=line.plain)
            if bar.disable:
                messages.print(line)

        yield on_epoch


@command
def train(
    model: flags.ModelName = None,
    fusion: flags.FusionName = None,
    head: flags.HeadName = None,
    encoder: flags.Encoders = None,
    data: flags.OptionalData = None,
    settings: flags.Settings = None,
    seed: Annotated[
        int | None, typer.Option(help="Seed of the weights and the batch order.")
    ] = None,
    epochs: flags.Epochs = None,
    init: Annotated[
        str | None, typer.Option(metavar="SAVED", help="Start from this model's weights.")
    ] = None,
    freeze: Annotated[
        list[str] | None,
        typer.Option(metavar="PART", help="encoders, a modality, fusion or head; repeatable."),
    ] = None,
    method: flags.Methods = None,
    log: flags.Loggers = None,
    device: flags.Device = None,
    resume: Annotated[bool, typer.Option("--resume", help="Continue an interrupted run.")] = False,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="The run folder; by default under runs/.")
    ] = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> Report:
    """Train a model, and write a run folder."""
    with _progress() as on_epoch:
        run = zoo.train(
            model,
            fusion=fusion,
            head=head,
            encoders=flags.assignments("--encoder", encoder),
            data=data,
            seed=seed,
            epochs=epochs,
            init=init,
            freeze=",".join(freeze) if freeze else None,
            methods=method or None,
            log=log or None,
            device=device,
            overrides=flags.assignments("--set", settings),
            output=output,
            resume=resume,
            force=force,
            on_epoch=on_epoch,
        )
    from zoo.training.card import selected

    selection = run.provenance["selection"]
    closing = plain(
        f"Selected {selected(selection, f' of {len(run.history)}')} by validation "
        f"{selection['metric']}. Saved in {run.folder}"
    )
    facts = {"folder": str(run.folder), **run.metrics, "selection": selection}
    return Report(facts, [*score_tables(run.metrics), closing])
