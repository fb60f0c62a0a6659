"""Which axis of the clips' arrays is time."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from zoo.data import Array


def _varies(sizes: Sequence[int], fewest: int) -> bool:
    """One file in another shape is a slip, and proves nothing."""
    counts = Counter(sizes)
    others = len(sizes) - counts.most_common(1)[0][1]
    return len(counts) >= fewest and others >= max(2, len(sizes) / 10)


def find_time_axis(shapes: Sequence[tuple[int, ...]], columns_are_vectors: bool) -> int | None:
    """Counted from the end, so that a batch axis of 1 does not matter. It is the axis whose length
    differs between files, or else the first. None for vectors."""
    rank = max(map(len, shapes))
    axes = list(zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True))
    long = [k - rank for k, sizes in enumerate(axes) if max(sizes) > 1]
    if len(long) > 1:
        differing = [k for k in long if len(set(axes[k])) > 1]
        varying = [k for k in differing if _varies(axes[k], 2)]
        # Beside two axes of features, even few files show which is time.
        return (varying or (differing if len(long) > 2 else []) or long)[0]
    if long and long[0] < -1:  # [T, 1]
        return None if columns_are_vectors and len(set(axes[long[0]])) == 1 else long[0]
    return -1 if long and _varies(axes[-1], 3) else None


def time_first(array: Array, axis: int | None) -> Array:
    """[T, D], or a vector [D]. Several steps in place of a vector stay as they are."""
    if axis is None:
        return array.ravel() if array.size == max(array.shape, default=1) else array
    array = array.reshape((1,) * (-axis - array.ndim) + array.shape)
    return np.moveaxis(array, axis, 0).reshape(array.shape[axis], -1)
