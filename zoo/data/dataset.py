"""A data set in memory, as every reader returns it."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import sha256
from itertools import product
from typing import Any

import numpy as np

from zoo.data.ledger import Entry
from zoo.data.media import content_digest
from zoo.data.modality import MEDIA_KINDS, Modality
from zoo.data.names import name_key
from zoo.data.sketches import find_copies
from zoo.data.turns import TURN_ROLES, Turns, as_names
from zoo.errors import ZooError, listing, unknown
from zoo.io.arrays import Array, is_text
from zoo.metrics import Task
from zoo.tasks import Target
from zoo.tasks.labels import class_names, has_label, infer_task, without_missing_marks

SPLITS = ("train", "valid", "test")
MAX_MODALITIES = 64

_SPLIT_NAMES = {name: name for name in ("", *SPLITS)} | {
    "training": "train",
    "val": "valid",
    "validation": "valid",
    "dev": "valid",
    "devel": "valid",
    "development": "valid",
    "testing": "test",
}
_FILE_NAME = re.compile(r"(.*[/\\].*|\S+)\.[A-Za-z]\w{1,6}")
_PADDED = re.compile(r"0\d+")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?")


def split_name(spelling: str) -> str | None:
    """The split that a word such as `Validation` or `dev` stands for."""
    return _SPLIT_NAMES.get(spelling.strip().lower())


def _as_string(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None or value != value else str(value)


def as_strings(values: Any) -> Array:
    """An object array of `str`. None and NaN become empty."""
    return np.array([_as_string(value) for value in values], dtype=object)


def as_column(values: Any) -> Array:
    """[N] numbers, with NaN for a missing one, or else [N] strings."""
    array = np.asarray(values)
    if array.dtype.kind == "O" and not any(isinstance(value, str | bytes) for value in array):
        return array.astype(np.float64)
    return array if array.dtype.kind in "biuf" else as_strings(array)


@dataclass(frozen=True)
class LabelSet:
    """Columns that are predicted together. Without a `task`, it is inferred from their values."""

    columns: tuple[str, ...]
    task: Task | None = None
    metrics: str | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """`columns` holds labels and metadata, [N] each. The first of `label_sets` is the default.

    `split` holds `train`, `valid`, `test`, or nothing for an unused row. `dropped` pairs the id
    of each sample that the reader left out with the reason. `spellings` holds columns of numbers
    as they were typed, where that matters for the names of classes. Loading fills `ledger` and
    `readings` from the `Source`. The metadata `conversation`, `order` and `speaker` make `turns`.
    """

    modalities: Mapping[str, Modality]
    columns: Mapping[str, Array] = field(default_factory=dict)
    label_sets: Sequence[LabelSet] = ()
    ids: Array = field(default_factory=lambda: np.empty(0, dtype=object))
    split: Array | None = None
    groups: Array | None = None
    transcripts: Array | None = None
    layout: str = ""
    dropped: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
    ledger: Sequence[Entry] = ()
    readings: Mapping[str, dict[str, Any]] = field(default_factory=dict)
    spellings: Mapping[str, Array] = field(default_factory=dict)
    selected_from: "Dataset | None" = None

    def __post_init__(self) -> None:
        if not 1 <= len(self.modalities) <= MAX_MODALITIES:
            raise ZooError(
                f"A data set needs 1 to {MAX_MODALITIES} modalities, not {len(self.modalities)}."
            )
        if not len(self):
            raise ZooError("The data set has no samples.")
        texts: dict[str, Any] = {
            "ids": self.ids if len(self.ids) else range(len(self)),
            "split": self.split,
        }
        texts |= {"groups": self.groups, "transcripts": self.transcripts}
        given: list[tuple[str, Any]] = [
            *self.modalities.items(),
            *self.columns.items(),
            *texts.items(),
        ]
        sizes = [(name, len(values)) for name, values in given if values is not None]
        if any(size != len(self) for _, size in sizes):
            counts = listing(f"{name} has {size:,}" for name, size in sizes)
            raise ZooError(f"Everything must have one entry for each sample, but {counts}.")
        for name, values in texts.items():
            object.__setattr__(self, name, None if values is None else as_strings(values))
        object.__setattr__(self, "columns", {k: as_column(v) for k, v in self.columns.items()})
        if self.split is not None:
            spellings, inverse = np.unique(self.split, return_inverse=True)
            names = [split_name(spelling) for spelling in spellings]
            if None in names:
                raise unknown("split", spellings[names.index(None)], SPLITS)
            split = np.array(names, dtype=object)[inverse] if any(names) else None
            object.__setattr__(self, "split", split)

    def __len__(self) -> int:
        return len(next(iter(self.modalities.values())))

    @property
    def whole(self) -> "Dataset":
        """The data set with all the modalities that were read."""
        return self.selected_from.whole if self.selected_from else self

    @property
    def metadata(self) -> list[str]:
        """The columns that are no labels."""
        labels = {name for label_set in self.label_sets for name in label_set.columns}
        return [name for name in self.columns if name not in labels]

    @property
    def turn_columns(self) -> dict[str, Array]:
        """The metadata that places the rows in conversations, by role."""
        return {name_key(n): self.columns[n] for n in self.metadata if name_key(n) in TURN_ROLES}

    @cached_property
    def turns(self) -> Turns:
        """`turns.earlier(count)` has the rows before each in its conversation, which is by default
        its group, and `turns.speakers` who speaks."""
        return Turns.of(self.turn_columns, self.ids, self.groups, self.split)

    def with_targets(self, names: Sequence[str] | None) -> "Dataset":
        """With any column of `turns` that holds one of these as a label instead."""
        asked = [name for name in names or () if name in self.metadata]
        own = [
            name
            for name, target in product(self.metadata, asked)
            if name_key(name) in TURN_ROLES
            and (as_names(self.columns[name]) == as_names(self.columns[target])).all()
        ]
        return replace(self, label_sets=[*self.label_sets, LabelSet(tuple(own))]) if own else self

    @property
    def aligned(self) -> bool | None:
        """Whether each sample's sequences have one length. None without two sequences."""
        lengths = np.array([m.lengths for m in self.modalities.values() if m.kind == "sequence"])
        if len(lengths) < 2:
            return None
        return bool(((lengths == 0) | (lengths == lengths.max(axis=0))).all())

    def labels(
        self, names: Sequence[str], rows: Array | slice = slice(None), typed: Sequence[str] = ()
    ) -> dict[str, Array]:
        """Columns as labels, in which marks such as `?` are empty. Those in `typed` are as they
        were typed, so that `007` and `7` stay two classes."""
        if not self.columns:
            raise ZooError(f"The data has no labels ({listing(names)}), or uses them as input.")
        for name in names:
            if name not in self.columns:
                raise unknown("target", name, self.columns, " An input cannot be a target too.")
            if name not in self._labels:
                self._labels[name] = without_missing_marks(self.columns[name])
        spelt = {name: self.spellings[name] for name in typed if name in self.spellings}
        return {name: spelt.get(name, self._labels[name])[rows] for name in names}

    def labels_for(self, target: Target, rows: Array | slice = slice(None)) -> dict[str, Array]:
        """The columns that `target` encodes."""
        return self.labels(target.names, rows, target.typed)

    @cached_property
    def _labels(self) -> dict[str, Array]:
        return {}

    def _infer_task(self, name: str, rows: Array) -> Task:
        """Numbers typed as `007` are names."""
        rows = rows & has_label(self.labels([name]))
        typed = self.labels([name], rows, [name])[name]
        padded = is_text(typed) and any(_PADDED.fullmatch(word) for word in set(typed))
        return "classification" if padded else infer_task(self.labels([name], rows))

    def infer_tasks(self, names: Sequence[str], rows: Array) -> list[Task]:
        """Each column's task, from its labels in `rows` [N]."""
        known = [c[has_label({n: c})] for n, c in self.labels(names, rows).items()]
        if len(names) > 1 and all(not is_text(c) and np.isin(c, (0, 1)).all() for c in known):
            return ["multilabel"] * len(names)
        fractional = any(not is_text(column) and (column % 1).any() for column in known)
        tasks: list[Task] = []
        for name in names:
            try:
                tasks.append(self._infer_task(name, rows))
            except ZooError:
                if not fractional:
                    raise
                tasks.append("regression")  # whole numbers beside scores are scores too
        return tasks

    def label_set(
        self, targets: Sequence[str] | None, metrics: str | None, task: Task | None = None
    ) -> LabelSet:
        """The labels that a config asks for, with the task and metrics that go with them."""
        if targets:
            self.labels(targets)
            fitting = [s for s in self.label_sets if set(targets) <= set(s.columns)]
            fitting = [replace(s, columns=tuple(targets)) for s in fitting or [LabelSet(())]]
        elif not (fitting := list(self.label_sets)):
            raise ZooError(
                "The data has no labels. Name their column with --label NAME. "
                f"Its columns: {listing(self.columns)}."
            )
        chosen = next((s for s in fitting if task and s.task == task), fitting[0])
        return replace(chosen, metrics=metrics or chosen.metrics)

    def relabelled(
        self, others: Mapping[str, str | None], names: Sequence[str] | None
    ) -> "Dataset":
        """With `others` in place of some classes of the columns `names`, by default the labels."""
        names = names or (self.label_sets[0].columns if self.label_sets else ())
        columns = {}
        for name, column in self.labels(names, typed=names).items() if others and names else ():
            if is_text(column) or len(names) == 1:
                known, words = has_label({name: column}), np.full(len(self), "", dtype=object)
                words[known] = [others.get(w, w) or "" for w in class_names({name: column[known]})]
                columns[name] = words
        if not columns:
            return self
        spellings = dict(self.spellings)
        for name, words in list(columns.items()):
            spellings[name] = words
            with suppress(ValueError):
                columns[name] = np.where(words == "", "nan", words).astype(np.float64)
        return replace(self, columns={**self.columns, **columns}, spellings=spellings)

    def with_inputs(self, names: Sequence[str] | None) -> "Dataset":
        """Keep the named modalities, in that order. A single column may be named too."""
        if names is None or list(names) == list(self.modalities):
            return self
        if (key := tuple(names)) not in self._selections:
            chosen = {name: self._input(name) for name in names}
            self._selections[key] = replace(self, modalities=chosen, selected_from=self)
        return self._selections[key]

    def with_modalities(self, changed: Mapping[str, Modality], **more: Any) -> "Dataset":
        """With some of its modalities in another form."""
        if not changed:
            return self
        return replace(self, modalities={**self.modalities, **changed}, selected_from=self, **more)

    @cached_property
    def _selections(self) -> dict[tuple[str, ...], "Dataset"]:
        return {}

    @cached_property
    def vector_columns(self) -> dict[str, Modality]:
        """The modality that holds each named column of vectors."""
        vectors = (m for m in self.modalities.values() if m.kind == "vector")
        return {column: modality for modality in vectors for column in modality.columns}

    @property
    def input_names(self) -> list[str]:
        return [*self.modalities, *self.metadata, *self.vector_columns]

    def _input(self, name: str) -> Modality:
        if name in self.modalities:
            return self.modalities[name]
        if name in self.vector_columns:
            own = self.vector_columns[name]
            values = own.values[:, [own.columns.index(name)]]
            levels = {name: own.levels[name]} if name in own.levels else {}
            return replace(own, values=values, columns=(name,), levels=levels, vocabulary={})
        if name not in self.metadata:
            raise unknown("modality", name, self.input_names)
        column = self.columns[name]
        if not is_text(column):
            return Modality.from_vectors(column[:, None])
        cells = column[column != ""][:200]
        for pattern, what, remedy in (
            (_FILE_NAME, "names of files", f"read them with data.features.{name}={name}"),
            (_NUMBER, "numbers among other cells", "correct the cells that are no numbers"),
        ):
            if sum(bool(pattern.fullmatch(cell)) for cell in cells) > 0.8 * len(cells):
                raise ZooError(f"The column {name} holds {what}, not words. In a table, {remedy}.")
        return Modality.from_texts(column)

    def take(self, rows: Array) -> "Dataset":
        """The data set of the given row numbers."""
        return replace(
            self,
            modalities={name: modality.take(rows) for name, modality in self.modalities.items()},
            columns={name: column[rows] for name, column in self.columns.items()},
            ids=self.ids[rows],
            split=None if self.split is None else self.split[rows],
            groups=None if self.groups is None else self.groups[rows],
            transcripts=None if self.transcripts is None else self.transcripts[rows],
            spellings={name: column[rows] for name, column in self.spellings.items()},
            selected_from=None,
        )

    @cached_property
    def copies(self) -> Array:
        """[N]: the first row with each row's inputs, also if they were rounded differently."""
        return find_copies(self.modalities)

    @cached_property
    def digests(self) -> Array:
        """[N] int64: a hash of each sample's inputs, which recognises it in any file or order."""
        hashes = [sha256() for _ in range(len(self))]
        for _, modality in sorted(self.modalities.items()):
            if modality.kind in MEDIA_KINDS:
                modality = replace(
                    modality, values=np.array(list(map(content_digest, modality.values)), object)
                )
            ends = np.cumsum(modality.lengths).tolist()
            for digest, start, end in zip(hashes, modality.starts.tolist(), ends, strict=True):
                steps = modality.values[start:end]
                digest.update(ascii(steps.tolist()).encode() if is_text(steps) else steps.tobytes())
                digest.update(b"|")
        return np.frombuffer(b"".join(digest.digest()[:8] for digest in hashes), dtype="<i8")
