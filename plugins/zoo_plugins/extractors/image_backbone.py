"""A pretrained network from pictures to vectors."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from zoo.data import Array
from zoo_plugins.extractors import backbones
from zoo_plugins.extractors.model_files import ModelFiles


class ImageBackbone:
    def __init__(self, files: ModelFiles) -> None:
        with backbones.blaming(files):
            whole, missing = backbones.network(files)
            self.network = backbones.tower(whole, "vision_model")
            backbones.require_weights(files, whole, self.network, missing)
            self.pooler_is_trained = not any("pooler" in name for name in missing)
            if hasattr(whole.config, "mask_ratio"):
                whole.config.mask_ratio = 0.0  # a masked autoencoder hides patches at random
            # Features must not depend on whether torchvision happens to be installed.
            self.processor = backbones.preprocessor(files, "AutoImageProcessor", backend="pil")
            self.network.to(memory_format=torch.channels_last)
            self([np.zeros((32, 32, 3), np.uint8)], "cpu")

    def _vectors(self, pixels: Tensor) -> Tensor:
        """[B, 3, H, W] → [B, D]"""
        output = self.network(pixel_values=pixels.contiguous(memory_format=torch.channels_last))
        pooled: Tensor | None = output.get("pooler_output")
        if pooled is not None and self.pooler_is_trained:
            return pooled.flatten(1)
        states: Tensor = output.last_hidden_state
        return states.mean(dim=1 if states.dim() == 3 else (2, 3))

    def __call__(self, pictures: Sequence[Array], device: str) -> Array:
        """[H, W, 3] each → [B, D]"""
        inputs = [
            self.processor(Image.fromarray(picture), return_tensors="pt")["pixel_values"]
            for picture in pictures
        ]
        alike = len({pixels.shape for pixels in inputs}) == 1
        with backbones.running(self.network, device) as place:
            groups = [torch.cat(inputs)] if alike else inputs
            return torch.cat([self._vectors(group.to(place)) for group in groups]).cpu().numpy()
