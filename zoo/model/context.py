"""An encoder that runs over a conversation's fused vectors."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zoo.config import TurnsConfig
from zoo.interfaces import ConversationEncoder, Encoder, Head, Part, Step, Stream

UNKNOWN_SPEAKER = -1


class Windows(NamedTuple):
    """S stretches of conversations, padded on the right, for B rows. A row's window holds all the
    turns that it may see and no other, so no encoder can look beyond them."""

    steps: Tensor
    """[S, T]: which fused vector stands at each step."""

    lengths: Tensor
    """[S]"""

    speakers: Tensor
    """[S, T] numbers, or `UNKNOWN_SPEAKER`."""

    owners: Tensor
    """[B]: each row's window."""

    places: Tensor
    """[B]: its step there."""

    @classmethod
    def alone(cls, fused: Tensor) -> "Windows":
        """Each of the vectors [B, width] as a conversation of one turn."""
        rows = torch.arange(len(fused), device=fused.device)
        first = torch.zeros_like(rows)
        return cls(rows[:, None], first + 1, first[:, None] + UNKNOWN_SPEAKER, rows, first)

    def marks(self, dtype: torch.dtype) -> Tensor:
        """[B, T, 4], as each row sees its window: whether a turn is itself, one over the signed
        distance to it, and whether it is by the same speaker or by another."""
        speakers = self.speakers[self.owners]
        own = speakers.gather(1, self.places[:, None])
        known = (speakers != UNKNOWN_SPEAKER) & (own != UNKNOWN_SPEAKER)
        offsets = torch.arange(speakers.shape[1], device=speakers.device) - self.places[:, None]
        nearness = offsets.sign().to(dtype) / offsets.abs().clamp(min=1)
        marks = offsets == 0, nearness, known & (speakers == own), known & (speakers != own)
        return torch.stack([mark.to(dtype) for mark in marks], dim=2)

    def parties(self) -> Tensor:
        """[S, T]: for each turn, the step at which its speaker first speaks."""
        return (self.speakers[:, :, None] == self.speakers[:, None]).byte().argmax(dim=2)


class Context(Part):
    """`widths` are those of the fused vector's parts.

        c = encoder(x_s + Lin(marks_s), for the turns s of t's window) at t,   y = x_t + Lin(c)

    Speakers are only ever compared, so that new ones are as good as those of training. A
    `ConversationEncoder` gets them in place of the marks. Without `residual`, y = c.
    """

    capturable = False

    def __init__(self, encoder: Encoder, widths: Sequence[int], config: TurnsConfig) -> None:
        super().__init__()
        self.encoder, self.distributable = encoder, encoder.distributable  # type: ignore[misc]
        if isinstance(encoder, ConversationEncoder):
            encoder.divide(widths)
        else:
            self.mark = nn.Linear(4, sum(widths), bias=False)
        self.back = nn.Linear(encoder.out_width, sum(widths)) if config.residual else None
        self.out_width = sum(widths) if config.residual else encoder.out_width

    def forward(self, fused: Tensor, windows: Windows) -> Tensor:
        """The vectors of B rows and then of their neighbours [R, width] → [B, out_width]"""
        steps, lengths, owners = windows.steps, windows.lengths, windows.owners
        rows = torch.arange(len(owners), device=fused.device)

        def at(steps: Tensor) -> Tensor:
            return fused.index_select(0, steps.flatten()).view(*steps.shape, -1)

        if isinstance(self.encoder, ConversationEncoder):
            states = self.encoder.converse(Stream(at(steps), lengths), windows.parties()).values
        else:
            marked = at(steps[owners]) + self.mark(windows.marks(fused.dtype))
            states, owners = self.encoder(Stream(marked, lengths[owners])).values, rows
        own = states.flatten(0, 1).index_select(0, owners * steps.shape[1] + windows.places)
        features: Tensor = fused[: len(own)] + self.back(own) if self.back else own
        return features

    def losses(self, step: Step) -> dict[str, Tensor]:
        return self.encoder.losses(step)

    def learning_rates(self) -> dict[nn.Module, float]:
        return self.encoder.learning_rates()

    def before_training(self) -> None:
        self.encoder.before_training()

    def assets(self) -> dict[str, str]:
        return self.encoder.assets()

    def before(self, head: Head) -> Head:
        """`head`, as one that takes a fused vector."""
        return head if self.back else _Through(self, head)


class _Through(Head):
    def __init__(self, context: Context, head: Head) -> None:
        super().__init__(0, head.target)
        self.context, self.head = context, head

    def forward(self, features: Tensor) -> Tensor:
        """[B, the fusion's width] → the head's outputs, for rows with no neighbours"""
        outputs: Tensor = self.head(self.context(features, Windows.alone(features)))
        return outputs

    def loss(self, outputs: Tensor, labels: Tensor) -> Tensor:
        return self.head.loss(outputs, labels)

    def predict(self, outputs: Tensor) -> Tensor:
        return self.head.predict(outputs)
