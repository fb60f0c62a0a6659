from pathlib import Path
from typing import Annotated

import typer

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain, table


@command
def export(
    saved: flags.Saved,
    output: Annotated[
        Path, typer.Option("-o", "--output", help="The .onnx or .safetensors file to write.")
    ],
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> Report:
    """Write a model as ONNX, after checking it in onnxruntime, or as one checkpoint."""
    facts = zoo.export(saved, output, force=force)
    if "inputs" not in facts:
        return Report(facts, [plain(f"Saved {output}")])
    inputs = [
        [name, " × ".join(map(str, own["shape"])), own["type"]]
        for name, own in facts["inputs"].items()
    ]
    latency = ", ".join(f"{ms:.2f} ms in {engine}" for engine, ms in facts["latency_ms"].items())
    closing = (
        f"One sample takes {latency}; they differ by {facts['difference']:.1g}. Saved {output}"
    )
    if facts["weights"]:
        closing += f", with its weights in {facts['weights']}. Keep the two together."
    outside = [
        plain(f"Outside the file, for {name}: {text}.") for name, text in facts["outside"].items()
    ]
    return Report(facts, [table("", ["input", "shape", "type"], inputs), *outside, plain(closing)])
