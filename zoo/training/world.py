"""The processes that `torchrun` starts to train one model together. Alone, the world has size 1."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar, cast

import torch
from torch import distributed, nn

from zoo.model.devices import choose_device, named_device

T = TypeVar("T")


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this process is the one that writes files."""
        return self.rank == 0

    def device(self, name: str) -> torch.device:
        if self.size > 1 and named_device(name).type == "cuda":
            name = f"cuda:{os.environ['LOCAL_RANK']}"
            torch.cuda.set_device(named_device(name))
        return choose_device(name)

    def parallel(
        self, module: nn.Module, device: torch.device
    ) -> nn.parallel.DistributedDataParallel:
        """Gradients on GPUs travel by NCCL. All else uses the world's own group, on Gloo."""
        group = distributed.new_group(backend="nccl") if device.type == "cuda" else None
        return nn.parallel.DistributedDataParallel(module, process_group=group)

    def agree(self, value: T) -> T:
        """The leader's value."""
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def from_leader(self, value: T | None) -> T:
        """A value that only the leader has."""
        return cast(T, self.agree(value))

    def share_buffers(self, model: nn.Module) -> None:
        for buffer in model.buffers() if self.size > 1 else ():
            distributed.broadcast(buffer, 0)

    def add_up(self, values: torch.Tensor) -> None:
        """In place, over all processes."""
        distributed.all_reduce(values)


ALONE = World()


@contextmanager
def joined_world() -> Iterator[World]:
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "MASTER_ADDR" not in os.environ:
        yield ALONE
        return
    ours = not distributed.is_initialized()
    if ours:
        distributed.init_process_group("gloo")
    try:
        yield World(distributed.get_rank(), distributed.get_world_size())
        distributed.barrier()
    finally:
        if ours:
            distributed.destroy_process_group()
