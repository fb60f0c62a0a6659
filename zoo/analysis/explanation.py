"""`zoo.explain`: what each modality adds, how robust a model is, and its fusion's own view."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.analysis import shapley
from zoo.analysis.probe import Probe
from zoo.analysis.robustness import UNITS, robustness
from zoo.data.loading import DataSource
from zoo.io.files import PathLike, claim, fresh, write_texts
from zoo.model.composed import Model
from zoo.model.evaluation import labelled_rows, open_model, scored_as
from zoo.reports import plots
from zoo.reports.page import Section, render
from zoo.reports.tables import Table
from zoo.tasks.predictions import to_csv
from zoo.tasks.target import Array
from zoo.training.folder import RUNS, files_read

EXTREMES = 5
_FILES = ("explanation.json", "samples.csv", "report.html")


@dataclass(frozen=True)
class Explanation:
    """`results` is what `explanation.json` holds, and `samples` what `samples.csv` does."""

    folder: Path
    results: dict[str, Any]
    samples: dict[str, Array]

    def tables(self) -> list[Table]:
        """Shapley values, the score with each subset, and any diagnostics."""
        results, metric = self.results, self.results["metric"]
        values = [
            [name, own["score"], own["prediction"]] for name, own in results["shapley"].items()
        ]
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


def _attribute(probe: Probe, seed: int) -> Array:
    """[modalities, 2, N]: Shapley values of each sample's score, and of its prediction."""
    head, full = probe.model.head, probe.given(probe.inputs)

    def worth(names: Sequence[str]) -> Array:
        given = probe.given(names)
        answer = (
            given[probe.rows, head.target.decide(full)]
            if head.task == "classification"
            else given.mean(axis=1)
        )
        return np.stack([head.sign(probe.metric) * probe.scores(given), answer])

    return shapley.shapley(list(probe.inputs), worth, seed)


def _subsets(probe: Probe) -> list[dict[str, Any]]:
    names = tuple(probe.inputs)
    chosen = (
        shapley.subsets(names)
        if len(names) <= shapley.MAX_EXACT
        else [
            (),
            *((name,) for name in names),
            *(tuple(n for n in names if n != name) for name in names),
            names,
        ]
    )
    return [
        {
            "modalities": list(s),
            "score": float(probe.scores(probe.alone(s)).mean()),
            "swapped": float(probe.scores(probe.given(s)).mean()),
        }
        for s in chosen[::-1]
    ]


def _diagnose(probe: Probe) -> dict[str, Array]:
    found: dict[str, Array] = defaultdict(lambda: np.full(len(probe.rows), np.nan))
    for rows, streams in probe.fusion_inputs():
        for name, values in probe.model.fusion.diagnostics(streams).items():
            found[name][rows] = values.numpy(force=True)
    return {name: values for name, values in found.items() if np.isfinite(values).any()}


def _extremes(probe: Probe, values: Array) -> dict[str, Any]:
    dataset, target = probe.dataset, probe.model.head.target
    raw = next((m for m in dataset.modalities.values() if m.kind == "raw_text"), None)

    def sample(row: int) -> dict[str, Any]:
        text = (
            dataset.transcripts[row]
            if dataset.transcripts is not None
            else "".join(raw[row])
            if raw
            else None
        )
        label = probe.labels[row]
        shown = (
            (*target.classes, "unknown")[min(label, target.outputs)]
            if target.classes
            else target.decode(label).astype(float).round(3).tolist()
        )
        return {
            "id": dataset.ids[row],
            "value": float(values[row]),
            "label": shown[0] if len(shown) == 1 else shown,
            "text": text,
        }

    order = [row for row in np.argsort(values, kind="stable") if np.isfinite(values[row])]
    ends = {"most": order[::-1][:EXTREMES], "least": order[:EXTREMES]}
    return {"mean": float(values[order].mean())} | {
        end: list(map(sample, rows)) for end, rows in ends.items()
    }


def _page(explanation: Explanation) -> str:
    results, samples = explanation.results, explanation.samples
    metric, tables = results["metric"], explanation.tables()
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


def explain(
    saved: PathLike | Model,
    data: DataSource,
    *,
    split: str | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    force: bool = False,
    device: str | None = None,
    overrides: Mapping[str, Any] | None = None,
) -> Explanation:
    """Explain a model on the rows that `evaluate` would score, and write a folder of results."""
    for name in _FILES if output else ():
        claim(Path(output or "") / name, force, files_read(saved, data, overrides))
    model = scored_as(open_model(saved, device), data, overrides)
    dataset, rows, labels, split = labelled_rows(model, data, split, overrides)
    probe, fusion = (
        Probe(model, dataset.take(rows), labels, seed),
        model.config.model.fusion["name"],
    )
    values = dict(zip(probe.inputs, _attribute(probe, seed), strict=True))
    with model.evaluating():
        diagnostics = _diagnose(probe)
        profile = model.fusion.profile(streams for _, streams in probe.fusion_inputs())
    exact = len(values) <= shapley.MAX_EXACT
    results = {
        "fusion": fusion,
        "split": split,
        "samples": len(rows),
        "metric": probe.metric,
        "seed": seed,
        "method": "exact" if exact else f"from {shapley.SAMPLED_ORDERS} sampled orders",
        "shapley": {
            n: {"score": float(v[0].mean()), "prediction": float(np.abs(v[1]).mean())}
            for n, v in values.items()
        },
        "subsets": _subsets(probe),
        "robustness": robustness(probe, seed),
        "diagnostics": {name: _extremes(probe, own) for name, own in diagnostics.items()},
        "profile": profile,
    }
    samples = {"id": probe.dataset.ids}
    for number, kind in enumerate(("score", "prediction")):
        samples |= {f"shapley_{kind}.{name}": own[number] for name, own in values.items()}
    folder = Path(output).expanduser() if output else fresh(RUNS / "explanation")
    explanation = Explanation(folder, results, samples | diagnostics)
    texts = (json.dumps(results, indent=2), to_csv(explanation.samples), _page(explanation))
    write_texts({folder / name: text for name, text in zip(_FILES, texts, strict=True)})
    return explanation
