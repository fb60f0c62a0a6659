"""A row's test predictions beside the truth, task by task, with its folds pooled."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.data.dataset import Dataset
from zoo.io.arrays import Array
from zoo.studies.results import Row
from zoo.tasks import Classification, Target
from zoo.tasks.labels import class_names


@dataclass(frozen=True, eq=False)
class Answers:
    """Of S seeds, for N `rows` of `dataset`, and K `names` of classes, labels or targets.

    `scores` [S, N, K] holds values or probabilities. For classes, `truth` [N] and `guesses` [S, N]
    are numbers among the names. Otherwise they are [N, K] and [S, N, K].
    """

    target: Target
    names: tuple[str, ...]
    dataset: Dataset
    rows: Array
    truth: Array
    scores: Array
    guesses: Array

    @property
    def present(self) -> Array:
        """[N, K], true for each row's class or labels."""
        if self.truth.ndim > 1:
            return self.truth > 0.5
        return np.asarray(self.truth[:, None] == np.arange(len(self.names)))

    def text(self, number: int) -> str:
        """What was said or written in one of the rows, if the data has that."""
        row, whole = self.rows[number], self.dataset.whole
        if self.dataset.transcripts is not None and self.dataset.transcripts[row]:
            return str(self.dataset.transcripts[row])
        modalities = {**self.dataset.modalities, **whole.modalities}.values()
        return " / ".join(text for m in modalities if m.kind == "raw_text" for text in m[row])


@dataclass(frozen=True, eq=False)
class _Piece:
    """One run's answers to one task."""

    target: Target
    dataset: Dataset
    rows: Array
    labels: Array
    predictions: Array


def _true_classes(piece: _Piece) -> Array:
    """Their names, also of those that the run has never seen."""
    names = class_names(piece.dataset.labels_for(piece.target, piece.rows)).astype(object)
    known = piece.target.learnable(piece.labels)
    names[known] = np.array(piece.target.classes, dtype=object)[piece.labels[known]]
    return names


def _of_classes(seeds: Sequence[Sequence[_Piece]]) -> tuple[tuple[str, ...], Array, Array, Array]:
    """Folds may differ in their classes, so they are matched by name."""
    truth = np.concatenate([_true_classes(piece) for piece in seeds[0]])
    classes = (name for piece in seeds[0] for name in piece.target.classes)
    numbers = {name: k for k, name in enumerate(dict.fromkeys([*classes, *truth]))}
    scores = np.zeros((len(seeds), len(truth), len(numbers)), np.float32)
    guesses = np.zeros(scores.shape[:2], np.int64)
    for seed, folds in enumerate(seeds):
        start = 0
        for piece in folds:
            assert isinstance(piece.target, Classification)
            own, stop = (
                np.array([numbers[c] for c in piece.target.classes]),
                start + len(piece.rows),
            )
            scores[seed, start:stop][:, own] = piece.predictions
            guesses[seed, start:stop], start = own[piece.target.decide(piece.predictions)], stop
    return tuple(numbers), np.array([numbers[name] for name in truth], np.int64), scores, guesses


def _pooled(seeds: Sequence[Sequence[_Piece]]) -> Answers:
    first, rows = seeds[0][0], np.concatenate([piece.rows for piece in seeds[0]])
    if first.target.classes:
        names, truth, scores, guesses = _of_classes(seeds)
        return Answers(first.target, names, first.dataset, rows, truth, scores, guesses)

    def guess(piece: _Piece) -> Array:
        return piece.target.answers(piece.target.decode(piece.predictions)).reshape(
            piece.labels.shape
        )

    truth = np.concatenate([piece.target.decode(piece.labels) for piece in seeds[0]])
    scores = np.stack([np.vstack([p.target.decode(p.predictions) for p in own]) for own in seeds])
    guesses = np.stack([np.vstack([guess(piece) for piece in own]) for own in seeds])
    return Answers(first.target, first.target.names, first.dataset, rows, truth, scores, guesses)


def answers_of(row: Row) -> list[Answers]:
    """For each task of a row that has finished a seed."""
    labels = [experiment.labels("test") for experiment in row.experiments]
    pieces = [
        [
            [
                _Piece(task, experiment.dataset, experiment.rows["test"][known], y, p)
                for task, known, y, p in target.each_task(truth, predictions)
            ]
            for experiment, truth, (target, predictions) in zip(
                row.experiments, labels, folds, strict=True
            )
        ]
        for folds in row.test_predictions()
    ]
    return [
        _pooled([[tasks[number] for tasks in folds] for folds in pieces])
        for number in range(len(pieces[0][0]))
    ]
