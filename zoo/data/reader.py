"""The interface of a data set plugin."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, TypeVar, cast

from zoo.data.dataset import Dataset
from zoo.data.ledger import Entry, Fate, Item
from zoo.errors import ZooError

T = TypeVar("T")


def stamp(path: Path) -> list[int] | None:
    """Changes when a file does, or when a folder gains or loses a file."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


class Source:
    """What the user gave as data: a file or a folder (`path`), or an object (`content`).

    `aligned` and `padding` are to be passed on to `unpad`. In `reading`, a reader keeps whatever
    it has guessed, as plain JSON values; for a saved model, it finds the training data's there.
    If `every_row` is set, it keeps even rows that are useless for training. A reader that has
    looked inside may set `description`, for the message in case no reader claims the source.
    """

    def __init__(
        self, path: Path | None = None, content: Any = None, aligned: bool | None = None
    ) -> None:
        self._path, self.content, self.aligned = path, content, aligned
        self.description = ""
        self.padding: Mapping[str, str] = {}
        self.reading: dict[str, Any] = {}
        self.raw_inputs: Mapping[str, str] = {}
        """The kind of each raw modality that a saved model extracts its features from."""
        self.every_row = False
        self.ledger: list[Entry] = []
        self.stamps: dict[str, list[int] | None] = {}
        self._parsed: dict[object, Any] = {}
        if path:
            self.watch(path)

    def __str__(self) -> str:
        return str(self._path or "The data")

    @property
    def path(self) -> Path:
        if self._path is None:
            raise ValueError("this source is not on disk")
        return self._path

    @cached_property
    def head(self) -> bytes:
        """The first 64 kB of a file. Empty for anything else."""
        if not (self._path and self._path.is_file()):
            return b""
        with self._path.open("rb") as file:
            return file.read(2**16)

    @cached_property
    def files(self) -> list[Path]:
        """The visible files directly inside a folder. Empty for anything else."""
        inside = sorted(self._path.iterdir()) if self._path and self._path.is_dir() else []
        return [self.watch(p) for p in inside if p.is_file() and not p.name.startswith(".")]

    def parse(self, parser: Callable[[Path], T], path: Path | None = None) -> T:
        """Run `parser` on the source, or on `path` within it, once however many readers ask."""
        key = (parser, path or self.path)
        if key not in self._parsed:
            try:
                self._parsed[key] = parser(key[1])
            except ZooError as error:
                self._parsed[key] = error
        if isinstance(result := self._parsed[key], ZooError):
            raise result
        return cast(T, result)

    def account(
        self, kind: Item, names: Iterable[object], fate: Fate, detail: str, place: str = ""
    ) -> None:
        """Record what became of some files, columns or rows, as an `Entry` of the ledger."""
        if listed := tuple(map(str, names)):
            self.ledger.append(Entry(kind, listed, fate, detail, place))

    def watch(self, path: Path) -> Path:
        """Declare a further file that the result depends on, so that the cache follows it."""
        self.stamps.setdefault(str(path.absolute()), stamp(path))
        return path


class Reader(ABC):
    """Recognises a source by its content and reads it. Built as `Reader(**options)`."""

    plugin_kind: ClassVar[str] = "dataset"

    slow: ClassVar[bool] = False
    """Whether the result is worth caching on disk."""

    generated: ClassVar[bool] = False
    """Whether it needs no file, and is chosen by giving its name as the source."""

    refines: ClassVar[tuple[str, ...]] = ()
    """The names of more general readers, which give way if it recognises a source too."""

    @classmethod
    def recognises(cls, source: Source) -> bool:
        return False

    @abstractmethod
    def read(self, source: Source) -> Dataset:
        """Raise `ZooError` for a source that is recognised but unusable. Never modify it."""

    @classmethod
    def example(cls, folder: Path) -> Path:
        """Write a small synthetic source into `folder`, for the conformance kit."""
        raise NotImplementedError(f"{cls.__name__} must implement `example` to be checked")
