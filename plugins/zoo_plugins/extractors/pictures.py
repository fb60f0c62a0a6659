"""An image or a video, told apart by content, as cropped pictures of one size."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, BinaryIO, Literal

import numpy as np
from pydantic import Field

from zoo.data import Array, Features
from zoo_plugins.extractors.containers import library
from zoo_plugins.extractors.faces import Track, find_face
from zoo_plugins.extractors.photos import read_photo
from zoo_plugins.extractors.spool import Spool
from zoo_plugins.extractors.videos import read_frames

Crop = Annotated[Literal["none", "face", "mouth"], "keep only the largest face, or its mouth"]
FrameRate = Annotated[float, Field(gt=0, le=240), "frames a second of a video"]

_SIDE_TO_CROP_FROM = 720
_SIGHTINGS_A_SECOND = 2


@dataclass(frozen=True)
class Pictures:
    """`frames` [T, height, width, channels] and their `times`, which a still image lacks."""

    frames: Spool
    times: Array | None

    def features(self, values: Array) -> Features:
        """From a row for each frame."""
        return Features(values[0]) if self.times is None else Features(values, self.times)


@dataclass(frozen=True)
class PictureReader:
    """Pictures are `side` square if they are cropped or `square`, and else keep their shape with
    the shorter side at most that."""

    crop: str
    rate: float
    side: int
    square: bool = False
    grey: bool = False

    def __post_init__(self) -> None:
        for module in ("av", "PIL.Image", *(() if self.crop == "none" else ("cv2",))):
            library(module)

    def _finish(self, image: Any, track: Track | None, time: float) -> Array:
        image = image.convert("L") if self.grey else image
        if track or self.square:
            region = track.region(self.crop, time, image.size) if track else None
            image = image.resize((self.side, self.side), box=region)
        return np.atleast_3d(np.asarray(image))

    def __call__(self, file: BinaryIO | str) -> Pictures | None:
        assert not isinstance(file, str)
        side = self.side if self.crop == "none" else max(self.side, _SIDE_TO_CROP_FROM)
        photo = read_photo(file, side)

        def images(rate: float) -> Iterable[tuple[Any, float]]:
            return read_frames(file, rate, side) if photo is None else [(photo, 0.0)]

        track = None
        if self.crop != "none":
            rate = min(self.rate, _SIGHTINGS_A_SECOND)
            seen = [(end - 0.5 / rate, find_face(image)) for image, end in images(rate)]
            track = Track(seen) if seen else None
        frames, edges = None, [0.0]
        for image, end in images(self.rate):
            pixels = self._finish(image, track, end - 0.5 / self.rate)
            frames = frames or Spool(np.uint8, pixels.shape)
            frames.extend(pixels[None])
            edges.append(end)
        times = np.stack([edges[:-1], edges[1:]], axis=1) if photo is None else None
        return Pictures(frames, times) if frames else None
