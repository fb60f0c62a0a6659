"""The proof that a study's finished run is still as it was written."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import BaseFileLock, FileLock

from zoo.io.files import fresh, sha256_of, write_json
from zoo.training.folder import RunFolder

_NAME = ".receipt.json"


@dataclass(frozen=True)
class Receipt:
    """`files` maps names to hashes. `shared_gpu` says that other runs slowed this one."""

    files: dict[str, str]
    shared_gpu: bool


def issue(run: Path, shared_gpu: bool = False) -> None:
    files = {path.name: sha256_of(path) for path in sorted(run.glob("[!.]*")) if path.is_file()}
    write_json(run / _NAME, asdict(Receipt(files, shared_gpu)))


def verified(run: Path) -> Receipt | None:
    """None unless the run has finished, and none of its files has gone or changed."""
    with suppress(OSError, ValueError, TypeError, AttributeError):
        receipt = Receipt(**json.loads((run / _NAME).read_bytes()))
        if all(sha256_of(run / name) == digest for name, digest in receipt.files.items()):
            return receipt
    return None


def lock_of(run: Path) -> BaseFileLock:
    """Held from checking a run to issuing its receipt. It lies outside, as the run may move."""
    (locks := run.parent.parent / ".locks").mkdir(parents=True, exist_ok=True)
    return FileLock(locks / run.name)


def set_aside(run: Path) -> None:
    """Make room to repeat a run. Its files are kept, since a user may have edited them."""
    run.rename(fresh(run.parent.parent / "damaged") / run.name)


def set_aside_if_spoilt(run: Path) -> None:
    if ((run / _NAME).exists() or RunFolder(run).finished) and not verified(run):
        set_aside(run)
