"""Checks for extractors. Each takes a function that builds a new one."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, get_args

import numpy as np

from zoo.data import Extractor, Features, MediaKind
from zoo.errors import ZooError, listing
from zoo.testing.subject import require

Build = Callable[[], Extractor]
Item = Path | str


@contextmanager
def _examples(extractor: Extractor) -> Iterator[list[Item]]:
    with TemporaryDirectory() as folder:
        items = list(extractor.examples(Path(folder)))
        require(len(items) >= 2, "it has fewer than two examples")
        yield items


def _load(extractor: Extractor, item: Item) -> Any:
    if isinstance(item, str):
        return extractor.load(item)
    with item.open("rb") as file:
        return extractor.load(file)


def _extract(extractor: Extractor, loaded: Sequence[Any], device: str = "cpu") -> list[Features]:
    require(all(item is not None for item in loaded), "it loads nothing from one of its examples")
    found: list[Features] = []
    for start in range(0, len(loaded), extractor.batch_size):
        batch = loaded[start : start + extractor.batch_size]
        results = [r for r in extractor.extract(batch, device) if isinstance(r, Features)]
        require(len(results) == len(batch), "it does not give `Features` for each example")
        found += results
    return found


def _features(extractor: Extractor, items: Sequence[Item]) -> list[Features]:
    return _extract(extractor, [_load(extractor, item) for item in items])


def _close(one: Any, other: Any) -> bool:
    if any(part is None or isinstance(part, str) for part in (one, other)):
        return type(one) is type(other) and bool(one == other)
    tolerance = 1e-4 * float(np.abs(one).max())
    return np.shape(one) == np.shape(other) and np.allclose(one, other, 0, tolerance)


def _same(ones: Sequence[Features], others: Sequence[Features]) -> bool:
    return all(all(map(_close, one, other)) for one, other in zip(ones, others, strict=True))


def same_features_on(extractor: Extractor, device: str) -> None:
    with _examples(extractor) as items:
        loaded = [_load(extractor, item) for item in items]
        here, there = (_extract(extractor, loaded, place) for place in ("cpu", device))
    require(_same(here, there), "its features differ")


def declared_input(build: Build) -> None:
    """It reads known kinds of input, in batches of at least one."""
    extractor, kinds = build(), (*get_args(MediaKind), "raw_text")
    known = extractor.reads and set(extractor.reads) <= set(kinds)
    require(known, f"`reads` must be a tuple of some of {listing(kinds)}")
    require(extractor.batch_size >= 1, "its `batch_size` is below 1")


def usable_features(build: Build) -> None:
    """It gives texts, or finite vectors or sequences of one width, which depend on the item."""
    with _examples(extractor := build()) as items:
        found = _features(extractor, items)
    arrays = [values for values, _ in found if not isinstance(values, str)]
    require(len(arrays) in (0, len(found)), "it gives both texts and numbers")
    for values in arrays:
        require(isinstance(values, np.ndarray), "its values are no NumPy array")
        require(values.ndim in (1, 2) and values.size, f"it gives the shape {values.shape}")
        require(np.isfinite(values).all(), "its values are not finite")
        require(values.shape[-1] == arrays[0].shape[-1], "its width depends on the item")
    # Synthetic examples may well hold no words, and so give one and the same text.
    constant = arrays and all(_close(arrays[0], values) for values in arrays)
    require(not constant, "all of its examples get the same values")


def ordered_times(build: Build) -> None:
    """Any times are a start and an end for each step or word, in order from 0."""
    with _examples(extractor := build()) as items:
        found = _features(extractor, items)
    for values, times in found:
        if times is not None:
            steps = len(values.split() if isinstance(values, str) else np.atleast_2d(values))
            require(times.shape == (steps, 2), f"{steps} steps have times of shape {times.shape}")
            require(np.isfinite(times).all() and (times >= 0).all(), "a time is not 0 or more")
            require((times[:, 0] <= times[:, 1]).all(), "a step ends before it starts")
            require((np.diff(times[:, 0]) >= 0).all(), "its steps are out of order")


def independent_of_batch(build: Build) -> None:
    """An item's features are the same alone and among others, in any order."""
    with _examples(extractor := build()) as items:
        alone = [_features(extractor, [item])[0] for item in items]
        together = _features(extractor, items[::-1])[::-1]
    require(_same(alone, together), "an item's features depend on the other items")


def repeatable(build: Build) -> None:
    """Another instance names the same weights and gives the same features, as a cache assumes."""
    one, other = build(), build()
    weights = one.weights()
    with _examples(one) as items:
        require(_same(_features(one, items), _features(other, items)), "its features vary")
    require(isinstance(weights, str), "`weights` gives no string")
    require(weights == one.weights() == other.weights(), "the name of its weights varies")


def loads_side_by_side(build: Build) -> None:
    """Items may be loaded on other threads, and their files closed, before any is extracted."""
    with _examples(extractor := build()) as items, ThreadPoolExecutor(4) as pool:
        expected = _features(extractor, items)
        loaded = list(pool.map(lambda item: _load(extractor, item), items))
    require(_same(expected, _extract(extractor, loaded)), "loading on threads changes its features")


def refuses_bad_files(build: Build) -> None:
    """An empty, cut or foreign file raises `ZooError` in `load`, or else is extracted."""
    with _examples(extractor := build()) as items:
        for path in [item for item in items if isinstance(item, Path)][:1]:
            whole = path.read_bytes()
            for content in (b"", whole[:20], whole[: len(whole) // 2], b"no media at all\n" * 9):
                path.write_bytes(content)
                loaded = None
                with suppress(ZooError):
                    loaded = _load(extractor, path)
                if loaded is not None:
                    extractor.extract([loaded], "cpu")


CHECKS = (
    declared_input,
    usable_features,
    ordered_times,
    independent_of_batch,
    repeatable,
    loads_side_by_side,
    refuses_bad_files,
)
