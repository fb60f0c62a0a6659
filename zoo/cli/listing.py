import logging
from typing import Annotated

import typer

from zoo.cli.flags import Json
from zoo.cli.output import Report, command, table
from zoo.plugins.catalog import SECTIONS, default_catalog, installed

_KINDS = [f"{section}s" for section in SECTIONS]


@command
def list_installed(
    kind: Annotated[
        str | None,
        typer.Argument(help=f"One of: {', '.join(_KINDS)}.", autocompletion=lambda: _KINDS),
    ] = None,
    as_json: Json = False,
) -> Report:
    """List the installed components, named models and plugins."""
    sections = installed(kind)
    for failure in default_catalog().failures():
        logging.getLogger("zoo").warning("%s", failure)
    views = [
        table(section.title(), list(rows[0]), (list(row.values()) for row in rows))
        for section, rows in sections.items()
        if rows
    ]
    return Report(sections, views)
