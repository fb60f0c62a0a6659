"""Where a model is wrong: predicted against true, and its worst rows with their text."""

from collections.abc import Sequence

import numpy as np

from zoo.io.arrays import Array
from zoo.reports import plots
from zoo.reports.exhibits import Exhibit
from zoo.reports.tables import Table
from zoo.studies.answers import Answers

_SHOWN, _KEPT, _MOST_LETTERS, _MOST_PANELS = 15, 500, 160, 20

Ranked = tuple[Array, dict[str, Sequence[object]]]
"""The numbers [n] of the worst rows, and columns about them."""


def predicted_against_true(model: str, answers: Answers) -> Exhibit:
    """Of one seed, since the mean of several would look better than any of them is."""
    several = len(answers.names) > 1
    columns = zip(answers.names[:_MOST_PANELS], answers.truth.T, answers.scores[0].T, strict=False)
    panels = {name * several: (y, p) for name, y, p in columns}
    table = {"id": answers.dataset.ids[answers.rows]}
    table |= answers.target.named("label", answers.truth)
    table |= answers.target.named("prediction", answers.scores[0])
    return Exhibit(
        "predicted",
        f"Predicted against true for the first seed of {model}.",
        plots.agreement(panels, "true", "predicted"),
        Table(list(table), list(zip(*table.values(), strict=True))),
    )


def _worst(badness: Array) -> Array:
    order = np.argsort(-badness, kind="stable")[:_KEPT]
    return np.asarray(order[badness[order] > 0])


def _of_numbers(answers: Answers) -> Ranked:
    """With several targets, by the one that is furthest off in its own deviations."""
    errors, spread = np.abs(answers.scores - answers.truth).mean(axis=0), answers.truth.std(axis=0)
    relative = errors / np.where(spread > 0, spread, 1)
    rows = _worst(relative.max(axis=1))
    cells = rows, relative[rows].argmax(axis=1)
    target = {"Target": [answers.names[k] for k in cells[1]]} if answers.names[1:] else {}
    return rows, {
        **target,
        "Label": answers.truth[cells].tolist(),
        "Predicted": answers.scores.mean(axis=0)[cells].tolist(),
        "Error": errors[cells].tolist(),
    }


def _of_classes(answers: Answers) -> Ranked:
    """Wrong in the most seeds, and then with the least probability for the truth."""
    wrong = answers.guesses != answers.truth
    chance = answers.scores[:, np.arange(len(answers.truth)), answers.truth].mean(axis=0)
    rows = _worst(wrong.sum(axis=0) - chance.astype(np.float64) / 2)
    mistaken = (np.bincount(answers.guesses[wrong[:, n], n]).argmax() for n in rows)
    return rows, {
        "Label": [answers.names[k] for k in answers.truth[rows]],
        "Predicted": [answers.names[k] for k in mistaken],
        "P(label)": [f"{p:.3f}" for p in chance[rows]],
        "Seeds wrong": wrong.sum(axis=0)[rows].tolist(),
    }


def _of_labels(answers: Answers) -> Ranked:
    """With the most wrong labels, and then the probabilities that are furthest off."""
    wrong = (answers.guesses != answers.present).sum(axis=(0, 2))
    rows = _worst(wrong - 1 + np.abs(answers.scores - answers.present).mean(axis=(0, 2)))
    names = np.array(answers.names, dtype=object)
    said = answers.guesses[:, rows].mean(axis=0) >= 0.5
    return rows, {
        "Labels": [", ".join(names[own]) or "none" for own in answers.present[rows]],
        "Predicted": [", ".join(names[own]) or "none" for own in said],
        "Wrong": (wrong[rows] / len(answers.guesses)).tolist(),
    }


def worst_errors(model: str, answers: Answers) -> list[Exhibit]:
    rank = {"regression": _of_numbers, "classification": _of_classes, "multilabel": _of_labels}
    rows, about = rank[answers.target.task](answers)
    texts = [answers.text(number) for number in rows]
    columns = {"Id": answers.dataset.ids[answers.rows[rows]].tolist(), **about}
    cut = [t if len(t) <= _MOST_LETTERS else f"{t[:_MOST_LETTERS]}…" for t in texts]

    def table(shown: list[str], most: int) -> Table:
        own = columns | ({"Text": shown} if any(texts) else {})
        return Table(list(own), list(zip(*own.values(), strict=True))[:most])

    seeds = f", over {len(answers.scores)} seeds" * (len(answers.scores) > 1)
    more = f" The CSV file has {len(rows)}." * (len(rows) > _SHOWN)
    caption = f"The worst errors of {model}{seeds}.{more}"
    return [Exhibit("errors", caption, table(cut, _SHOWN), table(texts, _KEPT))] if texts else []
