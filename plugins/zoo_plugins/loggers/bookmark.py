"""How a resumed run finds its tracked run again."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from uuid import uuid4

from zoo.interfaces import RunInfo


class Bookmark:
    """A hidden file in an unfinished run's folder: the `id` of its tracked run, and how many
    `epochs` that has. The last of their records tells the run from one that has replaced it."""

    def __init__(self, run: RunInfo, tracker: str) -> None:
        self.path = run.folder / f".{tracker}.json"
        self.id, self.epochs = uuid4().hex, 0
        self.last: Mapping[str, Any] | None = None
        with suppress(OSError, ValueError, LookupError, TypeError):
            tracked, epochs, last = json.loads(self.path.read_bytes())
            if not epochs or run.history[epochs - 1] == last:
                self.id, self.epochs, self.last = tracked, epochs, last

    def save(self) -> None:
        scratch = self.path.with_suffix(".new")
        scratch.write_text(json.dumps([self.id, self.epochs, self.last]))
        scratch.replace(self.path)

    def advance(self, record: Mapping[str, Any]) -> None:
        self.epochs, self.last = record["epoch"], record
        self.save()

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
