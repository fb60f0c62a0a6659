"""An explanation's tables and its page."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo.analysis.robustness import UNITS
from zoo.io.arrays import Array
from zoo.reports import plots
from zoo.reports.page import Section, render
from zoo.reports.tables import Table


def tables_of(results: Mapping[str, Any]) -> list[Table]:
    """Shapley values, the score with each subset, and any diagnostics."""
    metric = results["metric"]
    values = [[name, own["score"], own["prediction"]] for name, own in results["shapley"].items()]
    by_subset = [
        [" + ".join(row["modalities"]) or "none", row["swapped"], row["score"]]
        for row in results["subsets"]
    ]
    diagnostics = [
        [name, d["mean"], d["least"][0]["value"], d["most"][0]["value"]]
        for name, d in results["diagnostics"].items()
    ]
    tables = [
        Table(["modality", f"gain in {metric}", "mean pull on the prediction"], values),
        Table(
            ["modalities given", f"{metric}, others swapped", f"{metric}, others absent"],
            by_subset,
        ),
        Table(["diagnostic", "mean", "least", "most"], diagnostics),
    ]
    return [table for table in tables if table.rows]


def page_of(results: Mapping[str, Any], samples: Mapping[str, Array]) -> str:
    metric, tables = results["metric"], tables_of(results)
    pulls = {name: samples[f"shapley_prediction.{name}"] for name in results["shapley"]}
    gains = {
        name: (own["score"], (0, own["score"]), ()) for name, own in results["shapley"].items()
    }
    about = (
        f"Shapley values ({results['method']}) of the scores in which the other modalities are "
        "swapped with other samples'. The gains add up to the difference between all modalities "
        "and none. The scores with the others absent show what happens if they are really lost."
    )
    contributions = {
        "Each modality's share of the score": plots.intervals(gains, f"gain in {metric}"),
        "Its pull on single predictions": plots.histograms(pulls, "Shapley value"),
    }
    harms = {
        harm.capitalize(): plots.lines(
            {n: (c["levels"], s) for n, s in c["scores"].items()}, UNITS[harm], metric, markers=True
        )
        for harm, c in results["robustness"].items()
    }
    sections = [
        Section("Modalities", [about], tables[:2], contributions),
        Section("Robustness", figures=harms),
    ]
    if diagnostics := results["diagnostics"]:
        finite = {name: samples[name][np.isfinite(samples[name])] for name in diagnostics}
        extremes = [
            Table(
                [name, "value", "id", "label", "text"],
                [
                    [end, s["value"], s["id"], s["label"], s["text"]]
                    for end in ("most", "least")
                    for s in found[end]
                ],
            )
            for name, found in diagnostics.items()
        ]
        figure = {"Over the samples": plots.histograms(finite, "value")}
        sections.append(Section("Diagnostics of the fusion", (), [tables[2], *extremes], figure))
    curves = {}
    for title, columns in results["profile"].items():
        (axis, x), *series = columns.items()
        curves[title] = plots.lines({name: (x, y) for name, y in series}, axis, "", markers=True)
    sections += [Section("Profile of the fusion", figures=curves)] if curves else []
    score = results["subsets"][0]["score"]
    lead = f"{metric} is {score:.4f} on {results['samples']:,} samples ({results['split']})."
    return render(f"Explanation of {results['fusion']}", lead, sections)
