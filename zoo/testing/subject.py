"""One way to build, feed and run an encoder, a fusion or a head on its own."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.interfaces import Encoder, Fusion, Head, Part, Stream, Streams
from zoo.io.arrays import Array
from zoo.tasks import Target

WIDTHS = {"text": 6, "audio": 4, "vision": 5, "pose": 3}
LENGTHS = (7, 3, 5, 1, 6, 2, 7, 4)
TEXTS = ("a fine film", "dull", "Not at all dull, not at ALL!", "naïve café 映画 🎬", "...")


class ConformanceError(AssertionError):
    """A component breaks its contract."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise ConformanceError(problem)


def example_labels(task: str, count: int) -> tuple[Target, dict[str, Array]]:
    """A target, and synthetic label columns for it."""
    columns = Target.by_task[task].example(max(count, 3), np.random.default_rng(0))
    return Target.of(task, tuple(columns)).fitted(columns), {
        n: c[:count] for n, c in columns.items()
    }


class Subject:
    """A freshly built part. An encoder or a head is fed the first modality alone."""

    def __init__(
        self,
        cls: Any,
        options: Mapping[str, Any],
        modalities: int = 3,
        assets: Mapping[str, str] | None = None,
        tokens: bool = False,
    ) -> None:
        self.options = options
        self.widths = dict(list(WIDTHS.items())[: modalities if issubclass(cls, Fusion) else 1])
        numeric = not issubclass(cls, Encoder) or {"vector", "sequence"} & set(cls.reads)
        self.tokens = tokens or not numeric
        if issubclass(cls, Fusion):
            arguments: tuple[Any, ...] = (dict(self.widths),)
            self.takes = cls.takes
        elif issubclass(cls, Head):
            arguments, self.takes = (WIDTHS["text"], example_labels(cls.task, 3)[0]), "vectors"
        else:
            arguments = (1 if self.tokens else WIDTHS["text"],)
            self.takes = "vectors" if cls.reads == ("vector",) else "sequences"
        self.part: Part = cls(*arguments, *([assets] if assets else []), **options)

    def noise(self, name: str, batch: int, steps: int) -> Tensor:
        if self.tokens:
            return torch.randint(1, 100, (batch, steps, 1))
        return torch.randn(batch, steps, self.widths[name])

    def inputs(self, lengths: Sequence[int] = LENGTHS) -> dict[str, Stream]:
        """Random streams of the form that the part takes, with noise in their padding."""
        streams = {}
        for number, name in enumerate(self.widths):
            own = torch.tensor(lengths)
            if self.takes == "vectors":
                own = own.clamp(max=1)
            elif self.takes == "sequences" and max(lengths) > 1:
                own = own.roll(number) + number
            streams[name] = Stream(self.noise(name, len(own), int(own.max())), own)
        return streams

    def repadded(self, streams: Streams, extra: int) -> dict[str, Stream]:
        """The same samples, with other noise in their padding and `extra` more steps of it."""
        padded = {}
        for name, (values, lengths) in streams.items():
            batch, steps, _ = values.shape
            noise = self.noise(name, batch, steps + (0 if self.takes == "vectors" else extra))
            noise *= 1 if self.tokens else 3
            noise[:, :steps] = torch.where(streams[name].mask(), values, noise[:, :steps])
            padded[name] = Stream(noise, lengths)
        return padded

    def labels(self, head: Head, count: int) -> Tensor:
        return torch.from_numpy(head.target.encode(example_labels(head.task, count)[1]))

    def run(self, streams: Streams) -> list[Tensor]:
        """Each sample's output, after checking its shape and that it is finite."""
        part, first = self.part, next(iter(streams.values()))
        batch, given = len(first.lengths), [stream.values.clone() for stream in streams.values()]
        if isinstance(part, Encoder):
            require(isinstance(encoded := part(first), Stream), "`forward` returns no Stream")
            output, lengths = encoded
            require(
                (lengths <= first.lengths.clamp(max=output.shape[1])).all()
                and torch.equal(lengths > 0, first.lengths > 0),
                f"the lengths {first.lengths.tolist()} became {lengths.tolist()}",
            )
            expected: tuple[int, ...] = (
                batch,
                1 if part.pools else output.shape[1],
                part.out_width,
            )
        elif isinstance(part, Head):
            output, expected = part.predict(part(first.values[:, 0])), (batch, part.target.outputs)
        else:
            output, expected = part(streams), (batch, part.out_width)  # type: ignore[assignment]
        require(
            output.shape == expected, f"the output is {list(output.shape)}, not {list(expected)}"
        )
        require(output.isfinite().all(), "the output is not finite")
        unchanged = map(torch.equal, given, (stream.values for stream in streams.values()))
        require(all(unchanged), "it changed its input in place")
        if isinstance(part, Encoder):
            return [steps[:length] for steps, length in zip(output, lengths, strict=True)]
        return list(output)

    def predict(self, streams: Streams) -> list[Tensor]:
        self.part.eval()
        with torch.no_grad():
            return self.run(streams)

    def backward(self, streams: Streams) -> Tensor:
        """The gradients of one training step, which must be finite. Returns its loss."""
        part = self.part.train()
        part.zero_grad()
        if isinstance(part, Head):
            features = next(iter(streams.values())).values[:, 0]
            loss = part.loss(part(features), self.labels(part, len(features)))
            require(loss.dim() == 0, "the loss is not a scalar")
        else:
            outputs = torch.cat([output.flatten() for output in self.run(streams)])
            loss = (outputs * torch.randn_like(outputs)).sum()
        if (extra := part.auxiliary_loss()) is not None:
            loss = loss + extra
        require(loss.isfinite(), "the loss is not finite")
        if loss.requires_grad:
            loss.backward()
        for name, parameter in part.named_parameters():
            finite = parameter.grad is None or parameter.grad.isfinite().all()
            require(finite, f"the gradient of {name} is not finite")
        return loss

    def train(self, steps: int = 2) -> None:
        """Move away from the initial state, in which layers may be zero and buffers unset."""
        with torch.no_grad():
            self.part.eval()
            if isinstance(self.part, Head):
                self.part.prepare(self.labels(self.part, 16))
            elif isinstance(self.part, Fusion):
                self.part.refit(self.inputs() for _ in range(4))
        for _ in range(steps):
            self.backward(self.inputs())
            for parameter in self.part.parameters():
                if parameter.grad is not None:
                    parameter.data.sub_(parameter.grad.sign(), alpha=2e-3)
