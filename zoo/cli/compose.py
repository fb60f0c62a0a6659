from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import RenderableType

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain, table
from zoo.io.files import claim, data_paths


def _summary_table(summary: dict[str, Any]) -> RenderableType:
    def shape(sizes: list[Any]) -> str:
        return "×".join(map(str, sizes))

    rows = [
        [name, e["name"], shape(e["input"]), shape(e["output"]), e["adapter"], e["parameters"]]
        for name, e in summary["encoders"].items()
    ]
    fusion, own, head = summary["fusion"], summary.get("context"), summary["head"]
    rows += [
        [
            "fusion",
            fusion["name"],
            fusion["takes"],
            shape(fusion["output"]),
            "",
            fusion["parameters"],
        ],
        *(
            [
                [
                    "context",
                    own["name"],
                    shape(fusion["output"]),
                    shape(own["output"]),
                    f"{own['earlier']} earlier, {own['later']} later",
                    own["parameters"],
                ]
            ]
            if own
            else []
        ),
        [
            "head",
            head["name"],
            shape((own or fusion)["output"]),
            shape(head["output"]),
            "",
            head["parameters"],
        ],
        ["total", "", "", "", "", summary["parameters"]],
    ]
    return table("", ["part", "component", "input", "output", "adapter", "parameters"], rows)


@command
def compose(
    model: flags.ModelName = None,
    fusion: flags.FusionName = None,
    head: flags.HeadName = None,
    encoder: flags.Encoders = None,
    data: flags.OptionalData = None,
    settings: flags.Settings = None,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="Save as .safetensors (untrained) or .yaml."),
    ] = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> Report:
    """Build a model, and show its shapes and parameter counts."""
    config_files = [model] if model and Path(model).expanduser().is_file() else []
    output = output and claim(output, force, config_files)
    composed = zoo.compose(
        model,
        fusion=fusion,
        head=head,
        encoders=flags.assignments("--encoder", encoder),
        data=data,
        overrides=flags.assignments("--set", settings),
    )
    if output:
        claim(output, force, data_paths(composed.config.data.model_dump()))
        zoo.save(composed, output, force=force)
    summary = composed.summary()
    facts = summary | {"config": composed.config.model_dump(), "output": output and str(output)}
    return Report(facts, [_summary_table(summary), *([plain(f"Saved {output}")] if output else [])])
