"""Synthetic files for the conformance kit."""

import wave
from pathlib import Path

import numpy as np

from zoo_plugins.extractors.containers import library


def tones(folder: Path) -> list[Path]:
    paths = []
    for rate, seconds, pitch in ((16_000, 0.5, 220), (8_000, 1.2, 700), (44_100, 0.5, 1500)):
        samples = 9000 * np.sin(2 * np.pi * pitch * np.arange(rate * seconds) / rate)
        paths.append(folder / f"tone-{pitch}.wav")
        with wave.open(str(paths[-1]), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes(samples.astype("<i2").tobytes())
    return paths


def patterns(folder: Path) -> list[Path]:
    random, paths = np.random.default_rng(0), []
    for name, size in (("wide.png", (64, 40)), ("tall.jpg", (36, 50)), ("square.bmp", (48, 48))):
        colours = random.integers(256, size=(4, 4, 3), dtype=np.uint8)
        paths.append(folder / name)
        library("PIL.Image").fromarray(colours).resize(size).save(paths[-1])
    return paths
