"""All that was inferred from the training data's form. New data is read by it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from zoo.data.categories import with_indicators
from zoo.data.dataset import Dataset
from zoo.data.modality import Extraction, InputKind, Modality
from zoo.data.names import find_names
from zoo.errors import ZooError, listing, unknown, warn

FORMAT_1 = {"*": {"format": 1}}
"""The `readings`, for any reader, of a model that was saved without them."""


@dataclass(frozen=True)
class Input:
    """What a model expects of one modality. Its fields are as in `Modality`, and
    `zero_edges` says whether a training sample begins or ends with a real step of zeros."""

    kind: InputKind
    width: int
    columns: tuple[str, ...] = field(default=(), compare=False)
    padding: str | None = field(default=None, compare=False)
    zero_edges: bool = field(default=False, compare=False)
    vocabulary: dict[str, tuple[str, ...]] = field(default_factory=dict, compare=False)
    extraction: Extraction | None = field(default=None, compare=False)

    @classmethod
    def of(cls, modality: Modality) -> "Input":
        return cls(
            modality.kind,
            modality.width,
            modality.columns,
            modality.padding,
            modality.zero_edges,
            dict(modality.vocabulary),
            modality.extraction,
        )

    @property
    def numeric(self) -> bool:
        return self.kind in ("vector", "sequence")

    def __str__(self) -> str:
        return (
            f"a {self.kind} of width {self.width}" if self.numeric else self.kind.replace("_", " ")
        )

    def absent(self, count: int) -> Modality:
        values = np.zeros((0, self.width), dtype=np.float32 if self.numeric else np.int64)
        kind = "tokens" if self.kind == "raw_text" else self.kind
        return Modality(kind, values, np.zeros(count, dtype=np.int64))

    def accept(self, name: str, modality: Modality, spare: Sequence[str] = ()) -> Modality:
        """The modality with its columns in the saved order. `spare` columns are for the message."""
        if not modality.lengths.any():
            return self.absent(len(modality))
        if (
            self.extraction
            and (own := modality.extraction)
            and own.weights != self.extraction.weights
        ):
            raise ZooError(
                f"The features of {name} come from {own.choice['name']} with the weights "
                f"{own.weights:.40}, but the model's from {self.extraction.weights:.40}."
            )
        if self.vocabulary and modality.columns and not modality.vocabulary:
            modality, unseen = with_indicators(name, modality, self.vocabulary)
            if unseen:
                warn(
                    f"{len(unseen):,} categories were unseen or rare in training "
                    f"({listing(unseen, 5)})."
                )
        elif modality.levels:
            raise ZooError(
                f"The model takes numbers under {listing(modality.levels)}, not categories."
            )
        if self.columns and modality.columns and modality.columns != self.columns:
            places = find_names(self.columns, modality.columns)
            if missing := [c for c, k in zip(self.columns, places, strict=True) if k is None]:
                others = [c for k, c in enumerate(modality.columns) if k not in places]
                instead = f" It has {listing(found, 6)}." if (found := [*others, *spare]) else ""
                raise ZooError(
                    f"The model reads {name} from the column(s) {listing(missing, 6)}, which this "
                    f"data lacks.{instead} Name the columns as in training."
                )
            order = np.array(places)
            modality = modality.with_steps(lambda steps: steps[:, order], self.columns)
        one_step = self.numeric and modality.numeric and modality.lengths.max() == 1
        if modality.width != self.width or not (modality.kind == self.kind or one_step):
            raise ZooError(
                f"The model takes {name} as {self}, but in this data it is "
                f"{Input.of(modality)}. Extract the features in the same way as for training."
            )
        return modality


@dataclass(frozen=True)
class DataSchema:
    """`aligned` says whether padded arrays share one time axis. `readings` holds, under a
    reader's name, what it has decided."""

    inputs: dict[str, Input]
    aligned: bool | None = None
    readings: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset) -> "DataSchema":
        inputs = {name: Input.of(modality) for name, modality in dataset.modalities.items()}
        return cls(inputs, bool(dataset.whole.aligned), dict(dataset.readings))

    @property
    def raw_inputs(self) -> dict[str, str]:
        """The kind of each raw modality that features are extracted from."""
        made = [spec.extraction for spec in self.inputs.values() if spec.extraction]
        return {own.source: own.kind for own in (*made, *(e.words for e in made if e.words))}

    def padding(self, reader: str | None) -> dict[str, str]:
        """The side on which a reader is to take zeros for padding. The training data's side holds
        for its own layout. In another, zeros that training never had at an end are padding."""
        return {
            name: spec.padding
            if reader in self.readings and spec.padding != "none"
            else "none"
            if spec.zero_edges
            else "both"
            for name, spec in self.inputs.items()
            if spec.padding
        }

    def fit(self, dataset: Dataset, given: Sequence[str] | None = None) -> Dataset:
        """The data with exactly these inputs. Those not among `given` are absent."""
        given = given or list(self.inputs)
        for name in given:
            if name not in self.inputs:
                raise unknown("modality of this model:", name, self.inputs)
        if missing := [n for n in given if n not in dataset.input_names]:
            shared = ",".join(name for name in given if name not in missing)
            remedy = f" To treat it as absent, pass --set data.modalities={shared}." * bool(shared)
            named = (column for name in missing for column in self.inputs[name].columns)
            columns = list(dict.fromkeys(column.partition("=")[0] for column in named))
            where = f" (the columns {listing(columns, 6)})" if columns else ""
            raise ZooError(
                f"The model needs {listing(missing)}{where}, but this data has "
                f"{listing(dataset.modalities)}.{remedy}"
            )
        found = dataset.with_inputs(given).modalities
        modalities = {
            name: spec.accept(name, found[name], dataset.metadata)
            if name in found
            else spec.absent(len(dataset))
            for name, spec in self.inputs.items()
        }
        return replace(dataset, modalities=modalities, selected_from=dataset)
