"""Several data sets' comparisons as one: each model's scores side by side, and its mean rank."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from zoo.errors import listing
from zoo.metrics import Column
from zoo.reports import plots
from zoo.reports.exhibits import Exhibit, Topic
from zoo.reports.page import render
from zoo.reports.scores import ScoreColumn, score_table
from zoo.reports.tables import Table, markdown_text
from zoo.studies import statistics
from zoo.studies.paper import table as paper
from zoo.studies.paper.folder import NAME as PAPER
from zoo.studies.paper.table import Results
from zoo.studies.report import FILES


def _rows(study: Results) -> dict[str, Results]:
    return {row["name"]: row for row in study["rows"] if row["role"] != "constant"}


def _merit(study: Results, name: str) -> float:
    seeds = paper.seeds_of(_rows(study)[name], study["metric"])
    return float(study["tested"]["sign"] * np.mean(seeds)) if seeds else np.nan


def _verdict(rows: list[dict[str, Any]], count: int, critical: float | None) -> str:
    first, *others = sorted(rows, key=lambda row: row["mean_rank"])
    if critical is None:
        return f"{first['name']} is the only row on every data set, so nothing is ranked."
    level = [row["name"] for row in rows if row["mean_rank"] == first["mean_rank"]]
    lead = f"{listing(level)} {'share' if level[1:] else 'has'} the best mean rank"
    lead += f" on {count} data sets, {first['mean_rank']:.2f}."
    behind = [row["name"] for row in others if row["mean_rank"] - first["mean_rank"] > critical]
    if behind:
        return f"{lead} By their ranks, these are behind: {listing(behind)}."
    return f"{lead} On so few data sets, the ranks alone show no row to be behind."


def ranked(studies: Mapping[str, Results], reports: Mapping[str, str]) -> dict[str, Any]:
    """Of the rows that every data set has, by the test mean of each one's own metric. `reports`
    names the folder of each data set's files."""
    first = _rows(next(iter(studies.values())))
    names = [name for name in first if all(name in _rows(own) for own in studies.values())]
    ranks = {
        data: statistics.ranks(np.array([_merit(study, name) for name in names]))
        for data, study in studies.items()
    }
    rows = [
        {
            "name": name,
            "role": first[name]["role"],
            "ranks": {data: float(own[k]) for data, own in ranks.items()},
            "mean_rank": float(np.mean([own[k] for own in ranks.values()])),
        }
        for k, name in enumerate(names)
    ]
    critical = statistics.critical_difference(len(names), len(studies)) if names[1:] else None
    finished = any(study["best_on_validation"] for study in studies.values())
    return {
        "data": list(studies),
        "verdict": _verdict(rows, len(studies), critical) if finished else "Nothing is ranked.",
        "critical_difference": critical,
        "rows": rows,
        "reports": dict(reports),
        "studies": dict(studies),
    }


def main_table(results: Results, all_columns: bool = False) -> Exhibit:
    """Each data set's tested score, or `all_columns` of its own table."""
    names, columns, marked = [row["name"] for row in results["rows"]], [], list[Results]()
    for study in results["studies"].values():
        rows = [_rows(study)[name] for name in names]
        for own in study["columns"] if all_columns else [study["tested"]]:
            look = Column(paper.data_name(study), own["share"], paper.heading_of(own))
            columns.append(replace(paper.column_of(study, rows, own), look=look))
            marked += rows if own["score"] == study["metric"] else []
    means = [[row["mean_rank"]] for row in results["rows"]]
    columns.append(ScoreColumn(Column("Mean rank"), -1, means, decimals=2))
    caption = (
        "Test scores: mean ± standard deviation over seeds, with shares in percent. The best is "
        "bold. A row without a score ranks last."
    ) + paper.legend(marked, "that score", "the row that is best on that data's validation")
    table = score_table("Model", names, columns, paper.rules_of(results["rows"]))
    return Exhibit("scores", caption, table)


def _whole_table(results: Results) -> Table:
    headers, rows = ["model", "mean_rank"], [[r["name"], r["mean_rank"]] for r in results["rows"]]
    for data, study in results["studies"].items():
        metric = study["metric"]
        headers += [f"{data} {metric}", f"{data} {metric}_sd", f"{data} rank"]
        for cells, row in zip(rows, results["rows"], strict=True):
            score = _rows(study)[row["name"]]["test"].get(metric, {})
            cells += [score.get("mean"), score.get("sd"), row["ranks"][data]]
    return Table(headers, rows)


def _figure(results: Results) -> Exhibit:
    half, count = (results["critical_difference"] or 0) / 2, len(results["rows"])
    spans = {
        row["name"]: (
            mean := row["mean_rank"],
            [max(1, mean - half), min(count, mean + half)],
            list(row["ranks"].values()),
        )
        for row in results["rows"]
    }
    caption = (
        "Mean ranks; ticks are single data sets. Rows differ by Nemenyi's test at 5% if their "
        "bars do not overlap."
    )
    return Exhibit("ranks", caption, plots.intervals(spans, "rank, from 1 for the best"))


def report_of(results: Results, all_columns: bool) -> tuple[dict[str, str], list[Topic]]:
    """The study's `FILES`, and the topics that are its own and no single data set's."""
    main = main_table(results, all_columns)
    topics = [Topic("Scores and ranks", [main, _figure(results)])]
    sections = [topics[0].section(PAPER)]
    for data, study in results["studies"].items():
        folder = results["reports"][data]
        topic = Topic(data, [paper.main_table(study)], [study["verdict"], *study["notes"]])
        links = {f"All results on {data}": f"{folder}/report.html"}
        sections.append(replace(topic.section(f"{folder}/{PAPER}"), links=links))
    assert isinstance(main.content, Table)
    paragraphs = "".join(f"\n{markdown_text(t)}\n" for t in (results["verdict"], main.caption))
    texts = (
        json.dumps(results, indent=2),
        _whole_table(results).csv(),
        main.content.markdown() + paragraphs,
        main.files(pdf=False)["scores.tex"].decode(),
        render(f"Comparison on {listing(results['data'], 6)}", results["verdict"], sections),
    )
    return dict(zip(FILES, texts, strict=True)), topics
