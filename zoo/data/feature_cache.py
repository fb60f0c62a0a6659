"""Extracted features on disk: a folder for each extractor, and a file for each item's content."""

import inspect
import json
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load, save

from zoo.data.extractor import Extractor, Features
from zoo.data.modality import Extraction, as_float32
from zoo.data.scratch import cache_folder
from zoo.errors import warn


def _code_of(extractor: Extractor) -> str:
    """Of the modules of its package's folder, since a changed extractor gives other features."""
    digest = sha256()
    with suppress(TypeError, OSError):
        home = Path(inspect.getfile(type(extractor)))
        for module in (
            sorted(home.parent.glob("*.py")) if (home.parent / "__init__.py").exists() else [home]
        ):
            digest.update(module.read_bytes())
    return digest.hexdigest()


class FeatureCache:
    """`code` is the fingerprint of an extractor that has no package."""

    def __init__(self, extractor: Extractor, extraction: Extraction, code: str = "") -> None:
        options = {
            k: v
            for k, v in extraction.choice.items()
            if k not in extractor.locators or not extraction.weights
        }
        key = json.dumps(
            [options, extraction.kind, extraction.weights, code or _code_of(extractor)]
        )
        self.folder = cache_folder() / "features" / sha256(key.encode()).hexdigest()[:24]
        self._unwritten: dict[str, bytes] = {}

    def _path(self, digest: str) -> Path:
        return self.folder / digest[:2] / digest[2:]

    def __contains__(self, digest: str) -> bool:
        """A file that is damaged counts as missing. Its header tells, so it is not read."""
        if digest in self._unwritten:
            return True
        try:
            with safe_open(self._path(digest), "numpy") as file:
                return not (names := file.keys()) or "text" in names or "values" in names
        except (OSError, SafetensorError):
            return False

    def __getitem__(self, digest: str) -> Features | None:
        arrays = load(self._unwritten.get(digest) or self._path(digest).read_bytes())
        if not arrays:
            return None
        values = arrays["text"].tobytes().decode() if "text" in arrays else arrays["values"]
        return Features(values, arrays.get("times"))

    def __setitem__(self, digest: str, features: Features | None) -> None:
        arrays = {}
        if features and isinstance(features.values, str):
            arrays["text"] = np.frombuffer(features.values.encode(errors="replace"), np.uint8)
        elif features:
            arrays["values"] = as_float32(features.values)
        if features and features.times is not None:
            arrays["times"] = np.ascontiguousarray(features.times, dtype=np.float64)
        content, path = save(arrays), self._path(digest)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # One scratch name for an item, so that what a kill leaves is written over.
            (scratch := path.with_suffix(".partial")).write_bytes(content)
            with suppress(FileNotFoundError):  # another process has moved the same bytes
                scratch.replace(path)
        except OSError as error:
            if not self._unwritten:
                warn(f"Features are not cached ({error}). ZOO_CACHE_DIR moves the cache.")
            self._unwritten[digest] = content
