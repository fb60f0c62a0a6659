"""A short model card, from a run's own facts."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from zoo.errors import listing
from zoo.metrics import Scores
from zoo.model.composed import Model
from zoo.reports.tables import Table, markdown_text


def selected(selection: Mapping[str, Any], of: str = "") -> str:
    """The epoch, or the settings that a fit in one go has chosen."""
    chosen = [f"{key} {value}" for key, value in selection.get("chosen", {}).items()]
    return listing(chosen) if chosen else f"epoch {selection['epoch']}{of}"


def model_card(
    model: Model, metrics: Mapping[str, Scores], provenance: Mapping[str, Any], saved: str
) -> str:
    config, target, selection = model.config, model.head.target, provenance["selection"]
    fusion, data = config.model.fusion["name"], Path(config.data.source or "arrays in memory").name
    counts = listing(f"{count:,} {split}" for split, count in provenance["samples"].items())
    packages = sorted({f"{used['package']} {used['version']}" for used in provenance["plugins"]})
    facts = [
        f"Task: {target.task} of {listing(target.names)}"
        + (f", with the classes {listing(target.classes)}" if target.classes else ""),
        f"Data: {data}, read as {provenance['layout']}; {counts} samples",
        f"Selected: {selected(selection)}, by validation {selection['metric']}",
        f"Parameters: {provenance['cost']['parameters']:,}",
        f"Needs: {listing(packages)}",
    ]
    if context := config.model.context:
        turns = config.model.turns
        reach = f"up to {turns.earlier} earlier and {turns.later} later turns"
        facts.insert(1, f"Context: {context['name']}, over {reach} of a row's conversation")
    inputs = [
        [name, spec, config.model.encoders[name]["name"]] for name, spec in model.inputs.items()
    ]
    keys = [key for key in metrics["valid"] if "." not in key]
    scores = [
        [k, metrics["valid"][k], metrics["test"].get(k), target.definitions.get(k, "")]
        for k in keys
    ]
    return "\n".join(
        [
            f"# {markdown_text(f'{fusion} on {data}')}\n",
            *(f"- {markdown_text(fact)}" for fact in facts),
            "\n## Inputs\n\nFeatures must be unscaled and from the training data's extractors.\n",
            Table(["modality", "form", "encoder"], inputs).markdown(),
            f"## Scores\n\nFrom one seed ({config.train.seed}), on this data only.\n",
            Table(["metric", "valid", "test", "definition"], scores).markdown(),
            f"## Use\n\n```sh\nzoo predict {saved} --data FILE -o predictions.csv\n```\n",
        ]
    )
