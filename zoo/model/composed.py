"""A network that knows its config and its training data, and so can read new data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from zoo.config import Config
from zoo.data import accounts
from zoo.data.dataset import Dataset
from zoo.data.schema import DataSchema
from zoo.interfaces import Encoder, Fusion, Head
from zoo.io.arrays import Array
from zoo.metrics import Scores
from zoo.model.feeding import make_batcher
from zoo.model.inference import infer, predictions_of, score_outputs
from zoo.model.network import Network
from zoo.model.predictor import Predictor
from zoo.plugins.catalog import Catalog
from zoo.tasks import Target


def _count(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


class Model(Network, Predictor):
    """Made by `zoo.compose` or `zoo.load`. `origin` is the file that it was read from, or
    that its run wrote."""

    origin: Path | None = None

    def __init__(
        self,
        config: Config,
        schema: DataSchema,
        encoders: Mapping[str, Encoder],
        fusion: Fusion,
        head: Head,
        catalog: Catalog,
    ) -> None:
        super().__init__(schema.inputs, encoders, config.model.adapter, fusion, head)
        self.config, self.schema, self.catalog = config, schema, catalog

    @property
    def target(self) -> Target:
        return self.head.target

    @property
    def device_name(self) -> str:
        return str(self.device)

    def predict_rows(self, dataset: Dataset, rows: Array, batch_size: int) -> Array:
        return predictions_of(self.head, infer(self, make_batcher(self, dataset), rows, batch_size))

    def score_rows(self, dataset: Dataset, rows: Array, labels: Array, batch_size: int) -> Scores:
        outputs = infer(self, make_batcher(self, dataset), rows, batch_size)
        return score_outputs(self.head, outputs, labels)

    def warnings_about(self, dataset: Dataset) -> list[str]:
        ranges = {name: normaliser.ranges for name, normaliser in self.normaliser_of.items()}
        return accounts.value_warnings(dataset, ranges) + [
            f"The values of {name} are unlike those in training. Are they from another extractor?"
            for name, normaliser in self.normaliser_of.items()
            if normaliser.looks_foreign(dataset.modalities[name])
        ]

    def summary(self) -> dict[str, Any]:
        """Each part's name, shapes and number of parameters."""
        config, encoders = self.config.model, {}
        for name, encoder in self.encoder_of.items():
            spec = self.inputs[name]
            is_vector = spec.kind == "vector" or encoder.pools
            encoders[name] = {
                "name": config.encoders[name]["name"],
                "kind": spec.kind,
                "input": [1 if spec.kind == "vector" else "T", spec.width],
                "output": [1 if is_vector else "T", encoder.out_width],
                "adapter": self.adapter.describe(name, is_vector),
                "parameters": _count(encoder),
            }
        fusion = {"name": config.fusion["name"], "takes": self.fusion.takes}
        head = {"name": " + ".join(h["name"] for h in config.head_choices), "task": self.head.task}
        return {
            "encoders": encoders,
            "fusion": fusion
            | {"output": [self.fusion.out_width], "parameters": _count(self.fusion)},
            "head": head | {"output": [self.head.target.outputs], "parameters": _count(self.head)},
            "parameters": _count(self),
        }
