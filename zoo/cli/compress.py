from pathlib import Path
from typing import Annotated

import typer

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain, table
from zoo.io.yamlio import parse_yaml


@command
def compress(
    saved: flags.Saved,
    data: flags.Data,
    output: Annotated[Path, typer.Option("-o", "--output", help="The .safetensors file to write.")],
    error: Annotated[
        float | None, typer.Option(help="The largest error rate δ, such as 0.1.")
    ] = None,
    ranks: Annotated[
        str | None, typer.Option(help="Or the ranks: 8, or '{text: 8, audio: 4}'.")
    ] = None,
    epochs: Annotated[int, typer.Option(help="Then fine-tune for this many epochs.")] = 0,
    settings: flags.DataSettings = None,
    device: flags.Device = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> Report:
    """Turn a trained model into one with a smaller fusion."""
    results = zoo.compress(
        saved,
        data,
        error=error,
        ranks=parse_yaml(ranks or "", "--ranks"),
        epochs=epochs,
        output=output,
        force=force,
        device=device,
        overrides=flags.assignments("--set", settings),
    ).results
    metric = results["metric"]
    named = [(name, results[name]) for name in ("original", "compressed")] + [
        ("not tuned", row) for row in results["curve"]
    ]
    rows = [
        [
            name,
            row.get("error"),
            "×".join(map(str, row["ranks"].values())) if "ranks" in row else None,
            row["fusion_parameters"],
            row["inference_rate"] and round(row["inference_rate"]),
            *(row.get(split, {}).get(metric) for split in ("valid", "test")),
        ]
        for name, row in named
    ]
    view = table("", ["", "δ", "ranks", "fusion size", "samples/s", "valid", "test"], rows)
    closing = plain(f"Scores are {metric}. Saved {output}")
    return Report({"output": str(output), **results}, [view, closing])
