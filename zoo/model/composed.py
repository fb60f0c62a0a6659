"""A network that knows its config and its training data, and so can read new data."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from zoo.config import Config
from zoo.data import accounts
from zoo.data.dataset import Dataset
from zoo.data.schema import DataSchema
from zoo.data.turns import Turns
from zoo.interfaces import Encoder, Fusion, Head
from zoo.io.arrays import Array
from zoo.metrics import Scores
from zoo.model.batching import Batcher
from zoo.model.context import Context
from zoo.model.feeding import make_batcher
from zoo.model.inference import infer, predictions_of, score_outputs
from zoo.model.neighbours import TurnBatcher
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
        context: Context | None = None,
    ) -> None:
        super().__init__(schema.inputs, encoders, config.model.adapter, fusion, head, context)
        self.config, self.schema, self.catalog = config, schema, catalog

    @property
    def target(self) -> Target:
        return self.head.target

    @property
    def device_name(self) -> str:
        return str(self.device)

    @property
    def reads_turns(self) -> bool:
        return bool(self.context) or any(own.earlier_utterances for own in self.encoder_of.values())

    def with_turns(self, batcher: Batcher, turns: Turns) -> Batcher:
        """`batcher`, made to bring along what the context needs."""
        return TurnBatcher(batcher, turns, self.config.model.turns) if self.context else batcher

    def batcher(self, dataset: Dataset, precompute: bool = False) -> Batcher:
        return self.with_turns(make_batcher(self, dataset, precompute), dataset.turns)

    def predict_rows(self, dataset: Dataset, rows: Array, batch_size: int) -> Array:
        return predictions_of(self.head, infer(self, self.batcher(dataset), rows, batch_size))

    def score_rows(self, dataset: Dataset, rows: Array, labels: Array, batch_size: int) -> Scores:
        outputs = infer(self, self.batcher(dataset), rows, batch_size)
        return score_outputs(self.head, outputs, labels)

    def warnings_about(self, dataset: Dataset) -> list[str]:
        ranges = {name: normaliser.ranges for name, normaliser in self.normaliser_of.items()}
        found = accounts.value_warnings(dataset, ranges)
        if self.context:
            found += accounts.turn_warnings(dataset, self.config.model.turns.speakers)
        return found + [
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
        context = {}
        if own := self.context:
            facts = {"name": config.context["name"], **config.turns.model_dump()}
            context["context"] = facts | {"output": [own.out_width], "parameters": _count(own)}
        return {
            "encoders": encoders,
            "fusion": fusion
            | {"output": [self.fusion.out_width], "parameters": _count(self.fusion)},
            **context,
            "head": head | {"output": [self.head.target.outputs], "parameters": _count(self.head)},
            "parameters": _count(self),
        }
