"""The schema of a config. Components validate their own options, in `zoo.options`."""

from functools import reduce
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field

from zoo.options import Pooling, Rate, Resampling, Schema, validate
from zoo.plugins import Kind

Choice = dict[str, Any]
"""A component's `name`, with its options."""

Given = str | type | Choice
"""What may stand for a component in Python."""

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Seed = Annotated[int, Field(ge=0, lt=2**63)]
Amount = Annotated[float, Field(ge=0)]
Precision = Literal["auto", "float32", "bfloat16"]


def _as_names(value: object) -> object:
    """Accept `a,b` for a list, and numbers for names."""
    if isinstance(value, str):
        return [name.strip() for name in value.split(",")]
    values = [value] if isinstance(value, int) else value
    return (
        [str(v) if isinstance(v, int) else v for v in values] if isinstance(values, list) else value
    )


Named = Annotated[Choice, BeforeValidator(lambda v: {"name": v} if isinstance(v, str) else v)]
Name = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
Names = Annotated[list[str], Field(min_length=1), BeforeValidator(_as_names)]


def _lower(value: object) -> object:
    """`MAE` is `mae`. The target in `mae.Price` keeps its letters."""
    first, dot, rest = value.strip().partition(".") if isinstance(value, str) else ("", "", "")
    return first.lower() + dot + rest if first.isupper() or first.istitle() else value


Word = Annotated[str, BeforeValidator(_lower)]


def as_chosen(value: object) -> object:
    """`a`, `a,b` and `[a, {name: b, k: 1}]` are short for `{a: {}, b: {k: 1}}`."""
    items = _as_names(value) if isinstance(value, str) else value
    if isinstance(items, dict) and isinstance(items.get("name"), str):
        items = [items]
    if isinstance(items, list | tuple):
        choices = [{"name": item} if isinstance(item, str) else item for item in items]
        if all(
            isinstance(choice, dict) and isinstance(choice.get("name"), str) for choice in choices
        ):
            return {c["name"]: {k: v for k, v in c.items() if k != "name"} for c in choices}
    if isinstance(items, dict):
        return {name: {} if own is None or own is True else own for name, own in items.items()}
    return {} if value is None else value


def _switched_on(value: object) -> object:
    chosen = as_chosen(value)
    return (
        {k: v for k, v in chosen.items() if v is not False} if isinstance(chosen, dict) else chosen
    )


Chosen = Annotated[dict[str, dict[str, Any]], BeforeValidator(_switched_on)]
"""Any number of components' options, by name. `false` switches off one of an earlier layer."""


class AdapterConfig(Schema):
    pool: Literal["auto"] | Pooling | dict[str, Pooling] = Field(
        default="auto",
        description="how steps become a vector, for all or by modality; `auto` asks the encoder",
    )
    align: Resampling = Field(
        default="mean", description="how steps are resampled to the anchor's length"
    )
    anchor: str | None = Field(
        default=None,
        description="the modality to align to; by default `text`, else the first sequence",
    )
    words: bool = Field(
        default=True, description="align to a text's words, where its tokens are parts of words"
    )


Reach = Annotated[int, Field(ge=0, le=1000)]


class TurnsConfig(Schema):
    earlier: Reach = Field(default=32, description="most earlier turns that a row sees")
    later: Reach | None = Field(
        default=None,
        description="most later turns; by default none, or as many for a `bidirectional` context",
    )
    speakers: bool = Field(default=True, description="tell the context who speaks, if it is known")
    residual: bool = Field(
        default=True, description="add the context to the fused vector, instead of replacing it"
    )


class ModelConfig(Schema):
    encoders: dict[str, Choice] = Field(
        default={}, description="an encoder for each modality, by name"
    )
    default_encoders: dict[str, Choice] = Field(
        default={}, description="encoders for the other modalities, by `kind` or `kind/name`"
    )
    share_backbones: bool = Field(
        default=True, description="modalities with the same pretrained encoder share its network"
    )
    adapter: AdapterConfig = Field(
        default=AdapterConfig(), description="what bridges encoders and fusion"
    )
    fusion: Choice = Field(default={}, description="the fusion")
    context: Annotated[Choice, BeforeValidator(lambda v: {} if v is False else v)] = Field(
        default={}, description="an encoder over a conversation's fused vectors; null for none"
    )
    turns: TurnsConfig = Field(default=TurnsConfig(), description="what the context sees")
    head: Choice = Field(
        default={}, description="the head; by default the one for the labels' task"
    )

    heads: dict[str, Choice] = Field(
        default={}, description="a head for each target by name, which makes each its own task"
    )

    @property
    def reads_turns(self) -> bool:
        """Whether a row's prediction may depend on others in its conversation."""
        return bool(self.context) or any(own.get("context") for own in self.encoders.values())

    @property
    def head_choices(self) -> list[Choice]:
        return list(self.heads.values()) or [self.head]

    @property
    def components(self) -> list[tuple[Kind, str]]:
        """The kind and name of each part of a filled config."""
        used: list[tuple[Kind, str]] = [("encoder", e["name"]) for e in self.encoders.values()]
        used.append(("fusion", self.fusion["name"]))
        used += [("encoder", self.context["name"])] if self.context else []
        return used + [("head", head["name"]) for head in self.head_choices]


class DataConfig(Schema):
    """Any further key is an option of the reader."""

    model_config = ConfigDict(extra="allow")

    source: str | None = Field(
        default=None, description="a file, a folder, or a generated set's name"
    )
    reader: str | None = Field(
        default=None, description="the reader to prefer, if several could read it"
    )
    modalities: Names | None = Field(
        default=None, description="the inputs, in order; by default all"
    )
    targets: Names | None = Field(
        default=None, description="the label columns; by default the reader's"
    )
    metrics: Word | None = Field(
        default=None, description="a benchmark's scores; see `zoo list conventions`"
    )
    extractors: dict[str, Named] = Field(
        default={}, description="an extractor for each raw modality, by its name or its kind"
    )
    transcribe: bool = Field(
        default=False, description="add the spoken words as `text`, and align the rest to them"
    )
    label_map: dict[str, Name | None] = Field(
        default={}, description="other names for some classes; null leaves a class out"
    )
    missing_labels: Literal["mask", "drop"] = Field(
        default="mask",
        description="what a row that lacks some of several targets costs: those, or all",
    )
    aligned: bool | None = Field(
        default=None, description="whether padded arrays share one time axis; by default detected"
    )
    duplicates: Literal["apart", "keep"] = Field(
        default="apart", description="`apart` never trains on a copy of a held-out row"
    )
    outliers: Literal["bound", "keep"] = Field(
        default="bound", description="`bound` limits features to about their training range"
    )
    whole_conversations: bool = Field(
        default=True, description="a drawn split keeps each conversation on one side"
    )
    split_seed: Seed = Field(default=0, description="seed of a drawn split")
    valid_fraction: Annotated[float, Field(gt=0, lt=1)] = Field(
        default=0.15, description="share of the rows outside test that a drawn split validates on"
    )
    test_fraction: Rate = Field(
        default=0.2, description="share of the rows that a drawn split tests on"
    )

    cv_folds: Annotated[int, Field(ge=2, le=10_000)] | None = Field(
        default=None, description="replace the data's splits by this many folds of whole groups"
    )
    cv_fold: Annotated[int, Field(ge=0)] = Field(
        default=0, description="the fold that is the test split, from 0"
    )

    @property
    def reader_options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class TrainConfig(Schema):
    epochs: Count = Field(default=30, description="most passes over the training split")
    updates: Annotated[int, Field(ge=0, le=10**9)] = Field(
        default=1000,
        description="unless they are set, epochs and batch size are fitted to give one to five "
        "times this many updates; 0 leaves them",
    )
    batch_size: Count = Field(default=32, description="samples in a batch")
    lr: Annotated[float, Field(gt=0)] = Field(default=4e-3, description="peak learning rate")
    seed: Seed = Field(default=0, description="seed of the weights, the batch order and dropout")
    optimizer: Literal["adamw", "adam", "rmsprop", "sgd"] = Field(
        default="adamw", description="with all but `adamw`, weight decay is an L2 penalty"
    )
    weight_decay: Amount = Field(default=0.01, description="weight decay")
    schedule: Literal["cosine", "linear", "constant", "plateau"] = Field(
        default="cosine",
        description="`plateau` halves the rate after every 3 epochs without a gain",
    )
    warmup: Rate = Field(default=0.03, description="share of the steps over which the rate rises")
    clip: Amount = Field(default=1.0, description="largest gradient norm; 0 for no clipping")
    accumulate: Count = Field(default=1, description="batches in one optimiser step")
    average: Amount = Field(
        default=1.0,
        description="validate and save a moving average of the weights over this many epochs",
    )
    patience: Annotated[int, Field(ge=0)] = Field(
        default=15, description="stop after this many epochs without a gain; 0 never stops early"
    )
    monitor: Word | None = Field(
        default=None,
        description="the validation score that selects the checkpoint; "
        "by default the head's, or the loss if a class is rare",
    )
    decision: Literal["auto", "plain"] = Field(
        default="auto",
        description="`auto` favours rare classes; `plain` always answers the likeliest",
    )
    group_by_length: Count = Field(
        default=32,
        description="sort this many shuffled batches by length, to save padding; 1 for none",
    )
    drop_modalities: Rate = Field(
        default=0.0, description="chance that a training sample loses each of its modalities"
    )
    task_weights: dict[str, Amount] = Field(
        default={}, description="of several tasks, each one's weight in the loss; by default 1"
    )
    init: str | None = Field(default=None, description="a saved model whose weights to start from")
    freeze: Names | None = Field(
        default=None,
        description="what is not trained: `encoders`, a modality, `fusion`, `context`, `head`",
    )
    methods: Chosen = Field(
        default={}, description="training methods: their names, or their options by name"
    )
    default_methods: bool = Field(
        default=True, description="add the registry's methods for sequences and for many classes"
    )
    log: Chosen = Field(default={}, description="loggers, in the same form")
    precision: Precision = Field(
        default="auto",
        description="of training's matrix products; `auto` is bfloat16 for wide layers on a CPU "
        "that is fast at it",
    )
    graphs: bool = Field(default=True, description="on a GPU, replay the steps as CUDA graphs")
    device: str = Field(
        default="auto", description="`auto` takes CUDA if there is one, else the CPU"
    )


class Config(Schema):
    model: ModelConfig = ModelConfig()
    data: DataConfig = DataConfig()
    train: TrainConfig = TrainConfig()

    @property
    def components(self) -> list[tuple[Kind, str]]:
        """The kind and name of all that decides a filled config's result, but for the reader."""
        used = self.model.components
        used += [("extractor", choice["name"]) for choice in self.data.extractors.values()]
        used += [("method", name) for name in self.train.methods]
        return [*used, ("convention", self.data.metrics)] if self.data.metrics else used


FORMAT_1_SETTINGS = {
    "data.duplicates": "keep",
    "data.outliers": "keep",
    "data.whole_conversations": False,
    "data.missing_labels": "drop",
    "train.decision": "plain",
    "train.default_methods": False,
    "train.updates": 0,
    "train.precision": "float32",
    "model.adapter.words": False,
    "model.share_backbones": False,
}
"""How runs of format 1 were trained, in the keys that their configs lack."""


def as_in_format_1(config: Config) -> Config:
    filled = config.model_dump()
    for key, value in FORMAT_1_SETTINGS.items():
        *path, name = key.split(".")
        reduce(dict.__getitem__, path, filled)[name] = value
    return validate(Config, filled)
