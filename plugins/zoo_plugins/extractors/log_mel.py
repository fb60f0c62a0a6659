from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, BinaryIO

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field

from zoo.data import Array, Extractor, Features
from zoo_plugins.extractors import examples
from zoo_plugins.extractors.containers import library
from zoo_plugins.extractors.sounds import StepRate, in_steps, read_sound

_RATE, _WINDOW, _HOP, _FFT = 16_000, 400, 160, 512


def _filters(bands: int) -> Array:
    """[frequencies, bands]: triangles that are evenly spaced in mels."""
    mels = np.log1p(np.fft.rfftfreq(_FFT, 1 / _RATE) / 700)
    centres, spacing = np.linspace(0, mels[-1], bands + 2, retstep=True)
    triangles: Array = 1 - np.abs(mels[:, None] - centres[1:-1]) / spacing
    return triangles.clip(min=0).astype(np.float32)


class LogMel(Extractor):
    """The logarithm of the power in mel bands up to 8 kHz, in windows of 25 ms every 10 ms."""

    reads = ("sound",)

    def __init__(
        self,
        *,
        bands: Annotated[int, Field(ge=1, le=96), "number of mel bands"] = 64,
        rate: StepRate = 25,
    ) -> None:
        library("av")
        self.filters, self.rate = _filters(bands), rate

    def _spectrogram(self, samples: Array) -> Array:
        """[N] → [N // hop, bands]"""
        padded = np.pad(samples, (_WINDOW - _HOP) // 2)
        windows = sliding_window_view(padded, _WINDOW)[::_HOP] * np.hanning(_WINDOW)
        power = np.abs(np.fft.rfft(windows, _FFT)) ** 2
        levels: Array = np.log(power @ self.filters + 1e-6)
        return levels

    def load(self, item: BinaryIO | str) -> Features | None:
        sound = read_sound(item, _RATE)
        return in_steps(sound, self._spectrogram, self.rate) if sound else None

    def extract(self, loaded: Sequence[Features], device: str) -> Sequence[Features]:
        return loaded

    @classmethod
    def examples(cls, folder: Path) -> Sequence[Path]:
        return examples.tones(folder)
