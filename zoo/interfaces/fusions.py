"""Fusions, and what they are told of the rest of the model."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple

from torch import Tensor

from zoo.interfaces.encoders import Encoder
from zoo.interfaces.parts import Head, Part
from zoo.interfaces.streams import Streams
from zoo.tasks import Joint, Target

Takes = Literal["vectors", "aligned", "sequences"]
Curves = dict[str, dict[str, list[float]]]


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

    inputs: Mapping[str, tuple[str, int]] = field(default_factory=dict, kw_only=True)
    """Each modality's kind, such as `sequence`, and its width before the encoder."""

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

    def input_summaries(self, inputs: Streams) -> dict[str, Tensor]:
        """For a fusion of vectors that also reads past the encoders: their inputs, before any
        augmentation → [B, any width] for some modalities, which then follow those vectors."""
        return {}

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
