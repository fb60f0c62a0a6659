"""The arguments and flags that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from zoo.errors import ZooError
from zoo.io.yamlio import parse_yaml
from zoo.plugins.catalog import default_catalog


class Command(TyperCommand):
    """Refuses an option that is given twice, where the first would be dropped without a word."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            repeatable = option.multiple or getattr(option, "is_flag", False)
            if given.count(option) > 1 and not (repeatable or ctx.resilient_parsing):
                ctx.fail(f"{option.opts[-1]} is given twice, but takes one value.")
        return super().parse_args(ctx, args)


def names(*sections: str) -> Callable[[str], list[str]]:
    """Shell completion from the catalog."""

    def complete(incomplete: str) -> list[str]:
        known = {name for section in sections for name in default_catalog().names(section)}
        return sorted(name for name in known if name.startswith(incomplete))

    return complete


def assignments(flag: str, items: list[str] | None) -> dict[str, Any]:
    """Parse KEY=VALUE, where the value is YAML."""
    parsed = {}
    for item in items or []:
        key, equals, value = item.partition("=")
        if not (key and equals):
            example = "text=lstm" if flag == "--encoder" else "train.lr=1e-3"
            raise ZooError(f"{flag} {item} lacks a name or a value. Write it as {flag} {example}.")
        parsed[key.strip()] = parse_yaml(value, f"The value in {flag} {item}")
    return parsed


_DATA_HELP = "A data file or folder, or demo."

ModelName = Annotated[
    str | None,
    typer.Argument(
        metavar="MODEL", help="A registry name or a YAML file.", autocompletion=names("model")
    ),
]
Saved = Annotated[
    str,
    typer.Argument(metavar="SAVED", help="A .safetensors file, a run folder or hf://owner/name."),
]
FusionName = Annotated[
    str | None, typer.Option("--fusion", help="The fusion.", autocompletion=names("fusion"))
]
HeadName = Annotated[
    str | None,
    typer.Option(
        "--head", help="The head; by default from the labels.", autocompletion=names("head")
    ),
]
Encoders = Annotated[
    list[str] | None,
    typer.Option("--encoder", metavar="MODALITY=E", help="One modality's encoder; repeatable."),
]
Plugins = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE.py", help="A file of components; repeatable."),
]
Methods = Annotated[
    list[str] | None,
    typer.Option("--method", help="A training method; repeatable.", autocompletion=names("method")),
]
Loggers = Annotated[
    list[str] | None,
    typer.Option(
        "--log", help="A tracker to report to; repeatable.", autocompletion=names("logger")
    ),
]
Data = Annotated[str, typer.Option("--data", help=_DATA_HELP)]
OptionalData = Annotated[str | None, typer.Option("--data", help=_DATA_HELP)]
DataArgument = Annotated[str, typer.Argument(metavar="DATA", help=_DATA_HELP)]
Settings = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="KEY=VALUE", help="Any config key, as in train.lr=1e-3; repeatable."
    ),
]
DataSettings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="data.KEY=VALUE", help="A key of the data section; repeatable."),
]
Device = Annotated[str | None, typer.Option("--device", help="auto, cpu or cuda.")]
BatchSize = Annotated[int, typer.Option("--batch-size", min=1, help="Samples at a time.")]
Force = Annotated[bool, typer.Option("--force", help="Replace earlier results.")]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON.")]
Epochs = Annotated[int | None, typer.Option("--epochs", help="Most epochs to train for.")]
Split = Annotated[
    str | None,
    typer.Option(
        "--split", help="train, valid, test or all. By default test, or all of data without splits."
    ),
]
Workers = Annotated[
    int | None,
    typer.Option("--workers", help="Runs at a time; by default one a core, or up to 16 a GPU."),
]
Ray = Annotated[
    str | None, typer.Option("--ray", metavar="ADDRESS", help="Run on this Ray cluster.")
]
StudyFolder = Annotated[
    Path | None, typer.Option("-o", "--output", help="The study folder; by default under runs/.")
]
ROLES: dict[str, Any] = {
    "label": Annotated[
        list[str] | None, typer.Option(metavar="COL", help="The column to predict; repeatable.")
    ],
    "group": Annotated[
        str | None, typer.Option(metavar="COL", help="The column whose values never cross a split.")
    ],
    "ignore": Annotated[
        list[str] | None, typer.Option(metavar="COL", help="A column to leave out; repeatable.")
    ],
}


def as_settings(roles: dict[str, Any]) -> list[str]:
    """Those of the `ROLES` flags that are given, as values of --set."""
    keys = {"label": "data.columns.label", "group": "data.columns.group", "ignore": "data.ignore"}
    plain = {n: v[0] if n == "label" and len(v) == 1 else v for n, v in roles.items() if v}
    return [
        f"{keys[name]}={json.dumps(value, ensure_ascii=False)}" for name, value in plain.items()
    ]
