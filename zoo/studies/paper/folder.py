"""The folder of a study's tables and figures, in which authors also work."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from filelock import FileLock

from zoo.errors import listing, warn
from zoo.io.files import atomic, fresh, spare_inputs, write_json

NAME = "paper"
_RECORD = ".written.json"


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()


def publish(study: Path, files: Mapping[str, bytes], inputs: Iterable[Path]) -> None:
    """What zoo wrote before is replaced or removed, since its runs can give it again. A file that
    someone has edited or added stays, or moves to `edited` if its name is needed."""
    (folder := study / NAME).mkdir(exist_ok=True)
    with FileLock(study / ".lock"):
        written: dict[str, str] = {}
        with suppress(OSError, ValueError, TypeError):
            written = dict(json.loads((folder / _RECORD).read_bytes()))
        there = {path.name: path for path in folder.iterdir() if path.name in {*written, *files}}
        held = {name: _digest(path.read_bytes()) for name, path in there.items() if path.is_file()}
        digests = {name: _digest(content) for name, content in files.items()}
        stale = [name for name in there if held.get(name, "") != digests.get(name)]
        ours = [name for name in stale if held.get(name, "") == written.get(name)]
        edited = [name for name in stale if name in files and name not in ours]
        spare_inputs([there[name] for name in ours + edited], inputs)
        if edited:
            aside = fresh(folder / "edited")
            for name in edited:
                there[name].rename(aside / name)
            warn(f"{listing(edited, 5)} had been edited or added, and moved to {aside}.")
        for name in ours:
            there[name].unlink()
        write_json(folder / _RECORD, digests)
        for name, content in files.items():
            if held.get(name) != digests[name]:
                with atomic(folder / name, durable=False) as scratch:
                    scratch.write_bytes(content)
