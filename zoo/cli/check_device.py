from typing import Annotated

import typer

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain, table, verdict


@command
def check_device(
    models: Annotated[
        list[str] | None,
        typer.Argument(help="By default every fusion.", autocompletion=flags.names("model")),
    ] = None,
    device: flags.Device = None,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each model.")] = 3,
    pretrained: Annotated[
        bool, typer.Option("--pretrained", help="Also fine-tune and extract; downloads models.")
    ] = False,
    options: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME.OPTION=VALUE", help="For an encoder or extractor."),
    ] = None,
    as_json: flags.Json = False,
) -> Report:
    """Check that this machine's GPU trains and predicts correctly."""
    own = flags.assignments("--set", options)
    facts = zoo.check_device(
        models or (), device=device, seeds=seeds, pretrained=pretrained, options=own
    )
    rows = [[c["check"], verdict(c["passed"]), c["rule"], c["found"]] for c in facts["checks"]]
    where = plain(f"On {facts['device']}, with torch {facts['torch']}")
    view = table("", ["check", "result", "rule", "found"], rows)
    return Report(facts, [view, where], failed=not facts["passed"])
