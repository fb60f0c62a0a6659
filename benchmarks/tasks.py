"""Seeded synthetic tasks, for what the real sets lack. Each returns arrays that zoo reads."""

import numpy as np
from scipy.signal import lfilter


def _drift(rng, steps, channels):
    """Smooth noise of about unit variance."""
    return lfilter([0.44], [1, -0.9], rng.normal(size=(steps + 20, channels)), axis=0)[20:]


def _drifts(rng, count, shortest, longest, channels):
    return [_drift(rng, steps, channels) for steps in rng.integers(shortest, longest + 1, count)]


def _split(train, valid, test):
    return np.repeat(["train", "valid", "test"], [train, valid, test])


def _classes(numbers):
    return np.char.add("class ", np.asarray(numbers).astype(int).astype(str))


def level(rng):
    """A number that is a weighted sum of the levels of two signals' channels."""
    split = _split(600, 300, 1000)
    levels = rng.normal(size=(2, len(split), 4))
    first, second = (
        [own + 0.5 * noise for own, noise in zip(of, _drifts(rng, len(of), 40, 80, 4), strict=True)]
        for of in levels
    )
    label = levels[0] @ [1, -1, 0.5, 0] + levels[1] @ [0.5, 0.5, 0, 0]
    return {"first": first, "second": second, "label": label, "split": split}


def event(rng):
    """Which of two shapes, if any, fills 12 steps anywhere in about 1,000. A vector hints at it."""
    split = _split(500, 200, 500)
    kinds = rng.integers(3, size=len(split))
    signals = _drifts(rng, len(split), 800, 1200, 3)
    for signal, kind in zip(signals, kinds, strict=True):
        start = rng.integers(len(signal) - 12)
        signal[start : start + 12, 0] += 2.5 * np.sin(np.arange(12) * np.pi * kind / 4)
    hint = 0.5 * np.eye(8)[kinds] + rng.normal(size=(len(split), 8))
    return {"signal": signals, "hint": hint, "label": _classes(kinds), "split": split}


def interaction(rng):
    """Whether a signal's level and a vector's direction agree. Neither tells anything alone."""
    split = _split(800, 300, 1000)
    first, second = rng.normal(size=(2, len(split)))
    noises = _drifts(rng, len(split), 20, 40, 6)
    signal = [np.eye(6)[0] * own + 0.5 * noise for own, noise in zip(first, noises, strict=True)]
    vector = second[:, None] * rng.normal(size=12) + 0.5 * rng.normal(size=(len(split), 12))
    return {
        "signal": signal,
        "vector": vector,
        "label": _classes(first * second > 0),
        "split": split,
    }


def useless(rng):
    """A number that a narrow vector gives, beside a wide vector and a signal of pure noise."""
    split = _split(400, 200, 1000)
    useful = rng.normal(size=(len(split), 6))
    label = useful[:, 0] + np.abs(useful[:, 1]) + useful[:, 2] * useful[:, 3] / 2
    return {
        "useful": useful,
        "wide": rng.normal(size=(len(split), 512)),
        "signal": _drifts(rng, len(split), 20, 40, 8),
        "label": label + 0.2 * rng.normal(size=len(split)),
        "split": split,
    }


def skewed(rng):
    """A log-normal amount, whose largest is about a thousand times its median."""
    split = _split(1000, 400, 2000)
    first, second = rng.normal(size=(2, len(split), 8))
    log = first[:, :3] @ [1.2, -0.8, 0.5] + second[:, :2] @ [1, 0.6]
    label = 100 * np.exp(log + 0.2 * rng.normal(size=len(split)))
    return {"first": first, "second": second, "label": label, "split": split}


def _mixed(rng, split):
    """Three classes, from thresholds on a vector and the slope of a short signal."""
    vector, slopes = rng.normal(size=(len(split), 12)), rng.normal(size=len(split))
    signal = rng.normal(size=(len(split), 10, 3))
    signal[:, :, 0] += slopes[:, None] * np.linspace(-2, 2, 10)
    score = vector[:, 0] + (vector[:, 1] > 0.5) * 1.5 + np.sin(3 * vector[:, 2]) / 2 + slopes
    label = np.digitize(score + 0.2 * rng.normal(size=len(split)), [-0.3, 1.2])
    return {"vector": vector, "signal": signal, "label": _classes(label), "split": split}


def small(rng):
    """100 rows to train and validate on."""
    return _mixed(rng, _split(80, 20, 1000))


def large(rng):
    """100,000 rows."""
    return _mixed(rng, _split(80_000, 10_000, 10_000))


TASKS = {task.__name__: task for task in (level, event, interaction, useless, skewed, small, large)}


def generate(name, seed=0):
    return TASKS[name](np.random.default_rng([seed, *name.encode()]))
