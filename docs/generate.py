"""Writes docs/reference.md from the commands, the config's schema and the components.

python docs/generate.py
"""

import json
from pathlib import Path

import typer.main

import zoo
from zoo import config
from zoo.cli import app
from zoo.plugins import KINDS
from zoo.plugins.catalog import default_catalog
from zoo.plugins.reference import all_definitions, describe_options

SECTIONS = {
    "model": config.ModelConfig,
    "model.adapter": config.AdapterConfig,
    "data": config.DataConfig,
    "train": config.TrainConfig,
}


def table(headers, rows):
    lines = [headers, ["---"] * len(headers), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) if rows else ""


def options(described):
    rows = [
        [f"`{o['name']}`", o["type"], f"`{json.dumps(o['default'])}`", o["description"]]
        for o in described
    ]
    return table(["option", "type", "default", "meaning"], rows)


def commands(command, path):
    if inner := getattr(command, "commands", None):
        for name, own in inner.items():
            yield from commands(own, f"{path} {name}")
        return
    rows = [
        [
            f"`{', '.join(p.opts + p.secondary_opts) if p.opts[0][0] == '-' else p.name.upper()}`",
            p.help or "",
        ]
        for p in command.params
    ]
    yield from (f"### {path}\n", f"{command.help}\n", table(["argument", "meaning"], rows))


def built_in(kind):
    return [row for row in zoo.installed(kind)[f"{kind}s"] if row["package"] == "fusion-zoo"]


def reference():
    parts = [
        "# Reference\n",
        "Made by `python docs/generate.py`. `zoo show NAME` prints any one entry.\n",
    ]
    parts += ["## Commands\n", *commands(typer.main.get_command(app), "zoo"), "## Config keys\n"]
    for name, schema in SECTIONS.items():
        parts += [
            f"### {name}\n",
            options([o for o in describe_options(schema) if o["name"] != "adapter"]),
        ]
    parts += [
        "## Metrics\n",
        table(
            ["key", "definition"],
            [[f"`{k}`", v] for k, v in all_definitions(default_catalog()).items()],
        ),
    ]
    models = [
        [f"`{m['name']}`", m["summary"], zoo.show(m["name"])["model"].get("citation", "")]
        for m in built_in("model")
    ]
    parts += ["## Named models\n", table(["name", "summary", "source"], models)]
    for kind in KINDS:
        parts.append(f"## {kind.title()}s\n".replace("Datasets", "Data sets"))
        for row in built_in(kind):
            facts = zoo.show(row["name"])[kind]
            parts += [
                f"### {row['name']}\n",
                f"```text\n{facts['description']}\n```\n",
                options(facts["options"]),
            ]
    return "\n".join(filter(None, parts))


if __name__ == "__main__":
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
