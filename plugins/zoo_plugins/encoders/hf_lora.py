"""LoRA through peft. Adapters exist only in training: a saved network has them merged in."""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from zoo.errors import ZooError, require_extra
from zoo_plugins.encoders.hf_blocks import blocks

_ADAPTER = "default"


def targets(network: Any, model: str) -> list[str]:
    """The names of the linear maps in its blocks that are not frozen."""
    from transformers.pytorch_utils import Conv1D

    inside = {module for block in blocks(network) for module in block.modules()}
    linear = (nn.Linear, Conv1D)
    names = [
        name
        for name, module in network.named_modules()
        if module in inside and isinstance(module, linear) and module.weight.requires_grad
    ]
    if not names:
        raise ZooError(f"{model!r} has no linear maps for `lora`. Use `frozen_layers` instead.")
    return names


def add_adapters(network: Any, names: list[str], rank: int) -> None:
    """W becomes W + 2 B A, where B starts at zero."""
    peft = require_extra("peft", "text", "The option `lora`")
    config = peft.LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fan_in_fan_out")  # peft sets it for each layer
        peft.inject_adapter_in_model(config, network, _ADAPTER)
    network.register_load_state_dict_pre_hook(_take_merged)


def _adapted(network: Any, prefix: str) -> dict[str, Any]:
    modules = network.named_modules()
    return {f"{prefix}{name}.": module for name, module in modules if hasattr(module, "lora_A")}


@torch.no_grad()
def merged(network: Any, state: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """A `state` that holds the network under `prefix` → the same for the plain network"""
    state = dict(state)
    for place, layer in _adapted(network, prefix).items():
        for key in layer.state_dict():
            del state[place + key]
        state |= layer.base_layer.state_dict(prefix=place)
        state[f"{place}weight"] = layer.base_layer.weight + layer.get_delta_weight(_ADAPTER)
    return state


def _take_merged(network: Any, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    """Let the network load what `merged` gives, with adapters that add nothing."""
    for place, layer in _adapted(network, prefix).items():
        if f"{place}weight" in state:
            state |= {place + key: torch.zeros_like(v) for key, v in layer.state_dict().items()}
            for key in layer.base_layer.state_dict():
                state[f"{place}base_layer.{key}"] = state.pop(place + key)
