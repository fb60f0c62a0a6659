"""Damaged and malformed pickles, made from sound ones."""

import copy
import pickle

import numpy as np

import layouts

ODD_VALUES = [
    *(None, True, 0, -1, 10**400, 1.5, float("nan"), float("inf"), "", "text", b"\xff", [], {}, ()),
    *([[]], [None], ["a", 1], [[1], [1, 2]], {"train": {}}, {1, 2}, [{}], np.float32(2)),
    *(np.zeros(shape) for shape in [(), (0,), (4,), (4, 0), (4, 0, 2), (4, 3, 0), (4, 1, 1, 1)]),
    *(np.full(4, value) for value in [np.nan, -np.inf, 1e308, -3, 2**62, 1j, "a", b"a", None]),
    *(np.full((4, 3, 10), value) for value in [np.nan, 1e308, True, 1j, "a", None]),
    *(np.ones((4, 4, 2)), np.zeros((10**9, 0)), np.empty((0, 10**9, 10**9), dtype=bool)),
]
KEYS = [
    *("train", "dev", "text", "audio", "labels", "label", "id", "glove", "raw_text", "text_bert"),
    *("regression_labels", "classification_labels", "audio_lengths", "text_lengths", "sad", 1),
]


def sound_contents():
    samples = [s for s in layouts.make_samples((3, 2, 2)) if s.video in "cde"]
    return [
        layouts.mmsa_content(samples),
        layouts.mmsa_content(samples, aligned=False),
        layouts.tokenised_content(samples),
        layouts.mult_content(samples),
        layouts.lmf_content(samples),
        {name: layouts.lmf_content(samples, lambda s: [0, 1]) for name in ("sad", "happy")},
        layouts.misa_list(samples),
        layouts.in_splits(samples, layouts.misa_list),
        samples[0].steps,
    ]


def pick(items, rng):
    return items[rng.integers(len(items))]


def _malformed(value, rng):
    """With one part replaced, removed, added or reshaped."""
    if isinstance(value, dict | list | tuple) and value and rng.random() < 0.92:
        changed = dict(value) if isinstance(value, dict) else list(value)
        key, action = (
            pick(list(value) if isinstance(value, dict) else range(len(value)), rng),
            rng.random(),
        )
        if action < 0.1:
            del changed[key]
        elif action < 0.25 and isinstance(value, dict):
            changed[pick(KEYS, rng)] = pick([value[key], pick(ODD_VALUES, rng)], rng)
        else:
            changed[key] = _malformed(value[key], rng)
        return type(value)(changed)
    if isinstance(value, np.ndarray) and value.size and value.ndim and rng.random() < 0.5:
        return pick([value.T, value[1:], value[0], value[..., None], value.tolist()], rng)
    return copy.copy(pick(ODD_VALUES, rng))


def _damaged(content, rng):
    """With a few bytes changed, cut out or repeated."""
    content = bytearray(content)
    for _ in range(rng.integers(1, 4)):
        at, other = rng.integers(pick([min(300, len(content)), len(content)], rng) + 1, size=2)
        pieces = [
            rng.bytes(1),
            b"",
            content[other : other + 30],
            b"r\xff\xff\xff\x7f",
            b"2\x86" * 40,
        ]
        content[at : at + pick([0, 1, 1, 8], rng)] = pick(pieces, rng)
    return bytes(content)


def spoilt_pickle(contents, rng):
    content, changes = pick(contents, rng), rng.integers(4)
    for _ in range(changes):
        content = _malformed(content, rng)
    stored = pickle.dumps(content, int(rng.integers(6)))
    return stored if changes else _damaged(stored, rng)
