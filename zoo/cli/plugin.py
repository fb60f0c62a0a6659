import shlex
from typing import Annotated

import typer

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain, table, verdict
from zoo.plugins import KINDS

app = typer.Typer(help="Create or check a plugin.", no_args_is_help=True)


@app.command()
@command
def new(
    name: Annotated[str, typer.Argument(help="The name of the folder, package and component.")],
    kind: Annotated[
        str, typer.Option(help=f"One of: {', '.join(KINDS)}.", autocompletion=lambda: list(KINDS))
    ] = "fusion",
    as_json: flags.Json = False,
) -> Report:
    """Create a plugin package with a working component and its test."""
    folder = zoo.new_plugin(name, kind)
    location = shlex.quote(str(folder) if folder.is_absolute() else f"./{folder}")
    steps = (
        f"Created {folder}. Next:\n  pip install -e {location}\n  zoo plugin check {folder.name}"
    )
    return Report({"folder": str(folder), "name": folder.name, "kind": kind}, [plain(steps)])


@app.command()
@command
def check(
    name: Annotated[
        str,
        typer.Argument(
            help="A component, or a package of them.", autocompletion=flags.names(*KINDS)
        ),
    ],
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="OPTION=VALUE", help="A component option.")
    ] = None,
    as_json: flags.Json = False,
) -> Report:
    """Run the conformance kit on a component."""
    from zoo.testing import check_plugin

    results = check_plugin(name, flags.assignments("--set", settings))
    failures = sum(not result["passed"] for result in results)
    rows = [
        [
            result["component"],
            result["check"],
            verdict(result["passed"]),
            result["rule"] if result["passed"] else f"{result['rule']} But {result['problem']}.",
        ]
        for result in results
    ]
    total = plain(f"{len(results) - failures} of {len(results)} checks passed")
    view = table("", ["component", "check", "result", "rule"], rows)
    return Report({"passed": not failures, "checks": results}, [view, total], failed=bool(failures))
