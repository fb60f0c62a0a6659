from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from zoo.data import Features
from zoo_plugins.extractors import examples
from zoo_plugins.extractors.model_files import PROCESSOR, ModelFiles, ModelName, Revision
from zoo_plugins.extractors.pictures import Crop, FrameRate, PictureReader, Pictures
from zoo_plugins.extractors.pretrained import Pretrained

if TYPE_CHECKING:
    from zoo_plugins.extractors.image_backbone import ImageBackbone

_FRAMES_AT_ONCE = 8


class HuggingFaceImage(Pretrained):
    """A vector for an image, or for each frame of a video, from a frozen vision network such as
    DINOv2, ResNet or ViT, or the vision tower of SigLIP or CLIP."""

    reads = ("image", "video")

    def __init__(
        self,
        *,
        model: ModelName = "facebook/dinov2-small",
        revision: Revision = None,
        crop: Crop = "none",
        rate: FrameRate = 1,
    ) -> None:
        self.files, self._read = (
            ModelFiles(model, revision, PROCESSOR),
            PictureReader(crop, rate, 0),
        )

    @cached_property
    def _side(self) -> int:
        """The shorter side that the model's own processor scales a picture to."""
        settings = self.files.processor_settings("image_processor")
        size = settings.get("size") or 224
        if isinstance(size, dict):
            size = size.get("shortest_edge") or [side for side in size.values() if side]
        return int(np.max(size) / (settings.get("crop_pct") or 1))

    @cached_property
    def backbone(self) -> "ImageBackbone":
        from zoo_plugins.extractors.image_backbone import ImageBackbone

        return ImageBackbone(self.files)

    def load(self, item: BinaryIO | str) -> Pictures | None:
        return replace(self._read, side=self._side)(item)

    def extract(self, loaded: Sequence[Pictures], device: str) -> Sequence[Features]:
        frames = (p.frames.read(i, i + 1)[0] for p in loaded for i in range(len(p.frames)))
        groups = iter(lambda: list(islice(frames, _FRAMES_AT_ONCE)), [])
        vectors = (vector for group in groups for vector in self.backbone(group, device))
        return [p.features(np.stack(list(islice(vectors, len(p.frames))))) for p in loaded]

    @classmethod
    def examples(cls, folder: Path) -> Sequence[Path]:
        return examples.patterns(folder)
