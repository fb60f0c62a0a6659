"""One way to build, feed and run an encoder, a fusion or a head on its own."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from zoo.config.layering import as_choice
from zoo.interfaces import (
    Encoder,
    FittedFusion,
    Fitting,
    Fusion,
    Head,
    Labels,
    Part,
    Problem,
    Step,
    Stream,
    Streams,
    Wiring,
)
from zoo.io.arrays import Array
from zoo.model.parts import build_part
from zoo.nn import pool
from zoo.plugins.catalog import default_catalog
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


def _default_head(width: int, target: Target) -> Head:
    catalog = default_catalog()
    choice = as_choice(catalog.default("heads")[target.task])
    head: Head = build_part("head", choice, (width, target), catalog)
    return head


def _pooled(streams: Streams) -> dict[str, Tensor]:
    return {name: pool(stream, "mean") for name, stream in streams.items()}


def _by_sample(output: Stream | Tensor) -> list[Tensor]:
    if isinstance(output, Stream):
        return [steps[:length] for steps, length in zip(*output, strict=True)]
    return list(output)


def _total(losses: Mapping[str, Tensor]) -> Tensor:
    for name, loss in losses.items():
        require(isinstance(loss, Tensor) and not loss.dim(), f"the loss {name!r} is not a scalar")
    return sum(losses.values(), torch.zeros(()))


def _prepare_heads(module: nn.Module, labels: Tensor) -> None:
    if isinstance(module, Head):
        module.prepare(labels)
    else:
        for child in module.children():
            _prepare_heads(child, labels)


class _Unchanged(Encoder):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.out_width = width

    def forward(self, stream: Stream) -> Stream:
        """[B, T, width] → [B, T, width]"""
        return stream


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
        self.target = (
            self.part.target if isinstance(self.part, Head) else example_labels("regression", 3)[0]
        )
        if isinstance(self.part, Fusion):
            encoders = {name: _Unchanged(width) for name, width in self.widths.items()}
            new_head = partial(_default_head, target=self.target)
            self.part.connect(Wiring(encoders, self.target, new_head))
            require(
                not any(isinstance(module, _Unchanged) for module in self.part.modules()),
                "it holds an encoder as a module, whose weights would be saved twice",
            )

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

    def labels(self, count: int) -> Tensor:
        return torch.from_numpy(self.target.encode(example_labels(self.target.task, count)[1]))

    def forward(self, streams: Streams) -> Stream | Tensor:
        """An encoder's or a fusion's output, or a head's predictions, after checking their shape
        and that they are finite."""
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
        return Stream(output, lengths) if isinstance(part, Encoder) else output

    def run(self, streams: Streams) -> list[Tensor]:
        """Each sample's output."""
        return _by_sample(self.forward(streams))

    def predict(self, streams: Streams) -> list[Tensor]:
        self.part.eval()
        with torch.no_grad():
            return self.run(streams)

    def _step(self, streams: Streams) -> tuple[Step, Tensor]:
        """A forward pass as training shows it, and a loss that reaches every output."""
        part, (name, first) = self.part, next(iter(streams.items()))
        labels, inputs = self.labels(len(first.lengths)), streams
        if isinstance(part, Head):
            head, fused = part, first.values[:, 0]
            outputs = part(fused)
            require(part.loss(outputs, labels).dim() == 0, "the loss is not a scalar")
            loss = _total(part.terms(outputs, labels))
        else:
            output = self.forward(streams)
            values = torch.cat([sample.flatten() for sample in _by_sample(output)])
            loss = (values * torch.randn_like(values)).sum()
            if isinstance(output, Stream):
                streams, output = {name: output}, pool(output, "mean")
            fused, head = output, _default_head(output.shape[1], self.target).requires_grad_(False)
            outputs = head(fused)
        rows = torch.arange(len(labels))
        return Step(labels, rows, 0, inputs, streams, fused, outputs, _pooled, head), loss

    def backward(self, streams: Streams) -> Tensor:
        """The gradients of one training step, which must be finite. Returns its loss."""
        part = self.part.train()
        part.zero_grad()
        step, loss = self._step(streams)
        loss = loss + _total(part.losses(step))
        require(loss.isfinite(), "the loss is not finite")
        if loss.requires_grad:
            loss.backward()
        for name, parameter in part.named_parameters():
            finite = parameter.grad is None or parameter.grad.isfinite().all()
            require(finite, f"the gradient of {name} is not finite")
        return loss

    def fitting(self, seed: int = 0) -> Fitting:
        """A number to learn, to which every modality adds."""

        def labels(batches: list[dict[str, Stream]]) -> Labels:
            sums = [torch.cat(list(_pooled(own).values()), dim=1).sum(dim=1) for own in batches]
            values = torch.cat(sums)[:, None].numpy()
            return Labels(np.ones(len(values), bool), values)

        def error(outputs: Array) -> tuple[float, float]:
            require(outputs.shape == truth.values.shape, f"`error` is given {list(outputs.shape)}")
            return (float(np.abs(outputs - truth.values).mean()),) * 2

        train, valid = ([self.inputs() for _ in range(count)] for count in (12, 6))
        problem = Problem(self.target, labels(train), truth := labels(valid), error)
        return Fitting(train.__iter__, valid.__iter__, [problem], seed)

    def train(self, steps: int = 2) -> None:
        """Move away from the initial state, in which layers may be zero and buffers unset."""
        with torch.no_grad():
            self.part.eval()
            _prepare_heads(self.part, self.labels(16))
            if isinstance(self.part, Fusion):
                self.part.refit(self.inputs() for _ in range(4))
            if isinstance(self.part, FittedFusion):
                self.part.fit(self.fitting())
                return
        for _ in range(steps):
            self.backward(self.inputs())
            for parameter in self.part.parameters():
                if parameter.grad is not None:
                    parameter.data.sub_(parameter.grad.sign(), alpha=2e-3)
