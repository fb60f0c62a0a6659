"""Which steps of MMSA's padded arrays are real, and which of those stand for a word."""

import numpy as np

from zoo.data import Array, Modality


def stated_steps(array: Array, stated: Array, side: str | None) -> Array:
    """[N, T, D] and its stated lengths [N] → the mask [N, T] of real steps.

    MMSA's script counts up to the first step that sums to zero, and never gives less than 1. That
    cuts a clip at a frame without a face, and gives an empty clip a step. So a length that this
    count explains is measured again. Any other is trusted, as padding need not be zero.
    """
    used, steps = np.asarray(array.any(axis=2)), np.arange(array.shape[1])
    lead = int(used[:, -1].sum()) - int(used[:, 0].sum())
    if side not in ("front", "end") or abs(lead) >= max(4, len(used) / 2):
        side = "front" if lead > 0 else "end"
    with np.errstate(all="ignore"):
        counted = np.logical_and.accumulate(array.sum(axis=2) != 0, axis=1).sum(axis=1).clip(min=1)
    inwards = steps[::-1] if side == "front" else steps
    measured = (used * (inwards + 1)).max(axis=1)
    return np.asarray(inwards < np.where(stated == counted, measured, stated)[:, None])


def _word_steps(steps: Array, words: int, cut: bool) -> Array | None:
    """Of one sample's steps [T, D], the first of each word. None if they cannot be told."""
    if len(steps) < 2 or steps[[0, -1]].any():  # no special tokens
        return np.arange(words) if len(steps) == words else None
    inner = np.arange(1, len(steps) - 1)
    if len(inner) == words and not cut:
        return inner
    firsts = inner[
        [step == 1 or steps[step].tobytes() != steps[step - 1].tobytes() for step in inner]
    ]
    if cut and len(firsts) < words:  # the words beyond the cut get the zeros of the last token
        return np.pad(firsts, (0, words - len(firsts)), constant_values=len(steps) - 1)
    return firsts if len(firsts) == words else None


def by_word(
    sequences: dict[str, Modality], texts: Array, longest: int
) -> tuple[dict[str, Modality], int]:
    """From a step for each BERT token to a step for each word of `texts`.

    The files have zeros at the two special tokens, and repeat a word's step for each of its pieces.
    Also returns the number of samples that do not fit this, whose steps stay as they are.
    """
    rows: dict[str, list[Array]] = {name: [] for name in sequences}
    misfits = 0
    for row, text in enumerate(texts):
        own = {name: modality[row] for name, modality in sequences.items()}
        chosen = None
        if (present := [steps for steps in own.values() if len(steps)]) and text.split():
            chosen = _word_steps(np.hstack(present), len(text.split()), len(present[0]) == longest)
            misfits += chosen is None
        for name, steps in own.items():
            rows[name].append(steps if chosen is None or not len(steps) else steps[chosen])
    return {
        name: Modality.from_steps(
            np.concatenate(steps), [len(own) for own in steps], sequences[name].padding
        )
        for name, steps in rows.items()
    }, misfits
