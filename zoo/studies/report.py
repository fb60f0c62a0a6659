"""A comparison's table in each format, and its page."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.errors import listing
from zoo.io.arrays import to_csv
from zoo.plugins.catalog import Catalog
from zoo.reports import plots
from zoo.reports.exhibits import Exhibit, Topic, stems
from zoo.reports.page import Section, render
from zoo.reports.tables import Table, cell, markdown_text
from zoo.studies.paper.folder import NAME as PAPER
from zoo.studies.paper.table import Results, data_name, main_table, seeds_of
from zoo.studies.results import Row

FILES = ("results.json", "results.csv", "results.md", "results.tex", "report.html")

_BESIDE = ("corr", "accuracy", "f1", "f1_micro")
_COSTS = {"parameters": "parameters", "training_rate": "trained/s", "inference_rate": "predicted/s"}


def _mean_and_spread(row: Results, metric: str) -> str:
    if not row["test"]:
        return "failed"
    score = row["test"].get(metric, {"mean": None, "sd": None})
    return cell(score["mean"]) + ("" if score["sd"] is None else f" ± {score['sd']:.3f}")


def _against_best(results: Results, row: Results) -> str | None:
    finding: str | None = row["finding"]
    for pair in results["pairs"]:
        if {pair["better"], pair["worse"]} == {row["name"], results["best_on_validation"]}:
            p = pair["p_holm"]
            return f"{finding} (p < 0.001)" if p < 1e-3 else f"{finding} (p = {p:.3f})"
    return finding


def _label(results: Results, metric: str) -> str:
    """A metric's name, which says so if it is a mean over several targets."""
    targets = results["targets"]
    by_target = any(f"{metric}.{targets[-1]}" in row["test"] for row in results["rows"])
    return f"{metric} (mean of {len(targets)} targets)" if by_target and targets[1:] else metric


def _shown(results: Results, beside: int = 4) -> list[str]:
    """The main metric, and up to `beside` others."""
    metric, known = results["metric"], {key for row in results["rows"] for key in row["test"]}
    return [
        metric,
        *[key for key in results["beside"] or _BESIDE if key in known and key != metric][:beside],
    ]


def _rounded_costs(row: Results) -> list[int | None]:
    return [row[key] and round(row[key]) for key in _COSTS]


def score_table(results: Results, beside: int = 4, costs: bool = True) -> Table:
    """The main score with its interval and test, then up to `beside` others and the costs."""
    metric, *others = _shown(results, beside)
    rows = []
    for row in results["rows"]:
        failed = sum(run["status"] == "failed" for run in row["runs"])
        name = f"{row['name']} ({failed} failed)" if failed and row["test"] else row["name"]
        interval = row["interval"] and " to ".join(map(cell, row["interval"]))
        cells = [name, _mean_and_spread(row, metric), interval, _against_best(results, row)]
        cells += [_mean_and_spread(row, key) if row["test"] else None for key in others]
        rows.append(cells + _rounded_costs(row) * costs)
    main, *labels = (_label(results, key) for key in (metric, *others))
    headers = ["model", main, "95% interval", "against the best", *labels]
    return Table(headers + list(_COSTS.values()) * costs, rows)


def cost_table(results: Results) -> Table:
    rows = [[row["name"], *_rounded_costs(row)] for row in results["rows"] if row["parameters"]]
    return Table(["model", *_COSTS.values()], rows)


def _selection(results: Results) -> str:
    names: dict[str, list[str]] = {}
    for row in results["rows"]:
        if row["selected_by"]:
            names.setdefault(_label(results, row["selected_by"]), []).append(row["name"])
    each = [f"{key} for {listing(own)}" if len(names) > 1 else key for key, own in names.items()]
    return f" Each checkpoint was selected by validation {'; by '.join(each)}." if each else ""


def method(results: Results) -> str:
    folds = f", pooled over {results['folds']} folds" if results["folds"] else ""
    tests = (
        " Intervals and paired tests resample seeds and whole groups; p is Holm-corrected over the "
        f"{len(results['pairs'])} comparison(s) with the row that is best on validation."
    )
    return (
        f"Test scores: mean ± standard deviation over {results['seeds']} seed(s), on "
        f"{results['test_samples']:,} samples in {results['test_groups']:,} groups{folds}."
        f"{_selection(results)}{tests if results['pairs'] else ''}"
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
        | {key: row[key] for key in (*_COSTS, "finding", "selected_by")}
        | {"targets": len(results["targets"])}
        for row in results["rows"]
    ]
    keys = dict.fromkeys(key for record in records for key in record)
    columns = {
        key: ["" if record.get(key) is None else str(record[key]) for record in records]
        for key in keys
    }
    return to_csv({key: np.array(cells, dtype=object) for key, cells in columns.items()})


def _mean_curve(runs: Sequence[Sequence[float]]) -> tuple[list[int], list[float]]:
    """Epochs and the mean of the runs' values, until the first run stops."""
    epochs = min(map(len, runs))
    values = np.array([run[:epochs] for run in runs], dtype=float)  # an undefined one leaves a gap
    return list(range(1, epochs + 1)), values.mean(axis=0).tolist()


def _histories(row: Row) -> list[Sequence[Mapping[str, Any]]]:
    return [outcome.history for folds in row.complete for _, outcome in folds]


def _loss_terms(rows: Sequence[Row]) -> Topic:
    """A plot for each row whose loss has several terms."""
    figures, named = [], stems(row.name for row in rows)
    for row in rows:
        runs = [[record.get("losses", {}) for record in history] for history in _histories(row)]
        names = dict.fromkeys(name for run in runs for terms in run for name in terms)
        if curves := {n: _mean_curve([[t.get(n, 0) for t in run] for run in runs]) for n in names}:
            figure = plots.lines(curves, "epoch", "training loss")
            figures.append(Exhibit(f"loss-{named[row.name]}", row.name, figure))
    text = (
        "The weighted terms that add up to the training loss, "
        "as the mean of the runs until the first stops."
    )
    return Topic("Loss terms", figures, [text])


def _figures(results: Results, rows: Sequence[Row]) -> list[Exhibit]:
    metric, curves = results["metric"], {}
    scored = {row["name"]: row for row in results["rows"] if seeds_of(row, metric)}
    for row in rows:
        if row.name in scored and (histories := _histories(row)):
            curves[row.name] = _mean_curve([[r["valid"][metric] for r in h] for h in histories])
    if not curves:
        return []
    shown = _label(results, metric)
    means = {name: row["test"][metric]["mean"] for name, row in scored.items()}
    spans = {
        name: (means[name], row["interval"], row["test"][metric]["seeds"])
        for name, row in scored.items()
    }
    figures = [
        Exhibit(
            "intervals",
            "Means with 95% intervals; ticks are single seeds",
            plots.intervals(spans, f"test {shown}"),
        ),
        Exhibit(
            "learning",
            "Learning curves, as the mean of the runs until the first stops",
            plots.lines(curves, "epoch", f"validation {shown}"),
        ),
    ]
    for name, key, label in (
        ("parameters", "parameters", "parameters"),
        ("speed", "training_rate", "training samples a second"),
    ):
        if places := {n: (scored[n][key], means[n]) for n in curves if scored[n][key]}:
            figure = plots.points(places, label, f"test {shown}")
            figures.append(Exhibit(name, f"Score against {label}", figure))
    return figures


def _published(rows: Sequence[Row], catalog: Catalog) -> Section:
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
    return Section("Published figures", [caution], [table])


def _appendix(results: Results, rows: Sequence[Row], catalog: Catalog) -> list[Section]:
    pairs = [
        [p["better"], p["worse"], p["difference"], p["error"], p["p_holm"]]
        for p in results["pairs"]
    ]
    tuned = [
        [r.name, fold, json.dumps(v) if v else "defaults"]
        for r in rows
        for fold, v in enumerate(r.tuned)
    ]
    shown = [*(column["score"] for column in results["columns"]), *_shown(results)]
    definitions = [
        [key, results["definitions"][key]]
        for key in dict.fromkeys(key.partition(".")[0] for key in shown)
        if key in results["definitions"]
    ]
    sections = [
        Section("Tuned settings", (), [Table(["model", "fold", "settings"], tuned)]),
        _published(rows, catalog),
        Section("Metrics", (), [Table(["metric", "definition"], definitions)]),
        Section(
            "Tests against the best",
            (),
            [Table(["ahead", "behind", "difference", "standard error", "p (Holm)"], pairs)],
        ),
    ]
    return [section for section in sections if section.tables[0].rows]


def report_of(
    results: Results, rows: Sequence[Row], catalog: Catalog, more: Sequence[Topic]
) -> tuple[dict[str, str], list[Topic]]:
    """The study's `FILES`, and all of its page's topics, with `more` among them."""
    main, text = main_table(results), [method(results), *results["notes"]]
    tests = Exhibit("tests", "Intervals and tests.", score_table(results, beside=0, costs=False))
    costs = Exhibit("costs", "Speeds are samples a second, on one worker.", cost_table(results))
    topics = [
        Topic("Scores", [main, tests, *_figures(results, rows)], text),
        *more,
        _loss_terms(rows),
        Topic("Costs", [costs]),
    ]
    sections = [topic.section(PAPER) for topic in topics if topic.exhibits]
    paragraphs = "".join(f"\n{markdown_text(line)}\n" for line in [results["verdict"], *text])
    title = f"Comparison on {data_name(results)}"
    texts = (
        json.dumps(results, indent=2),
        _csv(results),
        score_table(results).markdown() + paragraphs,
        main.files(pdf=False)["scores.tex"].decode(),
        render(title, results["verdict"], [*sections, *_appendix(results, rows, catalog)]),
    )
    return dict(zip(FILES, texts, strict=True)), topics
