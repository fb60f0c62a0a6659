"""Keeps the latest reading of each slow source, converted, until something that it used changes."""

import inspect
import os
from hashlib import sha256
from pathlib import Path
from typing import Any

from zoo.data import store
from zoo.data.dataset import Dataset
from zoo.data.reader import Reader, Source, stamp
from zoo.data.scratch import cache_folder
from zoo.errors import ZooError, warn
from zoo.io import container


def entry_for(source: Source, labelled: bool = False) -> Path:
    """A reading whose labels were named has its own, as one command may need both."""
    name = sha256(os.fsencode(source.path)).hexdigest()[:32] + "-labelled" * labelled
    return cache_folder() / f"{name}.safetensors"


def recall(source: Source, labelled: bool) -> tuple[Dataset, dict[str, Any]] | None:
    """The cached data set and the settings that it was read with, if its files are unchanged."""
    entry = entry_for(source, labelled)
    try:
        origin = container.read_facts(entry, store.KIND)["origin"]
        if all(stamp(Path(path)) == before for path, before in origin["stamps"].items()):
            return store.open_dataset(entry), origin
    except (ZooError, OSError):
        pass  # a missing or damaged entry is written again
    return None


def remember(
    source: Source, reader: Reader, dataset: Dataset, labelled: bool, /, **settings: Any
) -> Dataset:
    """Cache a data set, and return it as mapped from the cache."""
    for folder in (Path(inspect.getfile(type(reader))).parent, Path(__file__).parent):
        for module in folder.glob("*.py"):  # a changed reader may read differently
            source.watch(module)
    entry = entry_for(source, labelled)
    try:
        store.write_dataset(dataset, entry, {"stamps": source.stamps, **settings})
    except OSError as error:
        warn(f"{source} is not cached ({error}). ZOO_CACHE_DIR moves the cache.")
        return dataset
    return store.open_dataset(entry)
