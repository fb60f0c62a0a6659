"""Writing files without losing any."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from uuid import uuid4

from zoo.errors import ZooError

PathLike = str | os.PathLike[str]


def claim(path: PathLike, force: bool) -> Path:
    """Return the path of an output file, unless writing it would replace something unasked."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise ZooError(f"{path} is a folder. Give the name of a file to write.")
    if path.exists() and not force:
        raise ZooError(f"{path} already exists. Choose another name, or replace it with --force.")
    return path


def numbered(path: Path) -> Iterator[Path]:
    """`path`, then `path-2`, `path-3` and so on."""
    return (path if n == 1 else path.with_name(f"{path.name}-{n}") for n in count(1))


def fresh(path: Path) -> Path:
    """Create the first of the `numbered` folders that does not exist yet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for folder in numbered(path):
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once it is written in full. Unless `durable`,
    the file survives a killed process but perhaps not a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid4().hex}.partial")
    try:
        scratch.touch()
        mode = scratch.stat().st_mode
        yield scratch
        scratch.chmod(mode)  # safetensors writes its files for the owner alone
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")
