"""How commands print: results on standard output, all else on standard error, text as text."""

import json
import logging
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from typing import Any, ParamSpec, cast

import typer
from rich import box
from rich.console import Console, RenderableType
from rich.table import Column
from rich.table import Table as Grid
from rich.text import Text

from zoo.cli.flags import ROLES, Plugins, as_settings
from zoo.errors import ZooError, ZooWarning
from zoo.plugins.catalog import add_plugin, default_catalog
from zoo.reports.tables import Table, number

P = ParamSpec("P")

_MOST_CLASSES = 20
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

messages = Console(stderr=True, soft_wrap=True, highlight=False)


def plain(value: object, style: str = "") -> Text:
    """Text in which neither markup nor terminal escapes take effect."""
    if isinstance(value, Text):
        return value
    return Text(_CONTROL.sub(lambda found: ascii(found[0])[1:-1], number(value, 4)), style)


def verdict(passed: bool) -> Text:
    return plain("pass", "green") if passed else plain("FAIL", "bold red")


def table(title: str, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Grid:
    """A table whose columns of numbers are set to the right."""
    rows = list(rows)
    numeric = Table(headers, rows).numeric
    columns = [
        Column(plain(header), justify="right" if right else "left", overflow="fold")
        for header, right in zip(headers, numeric, strict=True)
    ]
    result = Grid(
        *columns,
        title=plain(title, "bold") if title else None,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        min_width=min(len(title), 78),
    )
    for row in rows:
        result.add_row(*map(plain, row))
    return result


def score_tables(splits: Mapping[str, Mapping[str, Any]]) -> list[Grid]:
    """The scores of each split with their definitions, then any scores by target."""
    from zoo.plugins.reference import all_definitions

    definitions = all_definitions(default_catalog())
    splits = {name: scores for name, scores in splits.items() if scores}
    overall = [key for key in next(iter(splits.values())) if "." not in key]
    rows = [[k, *(s.get(k) for s in splits.values()), definitions.get(k, "")] for k in overall]
    tables = [table("", ["metric", *splits, "definition"], rows)]
    name, scores = list(splits.items())[-1]
    by_target: dict[str, dict[str, Any]] = {}
    for key, value in scores.items():
        metric, _, target = key.partition(".")
        if target:
            by_target.setdefault(target, {})[metric] = value
    if by_target:
        # Tasks of different kinds have different scores.
        for keys in dict.fromkeys(map(tuple, by_target.values())):
            rows = [[t, *s.values()] for t, s in by_target.items() if tuple(s) == keys]
            what = "class" if keys == ("f1",) else "target"
            if what == "target" or len(rows) <= _MOST_CLASSES:
                tables.append(table(f"By {what} ({name})", [what, *keys], rows))
    return tables


@dataclass(frozen=True)
class Report:
    """`--json` prints `facts`, and a person sees `views`. A string is written as it is."""

    facts: object
    views: Sequence[RenderableType]
    failed: bool = False


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        label = Text("Warning: " if record.levelno >= logging.WARNING else "", "yellow")
        messages.print(Text.assemble(label, plain(record.getMessage())))


@contextmanager
def _showing_warnings() -> Iterator[None]:
    """Print each of zoo's warnings once, as a plain line."""
    seen: set[str] = set()
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if not issubclass(category, ZooWarning):
            usual(message, category, *where, **more)
        elif str(message) not in seen:
            seen.add(str(message))
            messages.print(Text.assemble(("Warning: ", "yellow"), plain(message)))

    with warnings.catch_warnings(action="always", category=ZooWarning):
        warnings.showwarning = show
        yield


def _print(report: Report, as_json: object) -> None:
    if as_json:
        print(json.dumps(report.facts, indent=2))
        return
    console = Console(highlight=False)
    for view in report.views:
        if isinstance(view, str):
            sys.stdout.write(view)
        else:
            console.print(view, soft_wrap=isinstance(view, Text))


def command(function: Callable[P, Report]) -> Callable[P, None]:
    """Print a command's report, or else one message for a user's mistake."""

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        log, handler = logging.getLogger("zoo"), _Messages()
        follows = os.environ.get("RANK", "0") != "0" and "MASTER_ADDR" in os.environ  # torchrun
        messages.quiet = follows
        log.setLevel(logging.INFO)
        log.addHandler(handler)
        try:
            # A plugin that prints must not spoil the JSON.
            with redirect_stdout(sys.stderr), _showing_warnings():
                for file in cast(list[Path] | None, kwargs.pop("plugin", None)) or ():
                    add_plugin(file)
                if roles := as_settings({n: kwargs.pop(n) for n in ROLES if n in kwargs}):
                    kwargs["settings"] = [
                        *roles,
                        *(cast(list[str] | None, kwargs["settings"]) or ()),
                    ]
                report = function(*args, **kwargs)
        except (ZooError, OSError) as error:
            if os.environ.get("ZOO_TRACEBACK"):
                raise
            messages.quiet = False
            messages.print(Text.assemble(("Error: ", "bold red"), plain(error)))
            raise typer.Exit(1) from error
        finally:
            log.removeHandler(handler)
        if not follows:
            _print(report, kwargs.get("as_json"))
        if report.failed:
            raise typer.Exit(1)

    # Every command takes --plugin, and one that reads data the roles of its columns.
    own = signature(function)
    added = {"plugin": Plugins} | (ROLES if "data" in own.parameters else {})
    more = [
        Parameter(n, Parameter.KEYWORD_ONLY, default=None, annotation=a) for n, a in added.items()
    ]
    run.__signature__ = own.replace(parameters=[*own.parameters.values(), *more])  # type: ignore[attr-defined]
    run.__annotations__ = function.__annotations__ | added
    return run
