"""Extraction on a machine that shares no disk with this one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import torch

from zoo.data.extracting import Item, Outcome, run_here
from zoo.data.extraction import Extractors
from zoo.data.feature_cache import FeatureCache
from zoo.data.modality import Extraction
from zoo.errors import ZooError
from zoo.plugins.catalog import default_catalog

_CHUNK_ITEMS, _CHUNK_BYTES = 32, 2**26


@cache
def _extractors() -> Extractors:
    """A worker keeps its networks from one chunk to the next."""
    return Extractors(default_catalog())


def identity_here(extraction: Extraction) -> str:
    """Of this machine's code and weights for an extractor."""
    extractor = _extractors().build(extraction.choice)
    return FeatureCache(extractor, replace(extraction, weights=extractor.weights())).folder.name


def chunks(items: Sequence[Item]) -> Iterator[list[Item]]:
    chunk, size = list[Item](), 0
    for item in items:
        chunk.append(content := item.read_bytes() if isinstance(item, Path) else item)
        size += len(content)
        if len(chunk) == _CHUNK_ITEMS or size >= _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def extract_chunk(
    extraction: Extraction, identity: str, items: list[Item], device: str
) -> list[Outcome]:
    torch.set_num_threads(1)
    if identity_here(extraction) != identity:
        raise ZooError("a worker has other code or weights. Install the same everywhere.")
    return list(run_here(_extractors().build(extraction.choice), items, device, threads=1))
