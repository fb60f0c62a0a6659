"""Files of torch tensors, of any type that safetensors has."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from zoo.io import container
from zoo.io.arrays import Array


def on_host(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """As safetensors needs them: contiguous, on the CPU, and sharing no memory."""
    found, storages = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().resolve_conj().contiguous()
        storage = tensor.untyped_storage()
        alone = storage.data_ptr() not in storages and storage.nbytes() == tensor.nbytes
        storages.add(storage.data_ptr())
        found[name] = tensor if alone else tensor.clone()
    return found


def as_arrays(tensors: Mapping[str, Tensor]) -> dict[str, Array]:
    """Views with the same bytes, for a checksum. NumPy has no bfloat16."""
    return {
        name: (t.view(torch.int16) if t.dtype == torch.bfloat16 else t).numpy()
        for name, t in tensors.items()
    }


def write_tensors(
    path: Path, kind: str, tensors: dict[str, Tensor], facts: Mapping[str, Any]
) -> None:
    container.write(path, kind, tensors, facts, save_file)


def read_tensors(path: Path) -> dict[str, Tensor]:
    """Copies, so that the file may be replaced while they are in use."""
    return {name: tensor.clone() for name, tensor in load_file(path).items()}
