"""The `zoo` command. A command imports the library only when it runs, to keep start-up quick."""

import atexit
import gc
import sys
from collections.abc import Sequence
from importlib.metadata import version as package_version
from typing import Annotated

import typer

from zoo.cli import (
    auto,
    check_device,
    compare,
    compose,
    compress,
    data,
    evaluate,
    explain,
    export,
    listing,
    plugin,
    predict,
    show,
    train,
    tune,
)
from zoo.cli.flags import Command
from zoo.memory import reuse_freed_memory

app = typer.Typer(
    help="Compose, train and compare multimodal fusion models.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("list", cls=Command)(listing.list_installed)
app.command("show", cls=Command)(show.show)
app.command("compose", cls=Command)(compose.compose)
app.command("auto", cls=Command)(auto.auto)
app.command("train", cls=Command)(train.train)
app.command("evaluate", cls=Command)(evaluate.evaluate)
app.command("predict", cls=Command)(predict.predict)
app.command("compare", cls=Command)(compare.compare)
app.command("tune", cls=Command)(tune.tune)
app.command("explain", cls=Command)(explain.explain)
app.command("compress", cls=Command)(compress.compress)
app.command("export", cls=Command)(export.export)
app.command("check-device", cls=Command)(check_device.check_device)
app.add_typer(data.app, name="data")
app.add_typer(plugin.app, name="plugin")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fusion-zoo {package_version('fusion-zoo')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:
        # Collecting garbage while torch is imported, and again at exit, costs half a second.
        gc.set_threshold(200_000, 10, 10)
        atexit.register(gc.freeze)
        reuse_freed_memory()
        # What is redirected is a file like any other that zoo writes, whatever the console.
        form = {} if sys.stdout.isatty() else {"encoding": "utf-8", "newline": ""}
        sys.stdout.reconfigure(errors="backslashreplace", **form)  # type: ignore[union-attr]
    app(arguments, prog_name="zoo")
