"""The safetensors files that zoo writes: tensors, plus a versioned JSON description."""

import json
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from zoo.errors import ZooError
from zoo.io.arrays import Array
from zoo.io.files import atomic

# One metadata key, because safetensors writes several in an order that varies between runs.
_KEY = "fusion_zoo"

VERSIONS = {
    "checkpoint": 2,
    "set of frozen weights": 2,
    "data set": 2,
    "training state": 2,
    "run folder": 2,
}
PROVENANCE = "provenance.json"

_DTYPES = {"BOOL": "?", "C64": "<c8"} | {
    f"{letter}{8 * size}": f"<{letter.lower()}{size}"
    for letter, sizes in (("F", (2, 4, 8)), ("I", (1, 2, 4, 8)), ("U", (1, 2, 4, 8)))
    for size in sizes
}


def _save_arrays(arrays: Mapping[str, Array], path: Path, metadata: dict[str, str]) -> None:
    save_file(
        {name: np.asarray(array, order="C") for name, array in arrays.items()}, path, metadata
    )


def write(
    path: Path,
    kind: str,
    tensors: Mapping[str, Any],
    facts: Mapping[str, Any],
    save: Callable[[Any, Path, dict[str, str]], None] = _save_arrays,
) -> None:
    """`tensors` are NumPy arrays, or whatever `save` takes."""
    description = json.dumps({"format": kind, "format_version": VERSIONS[kind], **facts})
    with atomic(path, durable=kind != "training state") as scratch:
        try:
            save(tensors, scratch, {_KEY: description})
        except SafetensorError as error:
            raise OSError(f"Could not write {path}: {error}") from error


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report a file whose content does not hold together as damaged."""
    try:
        yield
    except (
        SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        ArithmeticError,
        AttributeError,
        RecursionError,
    ) as e:
        raise ZooError(
            f"{path} is damaged, or is not a zoo {kind} ({e!s:.200}). Copy or create it again."
        ) from e


def checksum(arrays: Mapping[str, Array], facts: object) -> int:
    """Of the arrays with their names, types and shapes, and of `facts`. Quick enough to take
    after every epoch."""
    forms = [(name, array.dtype.name, array.shape) for name, array in sorted(arrays.items())]
    total = zlib.crc32(json.dumps([forms, facts]).encode())
    for name in sorted(arrays):
        total = zlib.crc32(np.ascontiguousarray(arrays[name]).data, total)
    return total


def _known_version(path: Path, kind: str, facts: Mapping[str, Any]) -> int:
    version = facts["format_version"]
    if type(version) is not int or not 1 <= version <= VERSIONS[kind]:
        raise ZooError(
            f"{path} has {kind} format {version!r:.40}, and this version of "
            f"fusion-zoo reads 1 to {VERSIONS[kind]}. Upgrade fusion-zoo."
        )
    return version


def run_version(folder: Path) -> int | None:
    """The format of the run in a folder, if zoo began one there. An unknown one is refused."""
    if not (path := folder / PROVENANCE).is_file():
        return None
    with reading(path, "run file"):
        return _known_version(folder, "run folder", json.loads(path.read_bytes()))


def read_facts(path: Path, kind: str) -> dict[str, Any]:
    with reading(path, kind):
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
        if _KEY not in metadata:
            raise ZooError(f"{path} is a safetensors file, but not a {kind} that zoo wrote.")
        facts: dict[str, Any] = json.loads(metadata[_KEY])
        if facts["format"] != kind:
            raise ZooError(f"{path} is a zoo {facts['format']!s:.40}, but a {kind} is needed here.")
        _known_version(path, kind, facts)
    return facts


def map_arrays(path: Path) -> dict[str, Array]:
    """Read-only views of a file's tensors, without reading them. Call `read_facts` first."""
    raw = np.memmap(path, dtype=np.uint8, mode="r")
    start = 8 + int.from_bytes(raw[:8].tobytes(), "little")
    header = json.loads(raw[8:start].tobytes())
    del header["__metadata__"]
    arrays = {}
    for name, entry in header.items():
        first, last = entry["data_offsets"]
        view = np.asarray(raw[start + first : start + last]).view(_DTYPES[entry["dtype"]])
        arrays[name] = view.reshape(entry["shape"])
    return arrays
