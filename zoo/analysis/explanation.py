"""`zoo.explain`: what each modality adds, how robust a model is, and its fusion's own view."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from zoo.analysis import shapley
from zoo.analysis.explanation_page import page_of, tables_of
from zoo.analysis.probe import Probe
from zoo.analysis.robustness import robustness
from zoo.data.sources import DataSource
from zoo.io.arrays import Array, to_csv
from zoo.io.files import PathLike, claim, fresh, write_texts
from zoo.model.composed import Model
from zoo.model.ensemble import Ensemble
from zoo.model.evaluation import labelled_rows, open_predictor, scored_as
from zoo.reports.tables import Table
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
        return tables_of(self.results)


def _attribute(probe: Probe, seed: int) -> Array:
    """[modalities, 2, N]: Shapley values of each sample's score, and of its prediction."""
    full = probe.given(probe.names)

    def worth(names: Sequence[str]) -> Array:
        given = probe.given(names)
        return np.stack([probe.sign * probe.scores(given), probe.target.strength(given, full)])

    return shapley.shapley(probe.names, worth, seed)


def _subsets(probe: Probe) -> list[dict[str, Any]]:
    names = tuple(probe.names)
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


def _diagnose(probe: Probe, model: Model) -> tuple[dict[str, Array], Any]:
    """The fusion's diagnostics of each sample, and its profile."""
    found: dict[str, Array] = defaultdict(lambda: np.full(len(probe.rows), np.nan))
    with model.evaluating():
        for rows, streams in probe.fusion_inputs():
            for name, values in model.fusion.diagnostics(streams).items():
                found[name][rows] = values.numpy(force=True)
        profile = model.fusion.profile(streams for _, streams in probe.fusion_inputs())
    return {name: values for name, values in found.items() if np.isfinite(values).any()}, profile


def _extremes(probe: Probe, values: Array) -> dict[str, Any]:
    dataset, target = probe.dataset, probe.target
    labels = target.shown(probe.labels)
    raw = next((m for m in dataset.modalities.values() if m.kind == "raw_text"), None)

    def sample(row: int) -> dict[str, Any]:
        text = (
            dataset.transcripts[row]
            if dataset.transcripts is not None
            else "".join(raw[row])
            if raw
            else None
        )
        shown = labels[row]
        return {
            "id": dataset.ids[row],
            "value": float(values[row]),
            "label": shown if target.names[1:] and not target.classes else shown[0],
            "text": text,
        }

    order = [row for row in np.argsort(values, kind="stable") if np.isfinite(values[row])]
    ends = {"most": order[::-1][:EXTREMES], "least": order[:EXTREMES]}
    return {"mean": float(values[order].mean())} | {
        end: list(map(sample, rows)) for end, rows in ends.items()
    }


def explain(
    saved: PathLike | Model | Ensemble,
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
    model = scored_as(open_predictor(saved, device), data, overrides)
    dataset, rows, labels, split = labelled_rows(model, data, split, overrides)
    probe = Probe(model, dataset, labels, seed, rows)
    values = dict(zip(probe.names, _attribute(probe, seed), strict=True))
    fusion = model.config.model.fusion["name"] if isinstance(model, Model) else "an ensemble"
    diagnostics, profile = _diagnose(probe, model) if isinstance(model, Model) else ({}, {})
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
    texts = (
        json.dumps(results, indent=2),
        to_csv(explanation.samples),
        page_of(results, explanation.samples),
    )
    write_texts({folder / name: text for name, text in zip(_FILES, texts, strict=True)})
    return explanation
