"""For classes and labels: each one's F1 and AUC, confusions, and calibration."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from zoo import metrics
from zoo.io.arrays import Array
from zoo.metrics import Column
from zoo.reports import plots
from zoo.reports.exhibits import Exhibit
from zoo.reports.scores import ScoreColumn, score_table
from zoo.reports.tables import Cell, Table
from zoo.studies.answers import Answers
from zoo.studies.paper.table import by_name
from zoo.tasks.curves import BINS, Reliability, roc

Models = Mapping[str, Answers]

_MOST_TABULATED, _MOST_DRAWN, _MOST_LISTED, _MOST_PAIRS, _MOST_LABELS = 12, 200, 1000, 20, 40
_FEWEST_IN_A_BIN = 5


def _counts(answers: Answers) -> tuple[Array, Array, Array]:
    """[S, K] each: the rows that have a class or label, that are said to, and both."""
    if answers.truth.ndim > 1:
        has, said = np.broadcast_arrays(answers.present, answers.guesses > 0)
        return has.sum(axis=1), said.sum(axis=1), (has & said).sum(axis=1)
    truth, size = answers.truth, len(answers.names)
    counts = [
        [np.bincount(own, minlength=size) for own in (truth, guess, truth[truth == guess])]
        for guess in answers.guesses
    ]
    has, said, both = np.stack(counts, axis=1)
    return has, said, both


def _f1(answers: Answers) -> list[list[float]]:
    """For each name its defined scores [seeds], as in the next function."""
    has, said, both = _counts(answers)
    pairs = zip(both.T, (has + said).T, strict=True)
    return [list(2 * right[claimed > 0] / claimed[claimed > 0]) for right, claimed in pairs]


def _auc(answers: Answers) -> list[list[float]]:
    return [
        [area for own in chances if (area := metrics.auc(truth, own)) is not None]
        for truth, chances in zip(answers.present.T, answers.scores.transpose(2, 0, 1), strict=True)
    ]


def each_class(models: Models) -> list[Exhibit]:
    first = next(iter(models.values()))
    what, exhibits = "class" if first.target.classes else "label", []
    for heading, scores_of in (("F1", _f1), ("AUC", _auc))[
        : 1 + (len(first.names) <= _MOST_LISTED)
    ]:
        found = [dict(zip(own.names, scores_of(own), strict=True)) for own in models.values()]
        columns = [
            ScoreColumn(Column(name, share=True), 1, [own.get(name, []) for own in found])
            for name in first.names
        ]
        caption = f"{heading} of each {what} against its absence, in percent."
        name = f"{heading.lower()}-by-{what}"
        exhibits.append(by_name(name, caption, what.capitalize(), list(models), columns))
    return exhibits


def _claims(answers: Answers) -> tuple[Array, Array]:
    """By seed, whether each claim holds, and its probability: that of the likeliest class, or of
    each label."""
    if answers.truth.ndim > 1:
        return np.broadcast_to(answers.present, answers.scores.shape), answers.scores
    return answers.scores.argmax(axis=2) == answers.truth, answers.scores.max(axis=2)


def _brier(answers: Answers) -> list[float]:
    """Summed over classes, but averaged over labels."""
    present, labels = answers.present, 1 if answers.truth.ndim == 1 else len(answers.names)
    return [float(np.square(own - present).sum(axis=1).mean() / labels) for own in answers.scores]


def calibration(models: Models, drawn: Models) -> list[Exhibit]:
    """A table of `models`, and a figure of those that are `drawn`."""
    classes = next(iter(models.values())).target.classes
    claim = "the likeliest class" if classes else "each label"
    errors = [
        [Reliability.of(*seed).error for seed in zip(*_claims(own), strict=True)]
        for own in models.values()
    ]
    columns = [
        ScoreColumn(Column("ECE", share=True), -1, errors),
        ScoreColumn(Column("Brier"), -1, [_brier(own) for own in models.values()]),
    ]
    curves = {}
    for name, own in drawn.items():
        bins = Reliability.of(*_claims(own))
        full = bins.counts >= min(_FEWEST_IN_A_BIN * len(own.scores), bins.counts.max())
        curves[name] = (bins.claimed[full].tolist(), bins.held[full].tolist())
    x, y = f"probability of {claim}", "share that is true"
    return [
        Exhibit(
            "calibration",
            f"Expected calibration error of {claim} in {BINS} bins, in percent, and Brier score.",
            score_table("Model", list(models), columns),
        ),
        Exhibit(
            "calibration",
            "Reliability, with the seeds pooled. Points beneath the diagonal are overconfident.",
            plots.lines(curves, x, y, markers=True, diagonal=True),
        ),
    ]


def roc_curves(models: Models) -> list[Exhibit]:
    rates, curves = np.linspace(0, 1, 201), {}
    for name, own in models.items():
        present, binary = own.present, len(own.target.classes) == len(own.names) == 2
        kept = [k for k in range(binary, len(own.names)) if 0 < present[:, k].mean() < 1]
        if kept and len(own.names) <= _MOST_DRAWN:
            found = [roc(present[:, k], seed[:, k], rates) for seed in own.scores for k in kept]
            curves[name] = ([0.0, *rates], [0.0, *np.mean(found, axis=0)])
    if not curves:
        return []
    figure = plots.lines(curves, "false positive rate", "true positive rate", diagonal=True)
    return [Exhibit("roc", "ROC curves, as the mean over seeds and classes or labels.", figure)]


def _label_outcomes(answers: Answers, of: str) -> Exhibit:
    has, said, both = (counts.sum(axis=0) for counts in _counts(answers))
    neither = answers.guesses[:, :, 0].size - has - said + both
    counts = np.stack([both, has - both, said - both, neither], axis=1).tolist()
    headers = ["Label", "True positive", "False negative", "False positive", "True negative"]
    rows = [[name, *own] for name, own in zip(answers.names, counts, strict=True)]
    worst = [rows[k] for k in np.argsort(2 * both - has - said, kind="stable")[:_MOST_LABELS]]
    if len(worst) == len(rows):
        return Exhibit("confusion", f"Answers of {of}.", Table(headers, rows))
    caption = f"The labels with the most errors of {of}. The CSV file has all."
    return Exhibit("confusion", caption, Table(headers, worst), Table(headers, rows))


def _confused_pairs(answers: Answers, pairs: Array, counts: Array, of: str) -> Exhibit:
    support = np.bincount(answers.truth) * len(answers.guesses)
    rows = [
        [answers.names[true], answers.names[said], int(count), f"{count / support[true]:.0%}"]
        for count, true, said in np.vstack([counts, pairs]).T[np.argsort(-counts, kind="stable")]
        if true != said
    ]
    headers = ["True", "Predicted", "Count", "Of the true class"]
    caption = f"The commonest confusions of {of}. The CSV file has all."
    return Exhibit(
        "confused-pairs", caption, Table(headers, rows[:_MOST_PAIRS]), Table(headers, rows)
    )


def confusion(model: str, answers: Answers) -> list[Exhibit]:
    """A matrix as a table and a figure. The more classes there are, the less of it is shown."""
    seeds, size = len(answers.guesses), len(answers.names)
    of = model + f", summed over {seeds} seeds" * (seeds > 1)
    if answers.truth.ndim > 1:
        return [_label_outcomes(answers, of)]
    codes, counts = np.unique(answers.truth * size + answers.guesses, return_counts=True)
    pairs = np.stack(np.divmod(codes, size))
    if size > _MOST_DRAWN:
        return [_confused_pairs(answers, pairs, counts, of)]
    matrix = np.zeros((size, size), np.int64)
    matrix[tuple(pairs)] = counts
    support = matrix.sum(axis=1, keepdims=True)
    shares = matrix / np.where(support > 0, support, np.nan)
    figure = Exhibit(
        "confusion",
        f"Confusion matrix of {of}, in percent of each true class.",
        plots.matrix(shares, answers.names, "predicted", "true"),
    )
    rows = [
        [name, *(Cell(str(n), shade=n and share) for n, share in zip(own, row, strict=True))]
        for name, own, row in zip(answers.names, matrix.tolist(), shares.tolist(), strict=True)
    ]
    whole = Table(["True", *answers.names], rows)
    if size > _MOST_TABULATED:
        return [_confused_pairs(answers, pairs, counts, of), replace(figure, whole=whole)]
    table = Table(whole.headers, rows, ["", *["Predicted"] * size])
    return [Exhibit("confusion", f"Confusion matrix of {of}.", table, whole), figure]
