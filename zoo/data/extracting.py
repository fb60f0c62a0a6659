"""Running an extractor over the items that its cache lacks."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

from zoo.data.extractor import Extractor, Features
from zoo.data.feature_cache import FeatureCache
from zoo.data.modality import Extraction
from zoo.errors import ZooError

log = logging.getLogger("zoo")

Item = Path | bytes | str
"""A file, a file's content, or a text."""

Outcome = Features | ZooError | None
Remote = Callable[[Extraction, Sequence[Item], str], Iterator[Outcome]]
"""Extracts items on other machines, on a device, and answers in order."""

Run = Callable[[Sequence[Item]], Iterator[Outcome]]
Pace = Callable[[Run, Sequence[Item]], Iterator[Outcome]]
"""Answers as the run would, but may give up with an error."""

_REPORT_SECONDS, _WORTH_SAYING = 5, 10


def _load(extractor: Extractor, item: Item) -> Any:
    if isinstance(item, str):
        return extractor.load(item)
    try:
        with item.open("rb") if isinstance(item, Path) else BytesIO(item) as file:
            if not file.read(1):
                return ZooError("it is empty")
            file.seek(0)
            return extractor.load(file)
    except (ZooError, OSError) as error:
        return ZooError(str(error))


def _loaded(extractor: Extractor, items: Iterable[Item], threads: int) -> Iterator[Any]:
    """In order, and at most a batch ahead of their use."""
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[Any]] = deque()
        for item in items:
            pending.append(pool.submit(_load, extractor, item))
            if len(pending) > max(extractor.batch_size, threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def run_here(
    extractor: Extractor, items: Sequence[Item], device: str, threads: int = 0
) -> Iterator[Outcome]:
    """Threads decode the next items while the extractor works on a batch."""
    loaded = _loaded(extractor, items, threads or min(32, os.cpu_count() or 1))
    while batch := list(islice(loaded, extractor.batch_size)):
        usable = [own is not None and not isinstance(own, ZooError) for own in batch]
        given = [own for own, fit in zip(batch, usable, strict=True) if fit]
        found = list(extractor.extract(given, device)) if given else []
        if len(found) != len(given):
            raise ZooError(
                f"{type(extractor).__name__} gave {len(found)} results for {len(given)} items."
            )
        results = iter(found)
        yield from (next(results) if fit else own for own, fit in zip(batch, usable, strict=True))


remote: ContextVar[Remote | None] = ContextVar("remote", default=None)


@contextmanager
def extracting_by(cluster: Remote | None) -> Iterator[None]:
    token = remote.set(cluster)
    try:
        yield
    finally:
        remote.reset(token)


_pace: ContextVar[Pace] = ContextVar("pace", default=lambda run, items: run(items))


@contextmanager
def paced_by(pace: Pace) -> Iterator[None]:
    token = _pace.set(pace)
    try:
        yield
    finally:
        _pace.reset(token)


def fill_cache(
    name: str,
    cache: FeatureCache,
    items: Mapping[str, Item],
    run: Run,
) -> dict[str, str]:
    """Extract those of `items`, by digest, that are not cached, and write each as it comes.
    Returns what is wrong with the unusable ones."""
    missing = [digest for digest in items if digest not in cache]
    missing.sort(key=lambda digest: len(text) if isinstance(text := items[digest], str) else 0)
    problems, started, reported = {}, 0.0, 0.0
    if len(missing) >= _WORTH_SAYING:
        log.info("Extracting %s from %s items", name, f"{len(missing):,}")
    outcomes = _pace.get()(run, [items[digest] for digest in missing]) if missing else ()
    for done, (digest, outcome) in enumerate(zip(missing, outcomes, strict=True), 1):
        if isinstance(outcome, ZooError):
            problems[digest] = str(outcome).rstrip(".")
        else:
            cache[digest] = outcome
        # The first batch also pays for loading the network, so the pace is taken after it.
        if done == 1:
            started = reported = time.monotonic()
        if (now := time.monotonic()) - reported > _REPORT_SECONDS:
            left = timedelta(seconds=round((now - started) * (len(missing) - done) / (done - 1)))
            log.info("Extracting %s: %d of %d, %s left", name, done, len(missing), left)
            reported = now
    return problems
