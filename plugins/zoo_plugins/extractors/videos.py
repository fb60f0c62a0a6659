"""Video as upright frames at a fixed rate, whatever its own rate does."""

from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from zoo.data import Array
from zoo_plugins.extractors import containers
from zoo_plugins.extractors.containers import Recording, library
from zoo_plugins.extractors.photos import fitted


def _on_screen(recording: Recording, rate: float) -> Iterator[tuple[Any, float]]:
    """The frame that shows in the middle of each step, and when the step ends."""
    usual = 1 / float(recording.picture.guessed_rate or 25)
    shown, end, steps = None, 0.0, 0
    for time, frame in recording.frames(recording.picture):
        start = end if time is None else time
        while shown is not None and (steps + 0.5) / rate < start:
            steps += 1
            yield shown, steps / rate
        length = float(frame.duration * frame.time_base) if frame.duration else usual
        shown, end = frame, max(start, 0) + length
        containers.check_duration(end)
    while shown is not None and (not steps or (steps + 0.5) / rate < end):
        steps += 1
        yield shown, min(steps / rate, end)


def _display_matrix(frame: Any) -> Array:
    """[2, 2]: how a phone asks for the stored picture to be turned or mirrored."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return np.eye(2)
    return np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2].astype(float)


def _upright(pixels: Array, matrix: Array) -> Array:
    (a, b), (c, d) = matrix
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def read_frames(file: BinaryIO, rate: float, side: int) -> Iterator[tuple[Any, float]]:
    """Pillow images of one size, `fitted` to `side`, each with the end of its step in seconds.
    A file with only sound gives none."""
    pil, converter = library("PIL.Image"), library("av.video.reformatter").VideoReformatter()
    with containers.open_recording(file) as recording:
        if (stream := recording.picture) is None:
            return
        if codec := stream.codec_context:
            containers.check_pixels(codec.width, codec.height, containers.MOST_FRAME_PIXELS)
        matrix = None
        for frame, end in _on_screen(recording, rate):
            if matrix is None:
                matrix = _display_matrix(frame)
                stretch = float(stream.sample_aspect_ratio or 1)
                size = fitted(frame.width * stretch, frame.height, side)
            rgb = converter.reformat(frame, *size, "rgb24", interpolation="BICUBIC", threads=1)
            yield pil.fromarray(_upright(rgb.to_ndarray(), matrix)), end
