"""Keeping the frozen weights of a study's runs on disk only once."""

import filecmp
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from zoo.io.files import sha256_of
from zoo.model.checkpoint import FROZEN


def share_frozen(run: Path) -> None:
    """Make a run's frozen weights a hard link to the study's, so that any copy of its folder is
    whole. On a file system without hard links, it keeps its own."""
    if not (own := run / FROZEN).is_file():
        return
    (store := run.parent.parent / ".frozen").mkdir(exist_ok=True)
    shared, link = store / sha256_of(own), store / "link"
    with FileLock(store / ".lock"), suppress(OSError):
        # Damage to one run's link is damage to all, and must not reach the runs that repeat them.
        sound = shared.exists() and filecmp.cmp(shared, own, shallow=False)
        kept, replaced = (shared, own) if sound else (own, shared)
        link.unlink(missing_ok=True)
        link.hardlink_to(kept)
        link.replace(replaced)
