"""Editing the states between the blocks of any network of transformers, by a passing hook."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from zoo.errors import ZooError
from zoo_plugins.encoders import hf_networks
from zoo_plugins.encoders.hf_blocks import watching

# Sizes that no network has for a width, so that they tell the axes of its states apart.
_BATCH, _STEPS = 3, 7


class Seam:
    """The place before the block `layer`, where states of some `width` pass. A trial shows that
    the network can start from embeddings, and that nothing of them goes round that place."""

    def __init__(self, network: Any, layer: int, model: str) -> None:
        self.network, self.layer = network, layer
        try:
            with hf_networks.trial(network):
                self._try()
        except ZooError:
            raise
        except Exception as error:  # each architecture fails in its own way
            raise ZooError(
                f"A fusion cannot work inside {model!r}, a {type(network).__name__} "
                f"({hf_networks.gist(error)}). Choose a model such as BERT, or another fusion."
            ) from error

    def _try(self) -> None:
        ids = torch.arange(5, 5 + _BATCH * _STEPS).view(_BATCH, _STEPS)
        network, real, seen = self.network, ids > 0, []

        def note(_: int, states: Tensor) -> Tensor:
            seen.append(states.clone())
            return states

        with watching(network, note):
            plain = hf_networks.states(network, ids, real)
        if not seen:
            raise ValueError("its blocks cannot be told apart")
        if self.layer >= len(seen):
            raise ZooError(
                f"`layer` is {self.layer}, but the text network has {len(seen)} block(s). "
                f"Choose from 0 to {len(seen) - 1}."
            )
        entering = seen[self.layer]
        if entering.dim() != 3 or not {_BATCH, _STEPS} <= set(entering.shape):
            raise ValueError("its blocks take no state for each token")
        first = [entering.shape.index(size) for size in (_BATCH, _STEPS)]
        self.axes = [*first, 3 - sum(first)]
        self.width = entering.shape[self.axes[2]]
        embedded = network.get_input_embeddings()(ids)
        same = self.states(embedded, real, lambda states: states)
        restored = self.states(embedded.flip(0), real, lambda _: entering.permute(self.axes))
        if (
            max((found - plain).abs().max() for found in (same, restored))
            > 1e-4 * plain.abs().max()
        ):
            raise ValueError("its blocks read the tokens by more than one way")

    def states(self, embedded: Tensor, real: Tensor, edit: Callable[[Tensor], Tensor]) -> Tensor:
        """Embeddings [B, T, E], and where they are real [B, T] → the last states [B, T, D]"""
        back = [self.axes.index(axis) for axis in range(3)]

        def change(call: int, states: Tensor) -> Tensor:
            if call != self.layer:
                return states
            return edit(states.permute(self.axes)).to(states.dtype).permute(back).contiguous()

        with watching(self.network, change):
            found: Tensor = self.network(inputs_embeds=embedded, attention_mask=real.long())[0]
        return found
