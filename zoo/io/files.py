"""Writing files without losing any."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from hashlib import file_digest
from itertools import count
from pathlib import Path
from uuid import uuid4

from zoo.errors import ZooError
from zoo.io.authorship import written_by_zoo

PathLike = str | os.PathLike[str]

_SCRATCH = f".{'[0-9a-f]' * 32}.partial"


def _names_in(value: object) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield os.fspath(value)
    elif isinstance(value, Mapping | list | tuple):
        for inner in value.values() if isinstance(value, Mapping) else value:
            yield from _names_in(inner)


def data_paths(section: Mapping[str, object]) -> list[Path]:
    """What a `data` section reads: its source, and each file that one of its options names."""
    sources = [Path(name).expanduser() for name in _names_in(section.get("source"))]
    bases = [Path(), *sources, *(source.parent for source in sources)]
    named = (base / os.path.expanduser(name) for name in _names_in(section) for base in bases)  # noqa: PTH111
    return sources + list(filter(os.path.isfile, named))


def _identities(path: Path) -> set[tuple[int, int]]:
    """Of a file, or of all that a folder holds, wherever links lead."""
    found, pending = set(), [path]
    while pending:
        with suppress(OSError):
            status = (item := pending.pop()).stat()
            if (identity := (status.st_dev, status.st_ino)) not in found:
                found.add(identity)
                pending += item.iterdir() if item.is_dir() else ()
    return found


def spare_inputs(outputs: Iterable[Path], inputs: Iterable[PathLike]) -> None:
    """Refuse an output that is, under any name, one of `inputs` or a file inside one."""
    existing = {path: _identities(path) for path in outputs if path.is_file()}
    for source in inputs if existing else ():
        inside = _identities(Path(source).expanduser())
        for path in (path for path, own in existing.items() if own & inside):
            raise ZooError(
                f"{path} already exists, as part of the input {source}, which is never modified. "
                "Choose another name."
            )


def spare_foreign(outputs: Iterable[Path]) -> None:
    """Refuse an output that would replace what someone else wrote."""
    for path in outputs:
        if os.path.lexists(path) and not written_by_zoo(path):
            raise ZooError(
                f"{path} already exists, and is not as zoo wrote it, so even --force leaves it "
                "alone. Choose another name, or move it away."
            )


def require_writable(folder: Path) -> None:
    """Report now, and not after the work, that `folder` cannot be made or written to."""
    nearest = next(p for p in (folder, *folder.absolute().parents) if os.path.lexists(p))
    if not nearest.is_dir():
        raise ZooError(f"{nearest} is a file, but a folder is needed. Choose another name.")
    if not os.access(nearest, os.W_OK):
        raise ZooError(f"There is no permission to write in {nearest}. Choose another place.")


def claim(path: PathLike, force: bool, inputs: Iterable[PathLike] = ()) -> Path:
    """Return the path of an output file, if it may be written. `force` allows replacing an
    earlier output of zoo, but none that is among the command's `inputs`."""
    path = Path(path).expanduser()
    if path.is_dir():
        raise ZooError(f"{path} is a folder. Give the name of a file to write.")
    require_writable(path.parent)
    spare_inputs([path], inputs)
    spare_foreign([path])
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
def _holding(scratch: Path) -> Iterator[None]:
    """Own a scratch name, and clear it afterwards. The system frees a killed owner's lock."""
    from filelock import FileLock  # slow to import, and listing writes nothing

    lock = scratch.with_suffix(".lock")
    held = FileLock(lock).acquire(blocking=False)
    try:
        with held:
            try:
                yield
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
    finally:
        for leftover in (scratch, lock):  # version 0.1 wrote to a bare file
            with suppress(OSError):
                leftover.unlink()


def sweep(folder: Path) -> None:
    """Remove what killed writes have left in a folder. Writes in progress are left alone."""
    for scratch in folder.glob(_SCRATCH):
        with suppress(OSError), _holding(scratch):
            pass


@contextmanager
def atomic(path: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once it is written in full. It has a folder to
    itself, which takes along whatever a library writes beside it. Unless `durable`, the file
    survives a killed process but perhaps not a power cut."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sweep(path.parent)
    folder = path.with_name(f".{uuid4().hex}.partial")
    with _holding(folder):
        folder.mkdir()
        (scratch := folder / path.name).touch()
        mode = scratch.stat().st_mode
        yield scratch
        scratch.chmod(mode)  # safetensors writes its files for the owner alone
        if durable:
            flush(scratch)
        scratch.replace(path)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_texts(texts: Mapping[Path, str]) -> None:
    """Files that belong together: none is replaced until all are written."""
    with ExitStack() as stack:
        for path, text in texts.items():
            scratch = stack.enter_context(atomic(path, durable=False))
            scratch.write_text(text, encoding="utf-8", newline="")
            flush(scratch)


def write_text(path: Path, text: str) -> None:
    write_texts({path: text})


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, allow_nan=False) + "\n")
