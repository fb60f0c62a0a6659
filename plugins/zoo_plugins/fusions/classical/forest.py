from collections.abc import Iterator, Mapping
from itertools import islice
from math import isqrt
from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from zoo.data import Array
from zoo.interfaces import Problem, Target
from zoo_plugins.fusions.classical.base import Classical, Learner
from zoo_plugins.fusions.classical.features import Bag, Design, Features
from zoo_plugins.fusions.classical.selection import Settings, descend
from zoo_plugins.fusions.classical.stored import fitted
from zoo_plugins.fusions.classical.trees import MAX_DEPTH, Tree, Trees
from zoo_plugins.fusions.classical.units import skewed

MAX_BYTES, MAX_LEAVES, MAX_ROWS = 48 * 2**20, 4096, 16_384
"""Of a forest, and of each of its trees."""

FLOOR = 1e-5
"""The least probability, which keeps the logits finite."""

_TRIAL_SHARE, _AT_ONCE = 6, 10
_MOST_COMPARED = 2**17
"""Rows times columns, for one split. A tree that tries more columns sees fewer rows."""
_MANY_OUTPUTS, _TOPICS, _FOLDS = 32, 32, 5


def word_projection(words: Any, values: Array, seed: int) -> tuple[Array, Array]:
    """[V, R] that reduces n-grams [N, V] to their main topics and to ridge estimates of `values`
    [N, K], and the N reduced rows. A row's own label has no part in its estimates."""
    from sklearn.linear_model import Ridge
    from sklearn.utils.extmath import randomized_svd

    def estimator(rows: Array) -> Array:
        ridge = Ridge(3.0, solver="lsqr").fit(words[rows], values[rows])
        return np.asarray(ridge.coef_.reshape(values.shape[1], -1).T)

    topics = randomized_svd(words, min(_TOPICS, *words.shape), n_iter=3, random_state=seed)[2].T
    if values.shape[1] > _MANY_OUTPUTS or len(values) < _FOLDS:
        return topics, words @ topics
    folds = np.random.default_rng(seed).permutation(len(values)) % _FOLDS
    estimates, estimators = np.zeros_like(values), [estimator(folds != k) for k in range(_FOLDS)]
    for fold, weights in enumerate(estimators):
        estimates[folds == fold] = words[folds == fold] @ weights
    return np.hstack([topics, np.mean(estimators, axis=0)]), np.hstack([words @ topics, estimates])


def evened(blocks: list[Array]) -> Array:
    """The blocks' columns, with a narrow block's repeated so that a wide one does not drown it."""
    share = sum(map(len, blocks)) // len(blocks)
    return np.concatenate([np.tile(own, max(1, share // len(own))) for own in blocks])


class ForestLearner(Learner):
    def __init__(self, target: Target, words: int, count: int, fixed: Settings) -> None:
        super().__init__(target)
        self.count, self.fixed, self.trees = count, fixed, Trees(target.outputs)
        self.projection = fitted(words, min(1, words))

    def _grow(
        self, matrix: Array, columns: Array, values: Array, seed: int, leaf: int, features: int
    ) -> Iterator[Tree]:
        """Trees on `matrix`, which holds these `columns`, until they fill `MAX_BYTES`."""
        from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

        classes = self.task == "classification"
        most = min(MAX_ROWS, max(MAX_LEAVES, _MOST_COMPARED // features))
        # With many classes, only pure leaves are small enough to store.
        most = MAX_LEAVES if classes and self.outputs > _MANY_OUTPUTS else most
        forest = (ExtraTreesClassifier if classes else ExtraTreesRegressor)(
            _AT_ONCE,
            max_depth=MAX_DEPTH,
            min_samples_leaf=leaf,
            max_features=features,
            max_leaf_nodes=MAX_LEAVES if min(most, len(matrix)) > MAX_LEAVES * leaf else None,
            bootstrap=len(matrix) > most,
            max_samples=most if len(matrix) > most else None,
            n_jobs=torch.get_num_threads(),
            random_state=np.random.RandomState(seed),
        )
        size, leaves = 0, dict[bytes, int]()
        while size < MAX_BYTES:
            forest.fit(matrix, values if classes or values.shape[1] > 1 else values[:, 0])
            for grown in forest.estimators_:
                tree = Tree.of(grown.tree_, columns, leaves)
                if classes:
                    shares = np.zeros((len(tree.leaves), self.outputs), np.float32)
                    shares[:, forest.classes_] = tree.leaves
                    tree = tree._replace(leaves=shares)
                size += tree.size
                yield tree

    def _with_words(self, train: Design, labels: Array, seed: int) -> Array:
        from scipy import sparse

        if not train.texts:
            return train.dense
        if self.task == "classification":
            labels = labels[:, None] == np.arange(self.outputs)
        values = self.units.fit(labels, True) if self.task == "regression" else labels
        words = sparse.hstack(train.texts, "csr")
        projection, reduced = word_projection(words, values.astype(np.float32), seed)
        self.store(projection=projection)
        return np.hstack([train.dense, reduced], dtype=np.float32)

    def fit(self, train: Design, valid: Design, problem: Problem, seed: int) -> Settings:
        from scipy import sparse

        labels, regression, seed = problem.train.values, self.task == "regression", seed % 2**32
        matrix, held_out = self._with_words(train, labels, seed), valid.dense
        if valid.texts:
            reduced = sparse.hstack(valid.texts, "csr") @ self.projection.cpu().numpy()
            held_out = np.hstack([held_out, reduced])
        batches = torch.from_numpy(held_out).to(self.projection.device).split(512)
        varies = matrix.min(axis=0) < matrix.max(axis=0)
        *blocks, marks = train.blocks
        blocks.append(np.arange(train.dense.shape[1], matrix.shape[1]))
        blocks = [own[varies[own]] for own in blocks if varies[own].any()]
        columns = np.append(evened(blocks), marks[varies[marks]]) if blocks else marks
        matrix = matrix.T[columns].T  # a split reads a column at a time

        def grow(leaf: int, features: int, log: bool = False) -> Iterator[Tree]:
            values = self.units.fit(labels, log) if regression else labels
            return self._grow(matrix, columns, values, seed, leaf, features)

        def attempt(**settings: Any) -> tuple[Any, tuple[list[Tree], Iterator[Tree]]]:
            growing = grow(**settings)
            self.trees.plant(trial := list(islice(growing, -(-self.count // _TRIAL_SHARE))))
            outputs = torch.cat([self._outputs(batch) for batch in batches])
            return problem.error(outputs.cpu().numpy()), (trial, growing)

        width, few = len(columns), isqrt(len(columns))
        most = max(few, _MOST_COMPARED // min(len(matrix), MAX_LEAVES))
        some = max(few, min(most, width // 3))
        axes: dict[str, list[Any]] = {
            "leaf": [self.fixed["leaf"]] if "leaf" in self.fixed else [1, 3, 10, 30],
            "features": sorted({few, some, min(most, width)}),
        }
        if "share" in self.fixed:
            axes["features"] = [max(1, round(self.fixed["share"] * width))]
        if regression:
            axes["log"] = [False, True] if skewed(labels).any() else [False]
        start = {"leaf": 3, "features": some, "log": True}
        start |= {} if regression else {"leaf": 1, "features": few}
        settings, _, (trial, growing) = descend(axes, start, attempt)
        self.trees.plant([*trial, *islice(growing, self.count - len(trial))])
        if regression:
            self.units.fit(labels, settings["log"])
        share = round(settings.pop("features") / width, 4)
        return settings | {"share": share, "trees": len(self.trees.roots)}

    def fits(self, features: Features) -> bool:
        words, reduced = self.projection.shape
        return words == features.sparse_width and self.trees.fits(
            features.width + reduced * (words > 0), self.count
        )

    def _outputs(self, features: Tensor) -> Tensor:
        means: Tensor = self.trees(features)
        if self.task == "regression":
            values: Tensor = self.units(means)
            return values
        logits = means.clamp(min=FLOOR).log()
        return logits - (1 - means).clamp(min=FLOOR).log() if self.task == "multilabel" else logits

    def forward(self, dense: Tensor, words: Bag | None) -> Tensor:
        """[B, F], and B sparse rows → values or logits [B, outputs]"""
        return self._outputs(
            torch.cat([dense, words.times(self.projection)], dim=1) if words else dense
        )


class Forest(Classical):
    """Extremely randomised trees on pooled features and reduced word n-grams, by scikit-learn.

    Settings that are left open are chosen on validation, with a sixth of the trees. So is whether
    a skewed positive number is fitted as its logarithm. A tree has at most 4,096 leaves, from at
    most 16,384 rows, and no more are grown once they fill 48 MB.
    """

    def __init__(
        self,
        widths: Mapping[str, int],
        *,
        trees: Annotated[int, Field(ge=1, le=5000), "number of trees"] = 300,
        leaf: Annotated[Annotated[int, Field(ge=1)] | None, "fewest rows in a leaf"] = None,
        share: Annotated[
            Annotated[float, Field(gt=0, le=1)] | None, "share of the features that a split tries"
        ] = None,
    ) -> None:
        super().__init__(widths)
        self.count, given = trees, {"leaf": leaf, "share": share}
        self.fixed = {key: value for key, value in given.items() if value is not None}

    def learner(self, target: Target) -> Learner:
        return ForestLearner(target, self.features.sparse_width, self.count, self.fixed)
