"""A study's warnings, which every model and worker would otherwise repeat."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from zoo.errors import ZooWarning


@contextmanager
def _sifted(passes: Callable[[str], bool]) -> Iterator[None]:
    usual = warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
        if not issubclass(category, ZooWarning) or passes(str(message)):
            usual(message, category, *where, **more)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


@contextmanager
def each_warning_once() -> Iterator[None]:
    seen: set[str] = set()

    def is_new(message: str) -> bool:
        new = message not in seen
        seen.add(message)
        return new

    with _sifted(is_new):
        yield


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Hold a worker's warnings back, for the study to issue."""
    messages: list[str] = []

    def collect(message: str) -> bool:
        messages.append(message)
        return False

    with _sifted(collect):
        warnings.simplefilter("always", ZooWarning)
        yield messages
