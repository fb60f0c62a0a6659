"""A comparison's table in each format, and its page."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.catalog import Catalog
from zoo.metrics import DEFINITIONS
from zoo.predictions import to_csv
from zoo.reports import plots
from zoo.reports.page import Section, render
from zoo.reports.tables import Table, cell, markdown_text
from zoo.studies.results import Row

Results = Mapping[str, Any]

_BESIDE = ("corr", "acc2_non0", "f1_non0", "acc7", "acc2", "acc5", "accuracy", "f1", "f1_micro")
_COSTS = {"parameters": "parameters", "training_rate": "trained/s", "inference_rate": "predicted/s"}


def _mean_and_spread(row: Results, metric: str) -> str:
    if not row["test"]:
        return "failed"
    score = row["test"].get(metric, {"mean": None, "sd": None})
    return cell(score["mean"]) + ("" if score["sd"] is None else f" ± {score['sd']:.3f}")


def _against_best(results: Results, name: str) -> str:
    if name == results["best_on_validation"]:
        return "best on valid"
    for pair in results["pairs"]:
        if {pair["better"], pair["worse"]} == {name, results["best_on_validation"]}:
            word = (
                "within noise"
                if not pair["significant"]
                else "worse"
                if pair["worse"] == name
                else "better"
            )
            p = pair["p_holm"]
            return f"{word} (p < 0.001)" if p < 1e-3 else f"{word} (p = {p:.3f})"
    return "not tested"


def score_table(results: Results, beside: int = 4, costs: bool = True) -> Table:
    """The main score with its interval and test, then up to `beside` others and the costs."""
    metric, known = results["metric"], {key for row in results["rows"] for key in row["test"]}
    others = [key for key in _BESIDE if key in known and key != metric][:beside]
    rows = []
    for row in results["rows"]:
        failed = sum(run["status"] == "failed" for run in row["runs"])
        name = f"{row['name']} ({failed} failed)" if failed and row["test"] else row["name"]
        interval = row["interval"] and " to ".join(map(cell, row["interval"]))
        cells = [name, _mean_and_spread(row, metric), interval, _against_best(results, row["name"])]
        cells += [_mean_and_spread(row, key) if row["test"] else None for key in others]
        rows.append(cells + [row[key] and round(row[key]) for key in _COSTS if costs])
    headers = ["model", metric, "95% interval", "against the best", *others]
    return Table(headers + list(_COSTS.values()) * costs, rows)


def cost_table(results: Results) -> Table:
    rows = [
        [r["name"], *(round(r[key]) for key in _COSTS)] for r in results["rows"] if r["parameters"]
    ]
    return Table(["model", *_COSTS.values()], rows)


def method(results: Results) -> str:
    folds = f", pooled over {results['folds']} folds" if results["folds"] else ""
    return (
        f"Test scores: mean ± standard deviation over {results['seeds']} seed(s), on "
        f"{results['test_samples']:,} samples in {results['test_groups']:,} groups{folds}. Each "
        f"checkpoint was selected by validation {results['selection']['metric']}. Intervals and "
        "paired tests resample seeds and whole groups; p is Holm-corrected over all "
        f"{len(results['pairs'])} pairs."
    )


def _csv(results: Results) -> str:
    records = [
        {"model": row["name"], "failed_runs": sum(run["status"] == "failed" for run in row["runs"])}
        | dict(zip(("interval_low", "interval_high"), row["interval"] or (None, None), strict=True))
        | {
            f"{key}{end}": score[part]
            for key, score in row["test"].items()
            for end, part in (("", "mean"), ("_sd", "sd"))
        }
        | {key: row[key] for key in _COSTS}
        for row in results["rows"]
    ]
    keys = dict.fromkeys(key for record in records for key in record)
    columns = {
        key: ["" if record.get(key) is None else str(record[key]) for record in records]
        for key in keys
    }
    return to_csv({key: np.array(cells, dtype=object) for key, cells in columns.items()})


def _figures(results: Results, rows: Sequence[Row]) -> dict[str, str]:
    metric, curves = results["metric"], {}
    scored = {row["name"]: row for row in results["rows"] if metric in row["test"]}
    for row in rows:
        if row.name in scored and (
            histories := [o.history for folds in row.complete for _, o in folds]
        ):
            epochs = min(map(len, histories))
            means = np.mean(
                [[r["valid"][metric] for r in history[:epochs]] for history in histories], axis=0
            )
            curves[row.name] = (list(range(1, epochs + 1)), means.tolist())
    if not curves:
        return {}
    means = {name: row["test"][metric]["mean"] for name, row in scored.items()}
    spans = {
        name: (means[name], row["interval"], row["test"][metric]["seeds"])
        for name, row in scored.items()
    }
    figures = {
        "Means with 95% intervals; ticks are single seeds": plots.intervals(
            spans, f"test {metric}"
        ),
        "Learning curves, as the mean of the runs until the first stops": plots.lines(
            curves, "epoch", f"validation {metric}"
        ),
    }
    for key, label in (
        ("parameters", "parameters"),
        ("training_rate", "training samples a second"),
    ):
        places = {name: (scored[name][key], means[name]) for name in curves}
        figures[f"Score against {label}"] = plots.points(places, label, f"test {metric}")
    return figures


def _published(rows: Sequence[Row], catalog: Catalog) -> list[Section]:
    figures = [
        [
            name,
            found["data"],
            ", ".join(f"{k} {v}" for k, v in found["scores"].items()),
            found["conditions"],
        ]
        for name in dict.fromkeys(row.entry for row in rows if row.entry)
        for found in catalog.entry(name).get("published", [])
    ]
    caution = (
        "These come from the papers, with other features, splits and tuning. They were not "
        "measured here, and cannot be compared with the scores above."
    )
    table = Table(["model", "data", "published scores", "conditions"], figures)
    return [Section("Published figures", [caution], [table])] if figures else []


def files_of(results: Results, rows: Sequence[Row], catalog: Catalog) -> dict[str, str]:
    table, text = score_table(results), [method(results), *results["notes"]]
    pairs = [
        [p["better"], p["worse"], p["difference"], p["error"], p["p_holm"]]
        for p in results["pairs"]
    ]
    tuned = [
        [r.name, fold, json.dumps(v) if v else "defaults"]
        for r in rows
        for fold, v in enumerate(r.tuned)
    ]
    definitions = [[key, DEFINITIONS[key]] for key in table.headers if key in DEFINITIONS]
    sections = [
        Section("Scores", text, [score_table(results, costs=False)], _figures(results, rows)),
        Section("Costs", ["Speeds are samples a second, on one worker."], [cost_table(results)]),
        *(
            [Section("Tuned settings", (), [Table(["model", "fold", "settings"], tuned)])]
            if tuned
            else []
        ),
        *_published(rows, catalog),
        Section(
            "Metrics",
            (),
            [Table(["metric", "definition"], definitions)],
        ),
        Section(
            "All pairs",
            (),
            [Table(["ahead", "behind", "difference", "standard error", "p (Holm)"], pairs)],
        ),
    ]
    paragraphs = "".join(f"\n{markdown_text(line)}\n" for line in [results["verdict"], *text])
    synthetic = " (synthetic)" if "synthetic" in results["layout"] else ""
    return {
        "results.json": json.dumps(results, indent=2),
        "results.csv": _csv(results),
        "results.md": table.markdown() + paragraphs,
        "results.tex": score_table(results, costs=False).latex(),
        "report.html": render(
            f"Comparison on {results['data']}{synthetic}", results["verdict"], sections
        ),
    }
