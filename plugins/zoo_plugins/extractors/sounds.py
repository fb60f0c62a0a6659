"""Sound as one channel at a wanted rate, and its features as steps in time."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby, pairwise
from typing import Annotated, Any, BinaryIO

import numpy as np
from pydantic import Field

from zoo.data import Array, Features
from zoo_plugins.extractors.containers import check_duration, library, open_recording, unusable
from zoo_plugins.extractors.spool import Spool

StepRate = Annotated[float, Field(gt=0, le=100), "steps a second, each the mean of finer ones"]

_LEAST_GAP = 0.1


class Sound(Spool):
    """Samples [N], `rate` to a second."""

    def __init__(self, rate: int) -> None:
        super().__init__(np.float32)
        self.rate, self.peak = rate, 0.0

    def extend(self, rows: Array) -> None:
        peak = float(np.abs(rows).max(initial=0))
        if not peak < 1e10:
            raise unusable("it is damaged, with samples that are no usable numbers")
        check_duration((len(self) + len(rows)) / self.rate)
        self.peak = max(self.peak, peak)
        super().extend(rows)

    def wait_until(self, time: float) -> None:
        """Fill a late start or a gap with silence, which keeps it in time with the picture."""
        missing = round(time * self.rate) - len(self)
        if missing > _LEAST_GAP * self.rate:
            for start in range(0, missing, self.rate):
                self.extend(np.zeros(min(self.rate, missing - start), np.float32))


def _append(sound: Sound, frames: Iterable[tuple[float | None, Any]]) -> None:
    """For frames of one format."""
    resampler = library("av").AudioResampler("flt", rate=sound.rate)

    def convert(frame: Any) -> None:
        for done in resampler.resample(frame):
            channels = done.to_ndarray().reshape(done.samples, -1)
            sound.extend(channels[:, 0] if channels.shape[1] == 1 else channels.mean(axis=1))

    for time, frame in frames:
        sound.wait_until(time or 0)
        frame.pts = None
        convert(frame)
    convert(None)


def read_sound(file: BinaryIO | str, rate: int) -> Sound | None:
    """None for a file without samples, and for a video whose sound track is blank."""
    assert not isinstance(file, str)

    def form(timed: tuple[float | None, Any]) -> tuple[object, ...]:
        return timed[1].format.name, timed[1].layout.name, timed[1].sample_rate

    with open_recording(file) as recording:
        if recording.sound is None:
            return None
        sound = Sound(rate)
        for _, frames in groupby(recording.frames(recording.sound), form):
            _append(sound, frames)
        blank = recording.picture is not None and not sound.peak
    return sound if len(sound) and not blank else None


def even_pieces(sound: Sound, longest: float) -> Iterator[tuple[int, int]]:
    """The fewest ranges of samples of equal length, so that the last is no scrap."""
    count = math.ceil(len(sound) / (longest * sound.rate))
    return pairwise(len(sound) * piece // count for piece in range(count + 1))


def in_steps(
    sound: Sound, encode: Callable[[Array], Array], rate: float, longest: float = 30
) -> Features:
    """`encode` maps at most `longest` seconds of samples to [T, D], spread evenly over them."""
    values, times = [], []
    for start, stop in even_pieces(sound, longest):
        samples = sound.read(start, stop)
        # A tenth of a second fills the first window of every encoder.
        states = encode(np.pad(samples, (0, max(0, sound.rate // 10 - len(samples)))))
        count = min(max(round(len(samples) / sound.rate * rate), 1), len(states))
        edges = np.linspace(0, len(states), count + 1).round().astype(int)
        means = np.add.reduceat(states, edges[:-1]) / np.diff(edges)[:, None]
        seconds = (start + edges / len(states) * len(samples)) / sound.rate
        values.append(means.astype(np.float32))
        times.append(np.stack([seconds[:-1], seconds[1:]], axis=1))
    return Features(np.concatenate(values), np.concatenate(times))
