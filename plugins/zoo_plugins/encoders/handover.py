"""How a fusion works inside an encoder's network. Any encoder or fusion may take part."""

from collections.abc import Callable
from typing import Protocol, runtime_checkable

from torch import Tensor

from zoo.interfaces import Stream, Streams

Edit = Callable[[Tensor, Streams], Tensor]
"""A network's states [B, T, width], and the aligned streams of the same samples and steps → the
states that it goes on with. One batch may come in several pieces."""


class Inside(Protocol):
    """The rest of an encoder. It is no module, so the weights stay the encoder's."""

    width: int
    """Of the states that are edited."""

    out_width: int

    def __call__(self, streams: Streams, name: str, edit: Edit) -> Stream:
        """Aligned streams, in which `name` is the encoder's own → [B, T', out_width]"""


@runtime_checkable
class HandsOver(Protocol):
    def hand_over(self, layer: int) -> Inside:
        """From now on, give only the tokens' embeddings, and leave the rest to the fusion, which
        edits the states before the block `layer`, counted from 0. For `Fusion.connect`."""
