"""The interface of an extractor plugin."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, ClassVar, NamedTuple

from zoo.io.arrays import Array


class Features(NamedTuple):
    """A vector [D], a sequence [T, D], or a text. `times` [T, 2] holds the start and end in seconds
    of each step, or of each word in `text.split()`."""

    values: Array | str
    times: Array | None = None


class Extractor(ABC):
    """A frozen step from raw items to features, cached on disk. Built as `Extractor(**options)`.

    Building one must be quick, since a full cache needs no more of it than `weights`. An item's
    features must not depend on the others in its batch.
    """

    plugin_kind: ClassVar[str] = "extractor"

    reads: ClassVar[tuple[str, ...]]
    """Of `image`, `sound`, `video` and `raw_text`. A `sound` may be that of a video file."""

    locators: ClassVar[tuple[str, ...]] = ("model",)
    """The options that say only where its weights are, if `weights` names any."""

    batch_size: int = 16

    def weights(self) -> str:
        """Names its pretrained weights exactly, as a hash does, wherever they are stored."""
        return ""

    def load(self, item: BinaryIO | str) -> Any:
        """Decode an open file or a text, on one of several threads. Return None if it is whole but
        has nothing to give, as a silent video does. Raise `ZooError` if it is unusable."""
        return item.read() if not isinstance(item, str) else item

    @abstractmethod
    def extract(self, loaded: Sequence[Any], device: str) -> Sequence[Features | None]:
        """For up to `batch_size` results of `load`. `device` is `auto`, or one of torch's."""

    @classmethod
    def examples(cls, folder: Path) -> Sequence[Path | str]:
        """A few different synthetic items, as files in `folder` or as texts, for the kit."""
        raise NotImplementedError(f"{cls.__name__} must implement `examples` to be checked")
