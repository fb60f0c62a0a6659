"""One modality of a data set: all samples' real steps, end to end."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, TypeVar, cast, get_args

import numpy as np

from zoo.data.scratch import spooled
from zoo.errors import ZooError
from zoo.io.arrays import Array, is_text

MediaKind = Literal["image", "sound", "video"]
InputKind = Literal["vector", "sequence", "raw_text", "tokens"] | MediaKind

MEDIA_KINDS = get_args(MediaKind)

MAX_STEPS = 1_000_000
_BLOCK_VALUES = 2**19
_MOST_FACTS = 64

T = TypeVar("T")


def as_float32(values: Any) -> Array:
    """What overflows becomes infinite, and is later counted with the other non-finite values."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise ZooError(f"Features must be real numbers, but an array holds {array.dtype.name}.")
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, dtype=np.float32)


@dataclass(frozen=True)
class Extraction:
    """How features were made from the raw modality `source`, of some `kind`: by the extractor
    `choice`, with exactly these `weights`, and aligned to any transcribed `words`."""

    source: str
    kind: str
    choice: dict[str, Any]
    weights: str
    words: "Extraction | None" = None


@dataclass(frozen=True, eq=False)
class Modality:
    """`values` holds float32 [steps, D], token ids [steps, 1], or one string for each step: a
    text, or the path of a media file.

    `lengths` [N] gives each sample's number of steps, 0 where it lacks the modality.
    `padding` records the side on which the source was padded, and `columns` any names of its D
    features, by which new data is matched. A column that is in `levels` holds categories, as
    their numbers among these names. Training turns them into indicators, by a `vocabulary`.
    """

    kind: InputKind
    values: Array
    lengths: Array
    padding: str = "none"
    columns: tuple[str, ...] = ()
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    vocabulary: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    extraction: Extraction | None = None

    def __post_init__(self) -> None:
        if self.lengths.ndim != 1 or self.lengths.min(initial=0) < 0:
            raise ZooError("Lengths must be one number for each sample, and none negative.")
        if self.lengths.sum() != len(self.values):
            raise ZooError(
                f"The lengths add up to {self.lengths.sum():,} steps, "
                f"but there are {len(self.values):,}."
            )
        if self.lengths.max(initial=0) > MAX_STEPS:
            raise ZooError(f"A sample has more than {MAX_STEPS:,} steps, which is the limit.")
        if self.kind not in ("raw_text", *MEDIA_KINDS) and (
            self.values.ndim != 2 or not self.values.shape[1]
        ):
            raise ZooError(f"Expected steps by features, but the shape is {self.values.shape}.")
        if self.columns and len(self.columns) != self.width:
            raise ZooError(f"There are {len(self.columns)} names for {self.width} features.")

    @classmethod
    def from_vectors(cls, vectors: Any, present: Array | None = None) -> "Modality":
        """From [N, D], keeping the rows where `present` [N] is true."""
        values = as_float32(vectors)
        if present is None:
            return cls("vector", values, np.ones(len(values), dtype=np.int64))
        return cls("vector", values[present], present.astype(np.int64))

    @classmethod
    def from_steps(cls, steps: Any, lengths: Any, padding: str = "none") -> "Modality":
        """From [sum of lengths, D]."""
        return cls("sequence", as_float32(steps), np.asarray(lengths, dtype=np.int64), padding)

    @classmethod
    def from_sequences(cls, sequences: Sequence[Any]) -> "Modality":
        """From one [T, D] array for each sample. An empty one, or None, is absent."""
        arrays = [as_float32(() if steps is None else steps) for steps in sequences]
        real = [array for array in arrays if array.size]
        shapes = sorted(
            {array.shape[1:] for array in real or arrays if array.ndim > 1 or array.size}
        )
        if len(shapes) > 1 or any(len(shape) != 1 for shape in shapes):
            raise ZooError(f"Each sample must be [steps, width] with one width, not {shapes[:4]}.")
        steps = np.concatenate(real) if real else np.zeros((0, *(shapes or [(1,)])[0]))
        return cls.from_steps(steps, [len(array) if array.size else 0 for array in arrays])

    @classmethod
    def from_tokens(cls, sequences: Sequence[Any]) -> "Modality":
        """From one list of token ids for each sample."""
        arrays = [np.asarray(ids, dtype=np.int64).reshape(-1, 1) for ids in sequences]
        return cls("tokens", np.concatenate(arrays), np.array([len(ids) for ids in arrays]))

    @classmethod
    def from_texts(cls, texts: Sequence[str] | Array) -> "Modality":
        """From one string for each sample. A blank one is absent."""
        present = np.array([bool(text.strip()) for text in texts], dtype=bool)
        return cls("raw_text", np.array(texts, dtype=object)[present], present.astype(np.int64))

    @classmethod
    def from_files(cls, kind: MediaKind, paths: Sequence[Path | None]) -> "Modality":
        """From one local file for each sample, for an extractor. One may turn out to be missing."""
        names = np.array([str(path.absolute()) for path in paths if path], dtype=object)
        return cls(kind, names, np.array([path is not None for path in paths], dtype=np.int64))

    @classmethod
    def from_columns(cls, columns: Mapping[str, Array]) -> "Modality":
        """From named columns [N] of numbers, or of strings for categories. NaN and empty strings
        are missing, and a row with nothing else is absent."""
        levels, values = {}, []
        for name, column in columns.items():
            if is_text(column):
                names, codes = np.unique(np.append(column, ""), return_inverse=True)
                levels[name], column = tuple(names[1:]), np.where(codes > 0, codes - 1, np.nan)[:-1]
            values.append(as_float32(column))
        matrix = np.stack(values, axis=1)
        vectors = cls.from_vectors(matrix, np.asarray(~np.isnan(matrix).all(axis=1)))
        return replace(vectors, columns=tuple(columns), levels=levels)

    @classmethod
    def concatenate(cls, name: str, pieces: Sequence["Modality"]) -> "Modality":
        filled = [piece for piece in pieces if len(piece.values)] or pieces[:1]
        if len(forms := {(piece.kind, piece.width) for piece in filled}) > 1:
            raise ZooError(f"The parts of {name} differ in kind or width: {sorted(forms)}.")
        sides = {piece.padding for piece in pieces} - {"none"}
        return cls(
            filled[0].kind,
            np.concatenate([piece.values for piece in filled]),
            np.concatenate([piece.lengths for piece in pieces]),
            "both" if len(sides) > 1 else next(iter(sides), "none"),
            filled[0].columns,
        )

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, row: int) -> Array:
        """One sample's steps."""
        return self.values[self.starts[row] : self.starts[row] + self.lengths[row]]

    @property
    def numeric(self) -> bool:
        return self.kind in ("vector", "sequence")

    @property
    def width(self) -> int:
        return int(self.values.shape[1]) if self.numeric else 1

    @cached_property
    def starts(self) -> Array:
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    def step_numbers(self, rows: Array) -> Array:
        """Where in `values` the steps of `rows` are."""
        lengths = self.lengths[rows]
        shifts = np.repeat(self.starts[rows] - (np.cumsum(lengths) - lengths), lengths)
        return np.asarray(shifts + np.arange(len(shifts)))

    def some_steps(self, rows: Array, count: int) -> Array:
        """A fixed random sample of the steps of `rows`, or all of a few."""
        ends = np.cumsum(self.lengths[rows])
        total = int(ends[-1]) if len(rows) else 0
        places = np.random.default_rng(0).choice(total, min(count, total), replace=False)
        owners = np.searchsorted(ends, places, side="right")
        shifts = self.starts[rows] + self.lengths[rows] - ends
        return np.asarray(self.values[np.sort(places + shifts[owners])])

    def _copied(self, rows: Array) -> "Modality":
        lengths = self.lengths[rows]
        if len(rows) and (np.diff(rows) == 1).all():
            values = self.values[self.starts[rows[0]] :][: lengths.sum()].copy()
        else:
            values = self.values.take(self.step_numbers(rows), axis=0)
        return replace(self, values=values, lengths=lengths)

    def take(self, rows: Array) -> "Modality":
        """What is mapped from a file, and so read-only, is not brought into memory."""
        if self.values.flags.writeable or not self.numeric:
            return self._copied(rows)
        values = spooled(self.blocks(rows)).reshape(-1, self.width)
        return replace(self, values=values, lengths=self.lengths[rows])

    def parts(self, rows: Array) -> Iterator["Modality"]:
        """The samples of `rows`, a few megabytes at a time. Work on a step takes several numbers,
        however narrow it is."""
        block = np.cumsum(self.lengths[rows]) * max(self.width, 4) // _BLOCK_VALUES
        return map(self._copied, np.split(rows, np.flatnonzero(np.diff(block)) + 1))

    def blocks(self, rows: Array) -> Iterator[Array]:
        """The steps of those parts."""
        return (part.values for part in self.parts(rows))

    def stretches(self, width: int = 0) -> Iterator[Array]:
        """Views of all steps, and at least one: a few megabytes at a time, even at this `width`."""
        size = 1 + _BLOCK_VALUES // max(width, self.width)
        return (self.values[k : k + size] for k in range(0, max(1, len(self.values)), size))

    def with_steps(self, change: Callable[[Array], Array], columns: Sequence[str]) -> "Modality":
        """With each stretch of steps changed to hold these `columns`."""
        values = spooled(map(change, self.stretches(len(columns)))).reshape(-1, len(columns))
        return replace(self, values=values, columns=tuple(columns))

    def remembered(self, find: Callable[[], T], name: str, *given: Array) -> T:
        """A small fact that takes a pass over the values, and depends on nothing else but `given`.
        The runs of a study ask for the same ones."""
        key = (name, *(sha256(np.ascontiguousarray(array).data).digest() for array in given))
        if key not in self._facts:
            if len(self._facts) == _MOST_FACTS:
                self._facts.clear()
            self._facts[key] = find()
        return cast(T, self._facts[key])

    @cached_property
    def _facts(self) -> dict[Hashable, Any]:
        return {}

    @cached_property
    def zero_edges(self) -> bool:
        """Whether a sequence begins or ends with a step of zeros."""
        if self.kind != "sequence":
            return False
        rows = self.lengths > 0
        edges = np.append(self.starts[rows], self.starts[rows] + self.lengths[rows] - 1)
        pieces = np.array_split(edges, 1 + len(edges) * self.width // _BLOCK_VALUES)
        return not all(self.values[piece].any(axis=1).all() for piece in pieces)

    @cached_property
    def non_finite(self) -> int:
        """How many values are NaN or infinite."""
        blocks = self.stretches() if self.numeric else ()
        numbers = [name not in self.levels for name in self.columns] if self.levels else slice(None)
        return sum(int(np.count_nonzero(~np.isfinite(block[:, numbers]))) for block in blocks)
