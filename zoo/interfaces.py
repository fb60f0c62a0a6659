"""What a plugin implements: the parts of a model, training methods, and loggers.

Data sets implement `zoo.data.Reader`, and benchmarks' scores `zoo.metrics.Convention`. zoo passes a
constructor's positional parameters; its keyword-only ones are its options.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import torch
from torch import Tensor, nn

from zoo.io.arrays import Array
from zoo.metrics import MINIMISED, Scores, Task
from zoo.options import Pooling
from zoo.tasks import Joint, Target

__all__ = [
    "Compressed",
    "ConversationEncoder",
    "Curves",
    "Encoder",
    "FittedFusion",
    "Fitting",
    "Fusion",
    "Head",
    "Labels",
    "Logger",
    "Method",
    "Part",
    "Problem",
    "RunInfo",
    "Setup",
    "Step",
    "Stream",
    "Streams",
    "Takes",
    "Target",
    "Utterance",
    "Wiring",
]

Takes = Literal["vectors", "aligned", "sequences"]
Curves = dict[str, dict[str, list[float]]]


class Stream(NamedTuple):
    """`values` [B, T, D], padded on the right, and `lengths` [B].

    A vector is one step. Length 0 means that the sample lacks the modality. Padding may hold
    any finite values, and no result may depend on them.
    """

    values: Tensor
    lengths: Tensor

    @classmethod
    def of(cls, values: Tensor) -> "Stream":
        """Wrap vectors [B, D] or unpadded sequences [B, T, D]."""
        values = values.unsqueeze(1) if values.dim() == 2 else values
        return cls(values, values.new_full(values.shape[:1], values.shape[1], dtype=torch.long))

    def mask(self) -> Tensor:
        """[B, T, 1], true at real steps."""
        steps = torch.arange(self.values.shape[1], device=self.values.device)
        return (steps < self.lengths[:, None]).unsqueeze(2)

    def present(self) -> Tensor:
        """[B, 1], true for the samples that have this modality."""
        return (self.lengths > 0).unsqueeze(1)

    def zero_padded(self) -> Tensor:
        """[B, T, D], with zeros at the padded steps."""
        return self.values * self.mask()


Streams = Mapping[str, Stream]


@dataclass(frozen=True, eq=False)
class Step:
    """One forward pass over B training samples."""

    labels: Tensor
    """Class numbers [B], or else floats [B, K]."""

    rows: Tensor
    """[B]: each sample's number among the training rows, which is the same in every epoch."""

    epoch: int
    """Counted from 0."""

    inputs: Streams
    """What the encoders got: standardised features, or token ids."""

    encoded: Streams
    """What the encoders gave."""

    fused: Tensor
    """[B, the fusion's `out_width`], before any context."""

    outputs: Tensor
    """What the head gave."""

    pool: Callable[[Streams], dict[str, Tensor]]

    head: "Head"
    """The model's own, for a loss on other features than `fused`."""

    @cached_property
    def vectors(self) -> dict[str, Tensor]:
        """[B, D_m] each: `encoded`, pooled as for a fusion of vectors, and zero where absent."""
        return self.pool(self.encoded)


class Part(nn.Module, ABC):
    plugin_kind: ClassVar[str]

    if_too_large: ClassVar[str] = "Lower its widths."
    """Advice for the message that refuses a model too large for memory."""

    capturable: ClassVar[bool] = True
    """False for a part that no CUDA graph can hold, so that its runs are eager without a word."""

    distributable: ClassVar[bool] = True
    """False for a part that goes wrong if each process sees only a share of every batch."""

    mixed_precision: ClassVar[bool] = False
    """True for an encoder or fusion whose `forward` may train under bfloat16 autocast."""

    def losses(self, step: Step) -> dict[str, Tensor]:
        """Named scalars, already weighted, to add to the head's loss. Each is in the history."""
        loss = self.auxiliary_loss()
        return {} if loss is None else {"auxiliary": loss}

    def auxiliary_loss(self) -> Tensor | None:
        """The short form of `losses`, for one scalar from the latest `forward`."""
        return None

    def learning_rates(self) -> dict[nn.Module, float]:
        """Peak rates that replace `train.lr` for itself or some of its modules."""
        return {}

    def assets(self) -> dict[str, str]:
        """Texts to keep in the checkpoint, such as a tokenizer. If there are any, loading passes
        them to the constructor as one more positional argument."""
        return {}

    def before_training(self) -> None:
        """Called once it has its starting weights, unless it is frozen or only loaded to predict.
        It may add modules that only training needs, if `saved_state` folds them away."""

    def saved_state(self) -> dict[str, Tensor]:
        """What the checkpoint keeps: a `state_dict` that both it and a newly built one can load."""
        return self.state_dict()


class Utterance(NamedTuple):
    text: str

    speaker: str = ""
    """Empty if unknown."""


class Encoder(Part):
    """Built as `Encoder(width, **options)`. Its output is never longer than its input."""

    plugin_kind = "encoder"

    out_width: int

    reads: ClassVar[tuple[str, ...]] = ("vector", "sequence")
    """The kinds of input that it accepts. `raw_text` and `tokens` arrive as integers [B, T, 1]."""

    pooling: Pooling = "mean"
    """How its steps are best summarised for a fusion that takes vectors."""

    pools: bool = False
    """Whether its output is always a single step."""

    precomputes: bool = False
    """Whether it begins with a fixed stage, `precompute`, that training need run only once."""

    splits_words: ClassVar[bool] = False
    """Whether its tokens are parts of words, which `words` then numbers."""

    earlier_utterances: int = 0
    """How many of a text's conversation it asks for, which `tokenise_context` then gets."""

    @classmethod
    def training_defaults(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        """Keys of `train` that suit it with these options. The user's own settings win."""
        return {}

    def sibling(self) -> "Encoder | None":
        """For a further modality of the same width and options: an encoder that uses this one's
        pretrained network, without holding it as a module. None builds a separate one."""
        return None

    @abstractmethod
    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, T', out_width]"""

    def tokenise(self, texts: Sequence[str]) -> Sequence[Sequence[int]]:
        """Token ids for each text. Called once, before training, if it reads `raw_text`."""
        raise NotImplementedError(f"{type(self).__name__} reads raw text but cannot tokenise it")

    def words(self, texts: Sequence[str]) -> Sequence[Sequence[int]]:
        """For each token of each text, the number of its word in `text.split()`, or -1 for a
        special token. Other modalities are aligned to the words."""
        raise NotImplementedError(f"{type(self).__name__} cannot number its words")

    def tokenise_context(self, dialogues: Sequence[Sequence[Utterance]]) -> Sequence[Sequence[int]]:
        """Token ids for each dialogue, which holds any earlier utterances and last the text itself.
        They reach `forward` and `precompute` after the text's own tokens, each as `-1 - id`, and
        the lengths that come out count only the text's own."""
        raise NotImplementedError(f"{type(self).__name__} asks for context but cannot tokenise it")

    def precompute(self, stream: Stream) -> Stream:
        """Token ids [B, T, 1] → floats [B, T, any width] that `forward` accepts in their place."""
        raise NotImplementedError(f"{type(self).__name__} has no fixed stage")


class ConversationEncoder(Encoder):
    """For a `model.context` that tells speakers or modalities apart. Any encoder that keeps its
    steps can be the context without this."""

    reads = ("sequence",)

    def divide(self, widths: Sequence[int]) -> None:
        """Called once after it is built as the context, with the widths of its input's parts: the
        modalities' if the fusion `concatenates`. It may still add modules, and set `out_width`."""

    @abstractmethod
    def converse(self, turns: Stream, speakers: Tensor) -> Stream:
        """[B, T, width] → [B, T, out_width]. `speakers` [B, T] are numbers below T, which are
        equal for the turns of one speaker, and for all turns whose speaker is unknown."""

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, T, out_width], as one speaker's turns"""
        return self.converse(stream, stream.lengths.new_zeros(stream.values.shape[:2]))


class Compressed(NamedTuple):
    """A smaller fusion's options and `state_dict`, with `facts` such as its `error` and `ranks`."""

    options: Mapping[str, Any]
    state: Mapping[str, Tensor]
    facts: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Wiring:
    """The rest of the model. Keep it in a plain attribute, so that no weight is saved twice."""

    encoders: Mapping[str, Encoder]
    target: Target

    new_head: Callable[[int], "Head"]
    """Makes another head like the model's, for features of a given width."""

    has_context: bool = field(default=False, kw_only=True)
    """Whether a `model.context` reads the fusion's output. `calibrate` is then not called."""

    @property
    def widths(self) -> dict[str, int]:
        return {name: encoder.out_width for name, encoder in self.encoders.items()}

    @property
    def tasks(self) -> Sequence[Target]:
        """The target, or each of a joint one's."""
        return self.target.parts if isinstance(self.target, Joint) else [self.target]


class Fusion(Part):
    """Built as `Fusion(widths, **options)`, where `widths` maps each modality to its width."""

    plugin_kind = "fusion"

    out_width: int

    takes: ClassVar[Takes] = "vectors"
    """`vectors`: one step each. `aligned`: one T, and in each sample one length for the
    modalities that it has. `sequences`: as the encoders left them."""

    min_modalities: ClassVar[int] = 2

    concatenates: ClassVar[bool] = False
    """Whether its output is the modalities' vectors side by side."""

    compresses: ClassVar[tuple[type["Fusion"], ...]] = ()
    """The trained fusions that `compress` can turn into this one."""

    @abstractmethod
    def forward(self, streams: Streams) -> Tensor:
        """{name: [B, T, widths[name]]}, in the order of `widths` → [B, out_width]"""

    def connect(self, wiring: Wiring) -> None:
        """Called once after it is built, for a fusion that works inside an encoder or needs
        heads of its own. It may still add modules, and set `out_width`."""

    def refit(self, batches: Iterable[Streams]) -> None:
        """Update buffers in place before each epoch. `batches` lazily yields this fusion's
        inputs for a bounded sample of the training split, in evaluation mode."""

    def calibrate(self, batches: Iterable[Streams], loss: Callable[[Tensor], Tensor]) -> None:
        """Set a few buffers on the validation split, each time before it is scored. `batches`
        lazily yields its inputs, and `loss` scores features [all their rows, out_width]."""

    def diagnostics(self, streams: Streams) -> dict[str, Tensor]:
        """Named quantities that explain each sample, [B] each, NaN where undefined."""
        return {}

    def profile(self, batches: Iterable[Streams]) -> Curves:
        """Curves that describe it on some data: by title, named columns with the x axis first."""
        return {}

    @classmethod
    def compress(
        cls, source: "Fusion", batches: Sequence[Streams], error: float | None, ranks: Any
    ) -> Compressed:
        """Approximate `source` on its training inputs, to within `error` or else at `ranks`."""
        raise NotImplementedError(f"{cls.__name__} compresses nothing")


class Labels(NamedTuple):
    """`known` [N] marks a split's rows that have a task's label, and `values` holds theirs: class
    numbers [n], or else floats [n, K]. A validation class may lie beyond the target's."""

    known: Array
    values: Array


@dataclass(frozen=True, eq=False)
class Problem:
    """One task to fit."""

    target: Target
    train: Labels
    valid: Labels

    error: Callable[[Array], tuple[float, float]]
    """Outputs [all validation rows, target.outputs] → the run's monitor, signed so that lower is
    better, and the loss to break ties."""


@dataclass(frozen=True, eq=False)
class Fitting:
    """Each call of `train` or `valid` lazily yields the fusion's inputs for that whole split, in
    the order of its labels. There is one problem for each of `Wiring.tasks`."""

    train: Callable[[], Iterator[Streams]]
    valid: Callable[[], Iterator[Streams]]
    problems: Sequence[Problem]
    seed: int


class FittedFusion(Fusion):
    """A fusion that is fitted in one go, in place of gradient descent. No other part is trained.

    `forward` gives the model's outputs: each task's values or logits, side by side. Before `fit`
    they need only be finite. All that it learns must be in its `state_dict`.
    """

    deterministic: ClassVar[bool] = False
    """Whether the seed changes nothing, so that a comparison fits it only once."""

    def connect(self, wiring: Wiring) -> None:
        self.out_width = wiring.target.outputs

    @abstractmethod
    def fit(self, fitting: Fitting) -> Mapping[str, Any]:
        """Called once, without gradients. Returns any settings that it has chosen, as plain
        values, for the run's history."""


class Head(Part):
    """Built as `Head(width, target, **options)`.

    Labels are class numbers [B] for classification, and otherwise floats [B, K].
    """

    plugin_kind = "head"

    task: ClassVar[Task]

    monitor: ClassVar[str] = "loss"
    """The validation score that selects the checkpoint, unless `train.monitor` is set."""

    minimised: ClassVar[tuple[str, ...]] = MINIMISED
    """The scores for which lower is better."""

    def __init__(self, width: int, target: Target) -> None:
        super().__init__()
        self.target = target

    @classmethod
    def sign(cls, metric: str) -> int:
        """1 if a higher value of the score is better, and else -1."""
        return -1 if metric.partition(".")[0] in cls.minimised else 1

    @abstractmethod
    def forward(self, features: Tensor) -> Tensor:
        """[B, width] → outputs [B, ...]"""

    @abstractmethod
    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The mean over the batch, as a scalar."""

    def terms(self, outputs: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """`loss`, in the parts that the history shows."""
        return {"head": self.loss(outputs, labels)}

    def predict(self, outputs: Tensor) -> Tensor:
        """outputs → values or probabilities [B, target.outputs]. By default, from logits."""
        predictions: Tensor = self.target.activate(outputs)
        return predictions

    def prepare(self, labels: Tensor) -> None:
        """Set buffers from the training split's labels, once, before training."""

    def metrics(self, predictions: Array, labels: Array) -> Scores:
        """Score a whole split."""
        return self.target.score(labels, predictions)


@dataclass(frozen=True, eq=False)
class Setup(Wiring):
    """The model that a method trains, and its training labels, on the model's device."""

    fusion: Fusion
    head: Head

    labels: Tensor
    """Of all N training rows, in the order of `Step.rows`."""

    modality_labels: Mapping[str, Tensor]
    """The same, for each modality that the data labels by itself, as in `sentiment_audio`."""

    inputs: Mapping[str, tuple[str, int]]
    """Each modality's kind, such as `sequence`, and its width."""

    epochs: int
    """The most that the run may take."""


class Method(Part):
    """A way of training that composes with any fusion. Built as `Method(setup, **options)`.

    Its parameters are trained with the model's. They and its buffers are kept for resuming, but
    are no part of the saved model. It adds to the loss through `losses`.
    """

    plugin_kind = "method"
    capturable = False

    tasks: ClassVar[tuple[str, ...]] = ("regression", "classification", "multilabel", "joint")
    """The tasks that it suits. `joint` is several at once."""

    min_modalities: ClassVar[int] = 1

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup

    def before_epoch(self, epoch: int, steps: Iterator[Step]) -> None:
        """`steps` lazily passes over the training rows once, in shuffled batches, in evaluation
        mode and without gradients for the model."""

    def augment(self, inputs: Streams) -> Streams:
        """A training batch as the encoders are about to get it → other values of the same
        shapes, and lengths that are no greater."""
        return inputs

    def after_backward(self) -> None:
        """The gradients of an update are whole, and not yet clipped."""

    def after_step(self) -> None:
        """The weights have just been updated."""


@dataclass(frozen=True)
class RunInfo:
    """`config` and `provenance` are as in the run's files. `history` holds the records of the
    epochs before it was resumed. `study` is the folder of any study that it belongs to."""

    folder: Path
    config: Mapping[str, Any]
    provenance: Mapping[str, Any]
    history: Sequence[Mapping[str, Any]] = ()
    study: Path | None = None


class Logger(ABC):
    """Passes a run's course on to a tracker. Built as `Logger(**options)`, once for each run."""

    plugin_kind: ClassVar[str] = "logger"

    @abstractmethod
    def start(self, run: RunInfo) -> None: ...

    @abstractmethod
    def epoch(self, record: Mapping[str, Any]) -> None:
        """One entry of `history.json`."""

    @abstractmethod
    def end(self, metrics: Mapping[str, Scores] | None) -> None:
        """What `metrics.json` holds, or None if the run has failed or was stopped."""
