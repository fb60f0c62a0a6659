"""Encoders of one modality, and of a conversation."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from torch import Tensor

from zoo.interfaces.parts import Part
from zoo.interfaces.streams import Stream
from zoo.options import Pooling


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
