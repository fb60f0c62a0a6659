"""The table of results, as a benchmark's papers set it."""

from collections.abc import Mapping, Sequence
from typing import Any

from zoo.metrics import Column
from zoo.reports.exhibits import Exhibit
from zoo.reports.scores import ScoreColumn, score_table
from zoo.reports.tables import Table
from zoo.studies.scoring import PARAMETERS

Results = Mapping[str, Any]

MARKS = {"worse": "†", "better": "‡"}
_MOST_COLUMNS, _MOST_ROWS, _MOST_MODELS = 7, 40, 6


def data_name(results: Results) -> str:
    return f"{results['data']}{' (synthetic)' * ('synthetic' in results['layout'])}"


def shown_name(row: Results) -> str:
    failed = sum(run["status"] == "failed" for run in row["runs"])
    if not failed:
        return str(row["name"])
    return f"{row['name']} ({failed} failed)" if row["test"] else f"{row['name']} (failed)"


def look_of(column: Results) -> Column:
    return Column(column["heading"], column["share"], column["variant"])


def heading_of(column: Results) -> str:
    return f"{column['heading']} {column['variant']}".strip()


def seeds_of(row: Results, score: str) -> list[float]:
    if score == PARAMETERS:
        return [row[score]] if row[score] else []
    return list(row["test"].get(score, {}).get("seeds", []))


def column_of(results: Results, rows: Sequence[Results], column: Results) -> ScoreColumn:
    """The tested score carries the marks. A row with other test rows cannot be the best."""
    tested = column["score"] == results["metric"]
    return ScoreColumn(
        look_of(column),
        column["sign"],
        [seeds_of(row, column["score"]) for row in rows],
        [MARKS.get(row["finding"], "") if tested else "" for row in rows],
        [row["finding"] != "not tested" for row in rows],
    )


def rules_of(rows: Sequence[Results]) -> list[int]:
    """Between the models and the baselines."""
    return [k for k in range(1, len(rows)) if rows[k - 1]["role"] == "model" != rows[k]["role"]]


def legend(rows: Sequence[Results], metric: str, best: str) -> str:
    """What the marks that these rows carry mean."""
    found = {row["finding"] for row in rows}
    marks = [f"{mark} significantly {word}" for word, mark in MARKS.items() if word in found]
    text = f" {' or '.join(marks)} in {metric} than {best} (Holm-corrected p < 0.05)."
    return text if marks else ""


def main_table(results: Results) -> Exhibit:
    rows, columns = results["rows"], results["columns"]
    names = [shown_name(row) for row in rows]
    if results["metric"] not in [column["score"] for column in columns]:
        names = [n + MARKS.get(row["finding"], "") for n, row in zip(names, rows, strict=True)]
    shown = [column_of(results, rows, column) for column in columns]
    seeds, targets = results["seeds"], len(results["targets"])
    means = any(
        f"{c['score']}.{results['targets'][-1]}" in r["test"] for c in columns for r in rows
    )
    best = f"{results['best_on_validation']}, which is best on validation"
    caption = (
        f"Test scores on {data_name(results)}"
        + f", averaged over {targets} targets" * (means and targets > 1)
        + (f": mean ± standard deviation over {seeds} seeds." if seeds > 1 else ", of one seed.")
        + " Shares are in percent." * any(column["share"] for column in columns)
        + " The best is bold."
        + legend(rows, heading_of(results["tested"]), best)
    )
    return Exhibit("scores", caption, score_table("Model", names, shown, rules_of(rows)))


def by_name(
    name: str, caption: str, corner: str, models: Sequence[str], columns: Sequence[ScoreColumn]
) -> Exhibit:
    """A score of each class or target, in `columns` with a value for each of the `models`. Many
    are turned into rows, and very many are abridged."""
    whole = score_table("Model", models, columns)
    if len(columns) <= _MOST_COLUMNS:
        return Exhibit(name, caption, whole)
    rows = [[header, *cells] for header, cells in zip(whole.headers, whole.columns, strict=True)][
        1:
    ]
    turned = Table([corner, *models], rows)
    if len(rows) <= _MOST_ROWS and len(models) <= _MOST_MODELS:
        return Exhibit(name, caption, turned)
    if len(rows) > _MOST_ROWS:
        hardest = sorted(range(len(rows)), key=lambda k: _merit(columns[k]))[: _MOST_ROWS // 2]
        rows, caption = [rows[k] for k in hardest], f"{caption} Only the {len(hardest)} hardest."
    caption += f" Only the first {_MOST_MODELS} models." * (len(models) > _MOST_MODELS)
    abridged = Table(turned.headers[: _MOST_MODELS + 1], [row[: _MOST_MODELS + 1] for row in rows])
    return Exhibit(name, f"{caption} The CSV file has all.", abridged, turned)


def _merit(column: ScoreColumn) -> float:
    values = [column.sign * value for own in column.values for value in own]
    return sum(values) / len(values) if values else float("inf")
