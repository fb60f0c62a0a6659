"""Reading the arrays in a file of NumPy, MATLAB or PyTorch, without running anything in it."""

import pickle
import zipfile
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array
from zoo.errors import ZooError
from zoo.memory import require_memory
from zoo_plugins.datasets import hdf5


def _from_tensors(value: Any) -> Any:
    import torch

    if isinstance(value, Mapping):
        return {key: _from_tensors(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_from_tensors, value))
    if not isinstance(value, torch.Tensor):
        return value
    require_memory(8 * value.numel(), f"A tensor of shape {tuple(value.shape)}")
    narrow = value.is_floating_point() and value.element_size() < 4
    return (value.float() if narrow else value).detach().to_dense().numpy()


def read_torch(path: Path) -> Any:
    """What `torch.save` wrote, with arrays for its tensors."""
    import torch

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                require_memory(sum(member.file_size for member in archive.infolist()), str(path))
        return _from_tensors(torch.load(path, map_location="cpu", weights_only=True))
    except ZooError:
        raise
    except pickle.UnpicklingError as error:
        raise ZooError(
            f"{path.name} is damaged, or holds more than tensors and plain containers. Nothing in "
            "it was run. If you trust it, save it again as those."
        ) from error
    except Exception as error:  # PyTorch raises many kinds
        raise ZooError(f"{path.name} is damaged or incomplete ({error!s:.100}).") from error


def _hdf5_variable(node: Any) -> Array:
    """MATLAB stores its axes in reverse, and text as codes, to which a cell array refers."""
    values = hdf5.read_array(node)
    if values.dtype == object:
        codes = (hdf5.read_array(node.file[reference]) for reference in values.flat)
        return np.array(["".join(map(chr, c.flat)) if c.dtype == "u2" else "" for c in codes])
    no_numbers = node.attrs.get("MATLAB_empty") or node.attrs.get("MATLAB_class") == b"char"
    return np.empty(0) if no_numbers else values.T


def read_mat(path: Path) -> dict[str, Any]:
    """The variables of a MATLAB file of any version."""
    import h5py
    from scipy.io import loadmat, whosmat

    if h5py.is_hdf5(path):
        with hdf5.opened(path) as file:
            own = (n for n in file if isinstance(file.get(n, getlink=True), h5py.HardLink))
            return {n: _hdf5_variable(file[n]) for n in own if isinstance(file[n], h5py.Dataset)}
    require_memory(sum(8 * prod(shape) for _, shape, _ in whosmat(path)), str(path))
    return dict(loadmat(path))
