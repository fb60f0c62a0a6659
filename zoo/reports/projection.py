"""Vectors as a map in two dimensions."""

from collections.abc import Mapping

import numpy as np

from zoo.io.arrays import Array
from zoo.reports import plots
from zoo.reports.canvas import Svg

MOST_ROWS, _MOST_PANELS, _MOST_DIMENSIONS, _FEWEST_FOR_TSNE = 1500, 12, 50, 30


def _principal(vectors: Array, count: int) -> Array:
    """[N, D] → [N, count], with zeros beyond the rank."""
    left, sizes, _ = np.linalg.svd(vectors - vectors.mean(axis=0), full_matrices=False)
    return np.pad((left * sizes)[:, :count], ((0, 0), (0, max(0, count - len(sizes)))))


def places(vectors: Array) -> Array:
    """[N, D] → [N, 2] by t-SNE, or by principal components if there is little to unfold.
    A row of zeros stands for an absent modality, and gets NaN."""
    found, present = np.full((len(vectors), 2), np.nan), vectors.any(axis=1)
    if not present.any():
        return found
    distinct, copies = np.unique(vectors[present].astype(np.float64), axis=0, return_inverse=True)
    if len(distinct) < _FEWEST_FOR_TSNE or distinct.shape[1] <= 2:
        flat = _principal(distinct, 2)
    else:
        from sklearn.manifold import TSNE

        reduced = _principal(distinct, min(_MOST_DIMENSIONS, distinct.shape[1]))
        tsne = TSNE(perplexity=min(30, len(distinct) / 4), max_iter=500, random_state=0)
        flat = tsne.fit_transform(reduced / np.abs(reduced).max())
    found[present] = flat[copies.ravel()]
    return found


def projected(vectors: Mapping[str, Array], colours: Array, meaning: str) -> Svg:
    """A panel for each name's vectors [N, D], of a seeded sample of at most `MOST_ROWS` rows."""
    rows = np.sort(np.random.default_rng(0).permutation(len(colours))[:MOST_ROWS])
    panels = {name: places(own[rows]) for name, own in list(vectors.items())[:_MOST_PANELS]}
    return plots.maps(panels, colours[rows], meaning)
