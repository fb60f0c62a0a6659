"""Finding the real steps in padded arrays."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from zoo.data.modality import Modality, as_float32
from zoo.errors import ZooError
from zoo.target import Array

Side = Literal["end", "front", "both"]

# Aligned modalities may differ by this many zero rows: unknown words, or special tokens.
_SLACK = 2
_BLOCK_VALUES = 2**22


def _span(used: Array, side: Side) -> Array:
    """used [N, T] → [N, T], true from the first real step to the last."""
    started = np.logical_or.accumulate(used, axis=1)
    unfinished = np.logical_or.accumulate(used[:, ::-1], axis=1)[:, ::-1]
    return np.asarray({"end": unfinished, "front": started, "both": started & unfinished}[side])


def _detect_side(used: Mapping[str, Array]) -> Side:
    """The end, unless no sample ends in zeros and most begin with several."""
    samples = [steps[steps.any(axis=1)] for steps in used.values()]
    leading = np.concatenate([steps.argmax(axis=1) for steps in samples])
    ending = np.concatenate([steps[:, -1] for steps in samples])
    return "front" if len(ending) and ending.mean() > 0.9 and np.median(leading) > 1 else "end"


def _look_aligned(spans: Mapping[str, Array]) -> bool:
    lengths = np.stack([span.sum(axis=1) for span in spans.values()])
    shortest = np.where(lengths > 0, lengths, lengths.max()).min(axis=0)
    comparable = (lengths > 0).sum(axis=0) > 1
    return bool(
        ((lengths.max(axis=0) - shortest > _SLACK) & comparable).sum() <= comparable.sum() / 2
    )


def _compact(array: Array, real: Array, side: str) -> Modality:
    lengths = real.sum(axis=1)
    steps, filled = np.empty((lengths.sum(), array.shape[2]), dtype=np.float32), 0
    size = max(1, _BLOCK_VALUES // max(1, array[:1].size))
    for start in range(0, len(array), size):
        block = as_float32(array[start : start + size][real[start : start + size]])
        steps[filled : filled + len(block)] = block
        filled += len(block)
    return Modality.from_steps(steps, lengths, "none" if real.all() else side)


def _stated_span(name: str, array: Array, lengths: Any, side: Side) -> Array:
    lengths, (count, steps, _) = np.asarray(lengths), array.shape
    if lengths.shape != (count,):
        raise ZooError(f"{name} has {count:,} samples, but its lengths have shape {lengths.shape}.")
    if not np.isin(lengths, np.arange(steps + 1)).all():
        raise ZooError(
            f"The lengths of {name} must be whole numbers from 0 to its {steps} steps, "
            f"but they run from {lengths.min()} to {lengths.max()}."
        )
    span: Array = np.arange(steps) < lengths[:, None]
    return span[:, ::-1] if side == "front" else span


def unpad(
    arrays: Mapping[str, Array],
    side: Side | None = None,
    lengths: Mapping[str, Any] | None = None,
    aligned: bool | None = None,
) -> dict[str, Modality]:
    """Turn padded [N, T, D] arrays into modalities. `side` is detected if it is not given.

    Without stated `lengths`, an all-zero sequence is absent, and zero rows on the padded side
    are padding. Aligned arrays share one span for each sample, since an unknown word is a zero
    row too. They count as aligned if they have one T and their spans mostly agree.
    """
    lengths = lengths or {}
    for name, array in arrays.items():
        if array.ndim != 3 or 0 in array.shape or array.dtype.kind not in "biuf":
            raise ZooError(
                f"{name} must hold numbers as [samples, steps, width], "
                f"but it holds {array.dtype.name} with shape {array.shape}."
            )
    if not arrays:
        return {}
    used = {name: np.asarray(array.any(axis=2)) for name, array in arrays.items()}
    side = side or _detect_side(used)
    spans = {
        name: _stated_span(name, array, lengths[name], side)
        if name in lengths
        else _span(used[name], side)
        for name, array in arrays.items()
    }
    one_axis = len({span.shape for span in spans.values()}) == 1
    if one_axis and (_look_aligned(spans) if aligned is None else aligned):
        shared = _span(np.logical_or.reduce(list(spans.values())), side)
        for name in spans.keys() - lengths.keys():
            spans[name] = shared & used[name].any(axis=1, keepdims=True)
    return {name: _compact(array, spans[name], side) for name, array in arrays.items()}
