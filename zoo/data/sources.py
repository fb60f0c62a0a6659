"""What a user may give as data."""

import os
from collections.abc import Mapping
from functools import reduce
from typing import Any

from zoo.config.layering import dotted, merge
from zoo.data.dataset import Dataset
from zoo.errors import ZooError
from zoo.io.files import PathLike

DataSource = PathLike | Mapping[str, Any] | Dataset


def keys_and_content(data: DataSource | None) -> tuple[dict[str, Any], Any]:
    """Separate the keys of a `data` section from data that is already in memory."""
    if data is None:
        return {}, None
    if isinstance(data, str | os.PathLike):
        return {"source": os.fspath(data)}, None
    if isinstance(data, Mapping) and isinstance(data.get("source"), str | os.PathLike):
        return dict(data), None
    return {"source": None}, data


def data_options(overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    """The `data` section that dotted keys spell out, for commands that take no other."""
    layer: dict[str, Any] = reduce(
        merge, (dotted(*item) for item in (overrides or {}).items()), {"data": {}}
    )
    if layer.keys() != {"data"} or not isinstance(layer["data"], dict):
        raise ZooError("Only keys under `data` can be set here, as in data.modalities=audio,text.")
    return dict(layer["data"])
