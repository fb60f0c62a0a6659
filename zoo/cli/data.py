from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import RenderableType

import zoo
from zoo.cli import flags
from zoo.cli.output import Report, command, plain, table
from zoo.errors import listing

app = typer.Typer(help="Describe or convert a data set.", no_args_is_help=True)

_MOST_ROWS, _MOST_LABELS = 5, 20


def _options(settings: list[str] | None) -> dict[str, Any]:
    from zoo.data.sources import data_options

    return data_options(flags.assignments("--set", settings))


def _distribution(label: dict[str, Any]) -> str:
    if "counts" in label:
        counts = listing((f"{value}: {count:,}" for value, count in label["counts"].items()), 12)
        return counts if len(label["counts"]) <= 12 else f"{len(label['counts'])} classes; {counts}"
    counts = label["histogram"]["counts"]
    bars = "".join(" ▁▂▃▄▅▆▇█"[-(-8 * count // max(counts))] for count in counts)
    return "{min:.3g} {bars} {max:.3g}, mean {mean:.3g}, sd {std:.3g}".format(bars=bars, **label)


def _views(facts: dict[str, Any]) -> list[RenderableType]:
    splits = ", ".join(f"{name} {count:,}" for name, count in facts["splits"].items())
    modalities = facts["modalities"].values()
    levels = [f"{column} ({n:,})" for m in modalities for column, n in m["categories"].items()]
    lines = {
        "Layout": facts["layout"],
        "Samples": f"{facts['samples']:,}"
        + (f" in {facts['groups']:,} groups" if facts["groups"] else ""),
        "Splits": splits or "none; training draws one",
        "Aligned": {True: "yes", False: "no", None: ""}[facts["aligned"]],
        "Categories": levels and listing(levels, 12),
        "Metadata": facts["metadata"] and f"{listing(facts['metadata'])} (not used as input)",
    }
    views: list[RenderableType] = [
        plain(f"{key + ':':12}{text}") for key, text in lines.items() if text
    ]
    for task in facts["tasks"]:
        metrics = f", {task['metrics']} metrics" if task["metrics"] else ""
        kind = task["task"] or "classes or scores (choose with --head)"
        views.append(plain(f"{'Task:':12}{kind} of {listing(task['targets'], 6)}{metrics}"))
    rows = [
        [
            name,
            m["kind"].replace("_", " "),
            m["width"],
            "{min}–{max} ({mean:.1f})".format(**m["lengths"])
            if m["lengths"]["max"] > 1
            else m["lengths"]["max"] * "1",
            m["padding"],
            m["absent"],
            m["non_finite"],
        ]
        for name, m in facts["modalities"].items()
    ]
    headers = ["modality", "kind", "width", "steps (mean)", "padding", "absent", "non-finite"]
    told = [k for k in range(len(headers)) if any(row[k] not in ("none", None) for row in rows)]
    views.append(table("", [headers[k] for k in told], [[row[k] for k in told] for row in rows]))
    lists: dict[tuple[str, ...], list[Any]] = {
        ("label", "distribution", "missing"): [
            [name, _distribution(label), label["missing"]]
            for name, label in facts["labels"].items()
        ],
        ("dropped sample", "reason"): [list(row.values()) for row in facts["dropped"]],
        **{
            (f"{kind[:-1]} in several splits", "splits"): [
                [k, ", ".join(v)] for k, v in found.items()
            ]
            for kind, found in facts["overlaps"].items()
        },
    }
    for titles, rows in lists.items():
        most = _MOST_LABELS if titles[0] == "label" else _MOST_ROWS
        rest = [[f"and {len(rows) - most:,} more", *[""] * (len(titles) - 1)]] * (len(rows) > most)
        views += [table("", titles, rows[:most] + rest)] if rows else []
    return views + [plain(f"Note: {warning}", "yellow") for warning in facts["warnings"]]


@app.command(cls=flags.Command)
@command
def info(
    data: flags.DataArgument, settings: flags.DataSettings = None, as_json: flags.Json = False
) -> Report:
    """Show a data set's layout, splits, shapes, labels and defects."""
    facts = zoo.data_info(data, **_options(settings))
    return Report(facts, _views(facts))


@app.command(cls=flags.Command)
@command
def convert(
    data: flags.DataArgument,
    output: Annotated[Path, typer.Option("-o", "--output", help="The .safetensors file to write.")],
    settings: flags.DataSettings = None,
    ray: flags.Ray = None,
    force: flags.Force = False,
    as_json: flags.Json = False,
) -> Report:
    """Write a data set as one file that opens at once. Raw files are saved as their features."""
    with ExitStack() as stack:
        if ray:
            from zoo.data.extracting import extracting_by
            from zoo.studies.cluster import RayWorkers

            cluster = stack.enter_context(closing(RayWorkers(ray, "auto", None)))
            stack.enter_context(extracting_by(cluster.extract))
        dataset = zoo.convert_data(data, output, force=force, **_options(settings))
    facts = {"output": str(output), "samples": len(dataset), "dropped": len(dataset.dropped)}
    return Report(
        facts, [plain(f"Wrote {len(dataset):,} samples to {output}; {facts['dropped']} dropped")]
    )
