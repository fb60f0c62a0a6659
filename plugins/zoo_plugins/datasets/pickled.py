"""What the readers of pickles share. The file is loaded once, whichever of them claims it."""

import pickle
import re
from collections.abc import Callable, Mapping, Sized
from pathlib import Path
from typing import Any

import numpy as np

from zoo.data import Array, Source, as_strings, split_name
from zoo.errors import ZooError, listing
from zoo_plugins.datasets.accounting import Use, account
from zoo_plugins.datasets.unpickling import unpickle

_START = re.compile(rb"\x80[\x02-\x05]|\([dl]p\d|[}\]]q[\x00\x01]|c[\w.]+\n\w+\n")


def load_pickle(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return unpickle(file, path.stat().st_size)
    except ZooError as error:
        raise ZooError(f"Cannot read {path}. {error}") from error


def _outline(content: Any, depth: int = 2) -> str:
    if not (isinstance(content, Mapping) and content and depth):
        return type(content).__name__
    first = _outline(next(iter(content.values())), depth - 1)
    return f"dict of {listing(as_strings(content), 8)}, the first a {first}"


def content_of(source: Source) -> Any:
    """The object in a pickle or in memory, or None for any other source."""
    if not _START.match(source.head):
        return source.content
    content = source.parse(load_pickle)
    source.description = f"a pickled {_outline(content)}"
    return content


def by_name(content: Any) -> dict[str, Any]:
    """A dict with its keys as text, also where Python 2 wrote them. Empty for anything else."""
    if not isinstance(content, Mapping):
        return {}
    entries = dict(zip(as_strings(content), content.values(), strict=True))
    if len(entries) < len(content):
        raise ZooError(f"Two of the keys {listing(map(repr, content))} are spelt alike.")
    return entries


def by_split(content: Any) -> dict[str, Any]:
    """The non-empty entries whose keys name a split."""
    entries = [(name, part) for key, part in by_name(content).items() if (name := split_name(key))]
    if len(dict(entries)) < len(entries):
        raise ZooError(f"Two of the keys {listing(by_name(content))} name the same split.")
    return {name: by_name(part) or part for name, part in entries if _filled(part)}


def _filled(part: Any) -> bool:
    values = part.values() if isinstance(part, Mapping) else [part]
    return any(isinstance(v, Sized) and getattr(v, "ndim", 1) and len(v) for v in values)


def account_splits(source: Source, content: Any, place: str = "top level") -> None:
    """Enter the keys of a dict of splits in the ledger."""
    entries = by_name(content)
    uses: dict[str, Use] = {
        key: ("role", "split") if _filled(part) else ("unused", "the split is empty")
        for key, part in entries.items()
        if split_name(key)
    }
    account(source, entries, uses, place)


def has_splits_with(content: Any, test: Callable[[set[str]], bool]) -> bool:
    """Whether every split is a dict, and `test` holds for their keys taken together."""
    parts = by_split(content).values()
    return bool(parts) and all(isinstance(p, dict) for p in parts) and test(set().union(*parts))


def _has_text(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_text, value))
    return isinstance(value, str | bytes) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "SU"
    )


def as_array(value: Any) -> Array:
    """Strings in lists stay objects, so that one long string does not widen every entry."""
    as_objects = isinstance(value, list | tuple) and _has_text(value)
    return np.asarray(value, dtype=object if as_objects else None)


def arrays_under(part: Mapping[str, Any], keys: Mapping[str, str]) -> dict[str, Array]:
    """The arrays that a part has, under new names: `keys` maps those to its own."""
    return {name: as_array(part[key]) for name, key in keys.items() if key in part}


def write_example(folder: Path, content: Any) -> Path:
    path = folder / "synthetic.pkl"
    path.write_bytes(pickle.dumps(content))
    return path


def noise(*shape: int) -> Array:
    return np.random.default_rng(0).random(shape)
