from collections.abc import Mapping

import torch
from torch import Tensor

from zoo.interfaces import Fusion, Streams
from zoo.nn import vectors


class Concat(Fusion):
    """Concatenation, with no parameters. With one modality it is the unimodal baseline.

    y = [z_1; ...; z_N]
    """

    min_modalities = 1
    concatenates = True

    def __init__(self, widths: Mapping[str, int]) -> None:
        super().__init__()
        self.out_width = sum(widths.values())

    def forward(self, streams: Streams) -> Tensor:
        """[B, 1, D_m] each → [B, Σ D_m]"""
        return torch.cat(vectors(streams), dim=1)
