"""Which tables and figures a comparison gets, for its tasks and for what was asked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from zoo.model.embeddings import embed_rows
from zoo.model.inference import INFERENCE_BATCH
from zoo.reports.exhibits import Exhibit, Topic, stems
from zoo.reports.projection import MOST_ROWS, projected
from zoo.reports.scores import ScoreColumn
from zoo.studies.answers import Answers, answers_of
from zoo.studies.paper import classes, errors, robustness
from zoo.studies.paper.saved import model_of, or_left_out
from zoo.studies.paper.table import Results, by_name, heading_of, look_of, seeds_of
from zoo.studies.results import Row
from zoo.studies.scoring import Scoring
from zoo.training.fitting import fitted_fusion

_MOST_DRAWN = 12


@dataclass(frozen=True)
class Extras:
    """What takes time. `paper` is PDF files, every model's errors, and the embeddings."""

    paper: bool = False
    robustness: bool = False


def _ending(exhibits: Iterable[Exhibit], stem: str) -> list[Exhibit]:
    return [replace(own, name=f"{own.name}-{stem}") for own in exhibits]


def _ranked(results: Results, rows: Sequence[Row]) -> list[Row]:
    """The finished rows that share the best one's test set, from the best on validation down."""
    metric, sign = results["metric"], results["tested"]["sign"]
    means = {own["name"]: own["valid"].get(metric, {}).get("mean") for own in results["rows"]}
    ranked = sorted(
        (row for row in rows if row.complete),
        key=lambda row: float("inf") if (mean := means[row.name]) is None else -sign * mean,
    )
    return [row for row in ranked if row.test_set == ranked[0].test_set]


def _by_target(results: Results) -> list[Exhibit]:
    """The scores of the main table, which are means over the targets, for each of them."""
    rows, exhibits = results["rows"], []
    named = stems(column["score"] for column in results["columns"])
    for column in (own for own in results["columns"] if own["score"] != "auc"):  # as each label's
        keys = {name: f"{column['score']}.{name}" for name in results["targets"]}
        if len(keys) > 1 and all(any(key in row["test"] for row in rows) for key in keys.values()):
            look = look_of(column)._replace(variant="")
            columns = [
                ScoreColumn(
                    look._replace(heading=name), column["sign"], [seeds_of(r, key) for r in rows]
                )
                for name, key in keys.items()
            ]
            caption = f"{heading_of(column)} for each target{', in percent' * column['share']}."
            name, models = f"targets-{named[column['score']]}", [row["name"] for row in rows]
            exhibits.append(by_name(name, caption, "Target", models, columns))
    return exhibits


def _of_all(models: dict[str, Answers], drawn: Sequence[str], extras: Extras) -> list[Topic]:
    """For one task. The figures have the models that are `drawn`."""
    if models[drawn[0]].target.task == "regression":
        return []
    few = {name: own for name, own in models.items() if name in drawn}
    curves = classes.calibration(models, few) + (classes.roc_curves(few) if extras.paper else [])
    text = [f"The figures show the {len(few)} rows that are best on validation."] * (models != few)
    return [Topic("Each class", classes.each_class(models)), Topic("Probabilities", curves, text)]


def _errors(name: str, stem: str, answers: Answers) -> Topic:
    if answers.target.task == "regression":
        overview = [errors.predicted_against_true(name, answers)]
    else:
        overview = classes.confusion(name, answers)
    exhibits = _ending([*overview, *errors.worst_errors(name, answers)], stem)
    return Topic(f"Errors of {name}", exhibits)


def _from_predictions(rows: Sequence[Row], ranked: Sequence[Row], extras: Extras) -> list[Topic]:
    """Errors are shown for the best of the models that were asked for, or for all of them."""
    answers, named = {row.name: answers_of(row) for row in rows}, stems(row.name for row in rows)
    models = [row.name for row in ranked if row.role == "model"] or [ranked[0].name]
    drawn, topics = [row.name for row in ranked[:_MOST_DRAWN]], []
    tasks = stems(own.target.names[0] for own in answers[drawn[0]])
    for number, (task, stem) in enumerate(tasks.items()):
        own = {name: of_row[number] for name, of_row in answers.items()}
        if not len(own[drawn[0]].rows):
            continue
        found = _of_all(own, drawn, extras)
        found += [_errors(n, named[n], own[n]) for n in (models if extras.paper else models[:1])]
        if len(tasks) > 1:
            found = [Topic(f"{t.title}: {task}", _ending(t.exhibits, stem), t.text) for t in found]
        topics += found
    return topics


def _embeddings(row: Row) -> Topic:
    (run, _), experiment = row.complete[0][0], row.experiments[0]
    rows = experiment.rows["test"]
    found = embed_rows(model_of(run, experiment), experiment.dataset, rows, INFERENCE_BATCH)
    caption = (
        f"What the first seed of {row.name} makes of {min(len(rows), MOST_ROWS):,} test rows, by "
        f"t-SNE and coloured by {found.meaning}. Only nearness means anything."
    )
    figure = projected(found.vectors, found.colours, found.meaning)
    return Topic("Embeddings", [Exhibit("embeddings", caption, figure)])


def topics_of(
    results: Results, rows: Sequence[Row], scoring: Scoring, extras: Extras
) -> list[Topic]:
    if not (ranked := _ranked(results, rows)):
        return []
    kept = [row for row in rows if row in ranked]
    topics = [Topic("Each target", _by_target(results)), *_from_predictions(kept, ranked, extras)]
    models, catalog = [row for row in ranked if row.role == "model"], rows[0].experiments[0].catalog
    if extras.robustness:
        curves = robustness.curves_of([row for row in kept if row in models], scoring)
        drawn = [row.name for row in kept if row in models[:_MOST_DRAWN]]
        topics.append(Topic("Robustness", robustness.exhibits_of(curves, drawn, results["tested"])))
    networks = [row for row in models if not fitted_fusion(row.experiments[0].config, catalog)]
    if extras.paper and networks:
        with or_left_out("the embeddings"):
            topics.append(_embeddings(networks[0]))
    return [topic for topic in topics if topic.exhibits]
