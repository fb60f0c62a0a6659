from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, BinaryIO

import numpy as np
from pydantic import Field

from zoo.data import Extractor, Features
from zoo_plugins.extractors import examples
from zoo_plugins.extractors.containers import unusable
from zoo_plugins.extractors.pictures import Crop, FrameRate, PictureReader, Pictures

MOST_VALUES = 2**27


class Pixels(Extractor):
    """An image, or each frame of a video, scaled to a small square of values from 0 to 1."""

    reads = ("image", "video")
    batch_size = 1

    def __init__(
        self,
        *,
        crop: Crop = "none",
        size: Annotated[int, Field(ge=1, le=256), "pixels a side"] = 16,
        grey: Annotated[bool, "one channel in place of three"] = False,
        rate: FrameRate = 10,
        motion: Annotated[bool, "subtract a video's mean frame, which leaves what moves"] = False,
    ) -> None:
        self.read, self.motion = PictureReader(crop, rate, size, square=True, grey=grey), motion

    def load(self, item: BinaryIO | str) -> Pictures | None:
        pictures = self.read(item)
        if pictures and len(pictures.frames) * np.prod(pictures.frames.row) > MOST_VALUES:
            raise unusable(
                f"its frames are past the limit of {MOST_VALUES:,} values",
                "Lower `rate` or `size`, or cut it into clips.",
            )
        return pictures

    def _features(self, pictures: Pictures) -> Features:
        count = len(pictures.frames)
        values = pictures.frames.read(0, count).reshape(count, -1) / np.float32(255)
        if self.motion and pictures.times is not None:
            values -= values.mean(axis=0, dtype=np.float64)
        return pictures.features(values)

    def extract(self, loaded: Sequence[Pictures], device: str) -> Sequence[Features]:
        return [self._features(pictures) for pictures in loaded]

    @classmethod
    def examples(cls, folder: Path) -> Sequence[Path]:
        return examples.patterns(folder)
