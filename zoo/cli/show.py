import json
from typing import Annotated, Any

import typer
from rich.console import RenderableType

import zoo
from zoo.cli.flags import Json, names
from zoo.cli.output import Report, command, plain, table
from zoo.io.yamlio import dump_yaml
from zoo.plugins import KINDS


def _component(facts: dict[str, Any]) -> list[RenderableType]:
    views: list[RenderableType] = [plain(f"{facts['description'] or facts['summary']}\n")]
    if "takes" in facts:
        views.append(
            plain(f"Takes {facts['takes']}, from {facts['min_modalities']} or more modalities.")
        )
    rows = [
        [o["name"], json.dumps(o["default"]), o["type"], o["description"]] for o in facts["options"]
    ]
    return [
        *views,
        table("", ["option", "default", "type", "meaning"], rows) if rows else plain(""),
    ]


def _entry(facts: dict[str, Any]) -> list[RenderableType]:
    views: list[RenderableType] = [
        plain(f"{facts[k]}\n") for k in ("summary", "citation") if k in facts
    ]
    views += [plain(dump_yaml({k: facts[k]})) for k in ("config", "search") if facts.get(k)]
    rows = [
        [row["data"], ", ".join(f"{k} {v}" for k, v in row["scores"].items()), row["conditions"]]
        for row in facts.get("published", [])
    ]
    if rows:
        views.append(table("Published, not measured here", ["data", "scores", "conditions"], rows))
    return views


@command
def show(
    name: Annotated[
        str,
        typer.Argument(help="A component or a named model.", autocompletion=names(*KINDS, "model")),
    ],
    as_json: Json = False,
) -> Report:
    """Show one part's options, equation and citation."""
    found = zoo.show(name)
    views: list[RenderableType] = []
    for kind in (*KINDS, "model"):
        if facts := found.get(kind):
            views.append(plain(f"{name}: {kind} from {facts['package']}\n", "bold"))
            views += _entry(facts) if kind == "model" else _component(facts)
    return Report(found, views)
