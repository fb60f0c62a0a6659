"""What `evaluate` and `predict` need of a trained model, whatever it is made of."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zoo.config import Config
from zoo.data.dataset import Dataset
from zoo.data.schema import DataSchema
from zoo.data.seen import DrawnSplit, Seen
from zoo.data.sources import DataSource
from zoo.io.arrays import Array
from zoo.io.files import data_paths
from zoo.metrics import Scores
from zoo.model.inference import INFERENCE_BATCH
from zoo.model.new_data import given_options, select_rows
from zoo.plugins.catalog import Catalog
from zoo.tasks import Target
from zoo.tasks.predictions import Predictions


class Predictor(ABC):
    """`config` is filled, with every default written out."""

    config: Config
    schema: DataSchema
    catalog: Catalog
    seen: Seen | DrawnSplit | None = None
    other_forms: Sequence[DataSchema] = ()
    """Further forms in which it reads some of the modalities of `schema`."""

    @property
    @abstractmethod
    def target(self) -> Target: ...

    @property
    def device_name(self) -> str:
        """Where its extractors run."""
        return "auto"

    @property
    def reads_turns(self) -> bool:
        """Whether a row's prediction may depend on others in its conversation."""
        return False

    def excerpt(self, dataset: Dataset, rows: Array) -> tuple[Dataset, Array]:
        """As little of the data as predicts these ascending rows, and their numbers in it."""
        needed = dataset.turns.company(rows) if self.reads_turns else rows
        excerpt = dataset if len(needed) == len(dataset) else dataset.take(needed)
        return excerpt, np.searchsorted(needed, rows)

    @abstractmethod
    def predict_rows(self, dataset: Dataset, rows: Array, batch_size: int) -> Array:
        """[N, K] values or probabilities, for ascending rows of data that fits `schema`."""

    def score_rows(self, dataset: Dataset, rows: Array, labels: Array, batch_size: int) -> Scores:
        scores = self.target.score(labels, self.predict_rows(dataset, rows, batch_size))
        return scores | {"samples": len(rows)}

    def warnings_about(self, dataset: Dataset) -> list[str]:
        """On values that are unlike those of training."""
        return []

    def predict(
        self,
        data: DataSource,
        *,
        split: str = "all",
        batch_size: int = INFERENCE_BATCH,
        overrides: Mapping[str, Any] | None = None,
    ) -> Predictions:
        """Predict the rows of a file, a folder, a `Dataset` or a dict of arrays."""
        dataset, rows, _ = select_rows(self, data, split, overrides, scoring=False)
        scores = self.target.decode(self.predict_rows(dataset, rows, batch_size))
        sources = data_paths(given_options(data, overrides))
        return Predictions(dataset.ids[rows], scores, self.target, sources)
