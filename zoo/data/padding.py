"""Finding the real steps in padded arrays."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from zoo.data.modality import Modality, as_float32
from zoo.errors import ZooError, listing, warn
from zoo.io.arrays import Array

Side = Literal["end", "front", "both"]

_OPPOSITE: dict[Side, Side] = {"end": "front", "front": "end", "both": "both"}
# Aligned modalities may differ by this many zero rows: unknown words, or special tokens.
_SLACK = 2
_CONVINCING_SAMPLES = 8
_BLOCK_VALUES = 2**22


def _span(used: Array, side: Side) -> Array:
    """used [N, T] → [N, T], true at all but the unused steps on the padded side."""
    started = np.logical_or.accumulate(used, axis=1)
    unfinished = np.logical_or.accumulate(used[:, ::-1], axis=1)[:, ::-1]
    return np.asarray({"end": unfinished, "front": started, "both": started & unfinished}[side])


def _detect_side(used: list[Array], usual: Side) -> Side:
    """The usual side, unless the zero rows are clearly on the other."""
    present = [steps[steps.any(axis=1)] for steps in used]
    here, there = (
        sum((~_span(p, side)).sum() for p in present) for side in (usual, _OPPOSITE[usual])
    )
    return _OPPOSITE[usual] if there > max(3 * here, sum(map(len, present))) else usual


def _saved_side(used: Mapping[str, Array], saved: Mapping[str, str], usual: Side) -> Side:
    """The training data's side, unless many samples clearly have their zeros on the other."""
    sides = (side for side in _OPPOSITE for name in used if saved[name] == side)
    side = usual if usual == "both" else next(sides, usual)
    if side == "both" and "none" in (saved[name] for name in used):
        side = usual
    if used and (found := _detect_side(list(used.values()), side)) != side:
        # A few samples may well begin or end with real zeros, such as unknown words.
        many = min(map(len, used.values())) >= _CONVINCING_SAMPLES
        side, expected = found if many else side, side
        warn(
            f"The zeros of {listing(used)} are at the {found}, where the model expects padding at "
            f"the {expected}. They are read as {'padding' if many else 'real steps'}; giving the "
            "lengths settles it."
        )
    return side


def _stated_span(name: str, used: Array, lengths: Array, side: Side | None, usual: str) -> Array:
    if lengths.shape == used.shape and lengths.dtype == bool:
        return lengths
    count, steps = used.shape
    if lengths.shape != (count,):
        raise ZooError(f"{name} has {count:,} samples, but its lengths have shape {lengths.shape}.")
    if not np.isin(lengths, np.arange(steps + 1)).all():
        raise ZooError(
            f"The lengths of {name} must be whole numbers from 0 to its {steps} steps, "
            f"but they run from {lengths.min()} to {lengths.max()}."
        )
    span: Array = np.arange(steps) < lengths[:, None]
    spans = {"end": span, "front": span[:, ::-1]}
    if side is None:
        side = "front" if usual == "front" else "end"
        fits = {where: not (used & ~real).any() for where, real in spans.items()}
        side = _OPPOSITE[side] if fits[_OPPOSITE[side]] and not fits[side] else side
    return spans.get(side, span)


def _look_aligned(spans: Mapping[str, Array]) -> bool:
    lengths = np.stack([span.sum(axis=1) for span in spans.values()])
    shortest = np.where(lengths > 0, lengths, lengths.max()).min(axis=0)
    differences = (lengths.max(axis=0) - shortest)[(lengths > 0).sum(axis=0) > 1]
    return not len(differences) or bool(np.median(differences) <= _SLACK)


def _compact(array: Array, real: Array) -> Modality:
    lengths = real.sum(axis=1)
    steps, filled = np.empty((lengths.sum(), array.shape[2]), dtype=np.float32), 0
    size = max(1, _BLOCK_VALUES // array[0].size)
    for start in range(0, len(array), size):
        block = as_float32(array[start : start + size][real[start : start + size]])
        steps[filled : filled + len(block)] = block
        filled += len(block)
    front, end = (not real[lengths > 0, edge].all() for edge in (0, -1))
    return Modality.from_steps(steps, lengths, ["none", "front", "end", "both"][front + 2 * end])


def unpad(
    arrays: Mapping[str, Array],
    lengths: Mapping[str, Any] | None = None,
    *,
    side: Side | None = None,
    usual: Side = "end",
    aligned: bool | None = None,
    saved: Mapping[str, str] | None = None,
) -> dict[str, Modality]:
    """Turn padded [N, T, D] arrays into modalities. `lengths` holds counts [N] or masks [N, T].

    Without them, an all-zero sequence is absent, and zero rows on the padded side are padding.
    That side is `side` if given, or else the one `saved` from training, which `Source.padding`
    holds. Otherwise it is the layout's `usual` one, unless the zeros say otherwise.
    Aligned arrays share one span for each sample, since an unknown word is a zero row too. They
    count as aligned if they have one T and their spans mostly agree.
    """
    stated = {name: np.asarray(v) for name, v in (lengths or {}).items() if name in arrays}
    for name, array in arrays.items():
        if array.ndim != 3 or 0 in array.shape or array.dtype.kind not in "biuf":
            raise ZooError(
                f"{name} must hold numbers as [samples, steps, width], "
                f"but it holds {array.dtype.name} with shape {array.shape}."
            )
    used = {name: np.asarray(array.any(axis=2)) for name, array in arrays.items()}
    saved = saved or {}
    spans = {n: _stated_span(n, used[n], stated[n], side, saved.get(n, "end")) for n in stated}
    inferred = [name for name in arrays if name not in stated]
    if side is None and saved:
        side = _saved_side({name: used[name] for name in inferred if name in saved}, saved, usual)
    side = side or _detect_side([used[name] for name in inferred], usual)
    spans |= {name: _span(used[name], side) for name in inferred}
    one_axis = len({span.shape for span in spans.values()}) == 1
    if one_axis and (_look_aligned(spans) if aligned is None else aligned):
        shared = _span(np.logical_or.reduce(list(spans.values())), side)
        spans |= {name: shared & used[name].any(axis=1, keepdims=True) for name in inferred}
    return {name: _compact(array, spans[name]) for name, array in arrays.items()}
