"""Checks for data set readers. Each takes a function that builds a new reader."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from zoo.data import Dataset, Reader, Source, open_dataset, write_dataset
from zoo.data.reader import stamp
from zoo.errors import ZooError
from zoo.testing.subject import require

Build = Callable[[], Reader]


@contextmanager
def _example(reader: Reader) -> Iterator[tuple[Path | None, Path]]:
    """The reader's example source, and the scratch folder that holds it."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        yield None if reader.generated else reader.example(Path(scratch)), Path(scratch)


def _content(dataset: Dataset) -> object:
    texts = (dataset.ids, dataset.split, dataset.groups, *dataset.columns.values())
    return dataset.digests.tolist(), [repr(np.asarray(values).tolist()) for values in texts]


def reads_its_example(build: Build) -> None:
    """It recognises its own example, and reads a data set whose labels exist."""
    reader = build()
    with _example(reader) as (path, _):
        require(reader.generated or reader.recognises(Source(path)), "it does not recognise it")
        dataset = reader.read(Source(path))
        require(isinstance(dataset, Dataset), "`read` does not return a Dataset")
        for name, modality in dataset.modalities.items():
            require(
                not modality.numeric or modality.values.dtype == np.float32,
                f"{name} is not float32",
            )
        for label_set in dataset.label_sets:
            dataset.labels(label_set.columns)


def ignores_other_files(build: Build) -> None:
    """It does not claim an empty file, noise, or an empty folder, even under its example's name."""
    reader = build()
    with _example(reader) as (path, _), TemporaryDirectory() as other:
        sources = {"an empty folder": Path(other) / "folder"}
        sources["an empty folder"].mkdir()
        for what, content in (
            ("an empty file", b""),
            ("noise", np.random.default_rng(0).bytes(999)),
        ):
            sources[what] = Path(other) / f"{len(content)}{path.name if path else ''}"
            sources[what].write_bytes(content)
        for what, foreign in sources.items():
            try:
                claimed = reader.recognises(Source(foreign))
            except ZooError:
                claimed = False
            require(not claimed, f"it claims {what}")


def leaves_the_source_alone(build: Build) -> None:
    """Reading changes, adds and removes no file beside the source."""
    reader = build()
    with _example(reader) as (path, folder):
        before = {file: stamp(file) for file in folder.rglob("*")}
        reader.read(Source(path))
        require(before == {file: stamp(file) for file in folder.rglob("*")}, "files have changed")


def repeatable(build: Build) -> None:
    """Reading twice gives the same data, and so does its converted form."""
    with _example(build()) as (path, folder):
        first, second = (build().read(Source(path)) for _ in range(2))
        require(_content(first) == _content(second), "two readings differ")
        write_dataset(first, converted := folder / "converted.safetensors")
        require(_content(first) == _content(open_dataset(converted)), "it changes when converted")


CHECKS = (reads_its_example, ignores_other_files, leaves_the_source_alone, repeatable)
