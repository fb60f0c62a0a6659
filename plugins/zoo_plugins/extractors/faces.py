"""Finding the largest frontal face, with the cascade that OpenCV ships."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from zoo.data import Array
from zoo_plugins.extractors.containers import library, unusable
from zoo_plugins.extractors.photos import fitted

# Left, top, right and bottom, as shares of the detector's box.
_REGIONS = {"face": (-0.1, -0.1, 1.1, 1.1), "mouth": (0.25, 0.65, 0.75, 1.0)}
# The shorter side to search at, and the smallest face there. Most faces are found by the first.
_SEARCHES = ((160, 40), (480, 24))
_NEIGHBOURS = 3
_per_thread = threading.local()


def find_face(image: Any) -> Array | None:
    """Its left, top, width and height, as shares of the image's."""
    if not hasattr(_per_thread, "cascade"):
        cv2 = library("cv2")
        name = cv2.data.haarcascades + "haarcascade_frontalface_default.xml"
        _per_thread.cascade = cv2.CascadeClassifier(name)
    for side, least in _SEARCHES:
        grey = image.convert("L").resize(fitted(image.width, image.height, side))
        found = _per_thread.cascade.detectMultiScale(np.asarray(grey), 1.1, 4, 0, (least, least))
        if len(found):
            largest = max(found.tolist(), key=lambda box: (box[2], box))
            box: Array = np.divide(largest, 2 * grey.size)
            return box
    return None


class Track:
    """A face over time. The median of nearby sightings steadies it, and gaps are bridged."""

    def __init__(self, sightings: Sequence[tuple[float, Array | None]]) -> None:
        self.times = np.array([time for time, box in sightings if box is not None])
        boxes = np.array([box for _, box in sightings if box is not None])
        if not len(boxes):
            raise unusable("no face was found in it", "With `crop: none`, all of it is read.")
        nearby = (boxes[max(i - _NEIGHBOURS, 0) : i + _NEIGHBOURS + 1] for i in range(len(boxes)))
        self.sides = np.array([np.median(some, axis=0) for some in nearby]).T.copy()

    def region(self, name: str, time: float, size: tuple[int, int]) -> tuple[float, ...]:
        """Left, top, right and bottom, within an image of that size."""
        box = np.array([np.interp(time, self.times, side) for side in self.sides])
        corners = box[:2] + np.reshape(_REGIONS[name], (2, 2)) * box[2:]
        return tuple((corners.clip(0, 1) * size).ravel().tolist())
