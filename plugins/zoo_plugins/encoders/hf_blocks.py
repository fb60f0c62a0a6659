"""The stack of blocks in any network of transformers: watching, freezing and recomputing it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import count
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.checkpoint import checkpoint

from zoo.errors import ZooError
from zoo_plugins.encoders import hf_networks


def _flat(module: nn.Module) -> list[nn.Module]:
    nested = isinstance(module, nn.ModuleList)
    return [block for child in module.children() for block in _flat(child)] if nested else [module]


def blocks(network: Any) -> list[nn.Module]:
    """The members of its heaviest list of modules."""
    stacks = [module for module in network.modules() if isinstance(module, nn.ModuleList)]
    if not stacks:
        raise ZooError(f"A {type(network).__name__} has no stack of blocks. Choose another model.")
    return _flat(max(stacks, key=lambda stack: sum(w.numel() for w in stack.parameters())))


@contextmanager
def watching(network: Any, change: Callable[[int, Tensor], Tensor]) -> Iterator[None]:
    """Pass each block's input through `change`, with the number of the call: blocks may repeat."""
    calls = count()

    def hook(_: nn.Module, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        if given:
            return (change(next(calls), given[0]), *given[1:]), named
        return given, named | {"hidden_states": change(next(calls), named["hidden_states"])}

    with ExitStack() as hooks:
        for block in blocks(network):
            hooks.enter_context(block.register_forward_pre_hook(hook, with_kwargs=True))
        yield


class _Reads(TorchFunctionMode):
    """Lists the weights that operations read, in order."""

    def __init__(self) -> None:
        super().__init__()
        self.weights: list[nn.Parameter] = []

    def __torch_function__(
        self,
        func: Any,
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        self.weights += [a for a in (*args, *kwargs.values()) if isinstance(a, nn.Parameter)]
        return func(*args, **kwargs)


def freeze_below(network: Any, layer: int, model: str) -> None:
    """Fix every weight that is read before the block `layer`, so that the backward pass ends
    there. A trial finds them, since positions and their biases may be kept anywhere."""
    ids, reads, starts = torch.arange(5, 17)[None], _Reads(), list[int]()

    def note(_: int, states: Tensor) -> Tensor:
        starts.append(len(reads.weights))
        return states

    with hf_networks.trial(network), watching(network, note), reads:
        hf_networks.states(network, ids, ids > 0)
    if layer >= len(starts):
        raise ZooError(
            f"`frozen_layers` is {layer}, but {model!r} has {len(starts)} block(s). Choose "
            "fewer, or set `frozen: true` to keep the whole network as it is."
        )
    stack = blocks(network)
    if len(stack) < len(starts):
        raise ZooError(
            f"The blocks of {model!r} share their weights, so the lower ones cannot be frozen "
            "alone. Set `frozen_layers: 0`, and use `lora` or `frozen` instead."
        )
    nn.ModuleList(stack[:layer]).requires_grad_(False)  # with any experts that the trial missed
    for weight in reads.weights[: starts[layer]]:
        weight.requires_grad_(False)


def _recomputed(block: nn.Module, *given: Any, **named: Any) -> Any:
    training = block.training

    def run(*given: Any) -> Any:
        # Another modality may have run the same network in the other mode since.
        return type(block).forward(block.train(training), *given, **named)

    return checkpoint(run, *given, use_reentrant=False) if torch.is_grad_enabled() else run(*given)


def recompute_blocks(network: Any) -> None:
    """Gradient checkpointing. The switch of transformers is missing from some architectures,
    and takes the backward pass through frozen blocks."""
    for module in network.modules():
        if hasattr(getattr(module, "config", None), "use_cache"):
            module.config.use_cache = False  # a second pass would add to the cache
    for block in blocks(network):
        block.forward = partial(_recomputed, block)
