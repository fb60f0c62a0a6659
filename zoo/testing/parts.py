"""Checks for encoders, fusions and heads. Each takes a function that builds a new `Subject`."""

from collections.abc import Callable
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor

from zoo.interfaces import Encoder, Fusion, Head
from zoo.stream import Stream
from zoo.testing.subject import Subject, require

Build = Callable[..., Subject]


def _trained(build: Build) -> Subject:
    subject = build()
    subject.train()
    return subject


def _require_same(before: list[Tensor], after: list[Tensor], problem: str) -> None:
    for old, new in zip(before, after, strict=True):
        require(old.shape == new.shape and torch.allclose(old, new, rtol=1e-4, atol=1e-5), problem)


def shapes(build: Build) -> None:
    """The output has the declared shape and is finite, and the input is left alone."""
    subject = build()
    subject.predict(subject.inputs())


def padding(build: Build) -> None:
    """Predictions depend on neither the amount nor the content of padding."""
    subject = _trained(build)
    streams = subject.inputs()
    before = subject.predict(streams)
    for extra, change in ((0, "other values in the padding"), (9, "more padding")):
        after = subject.predict(subject.repadded(streams, extra))
        _require_same(before, after, f"the output changes with {change}")


def batch_neighbours(build: Build) -> None:
    """A sample's prediction does not depend on the rest of its batch."""
    subject = _trained(build)
    streams = subject.inputs()
    before = subject.predict(streams)
    for rows in ([5, 2, 0], [3]):
        fewer = {name: Stream(s.values[rows], s.lengths[rows]) for name, s in streams.items()}
        expected = [before[row] for row in rows]
        _require_same(expected, subject.predict(fewer), "the output changes in another batch")


def batch_of_one(build: Build) -> None:
    """One sample alone can be trained on and predicted."""
    subject = build()
    subject.backward(subject.inputs([4]))
    subject.predict(subject.inputs([4]))


def one_step(build: Build) -> None:
    """Sequences of a single step can be trained on and predicted."""
    subject = build()
    subject.backward(subject.inputs([1, 1, 1]))
    subject.predict(subject.inputs([1, 1, 1]))


def missing_modality(build: Build) -> None:
    """A modality of length 0 gives finite outputs and gradients, whatever its values."""
    subject = _trained(build)
    for absent in [*([name] for name in subject.widths), list(subject.widths)]:
        for rows in ([0, 3], slice(None)):
            streams = subject.inputs()
            for name in absent:
                streams[name].lengths[rows] = 0
            subject.backward(streams)
            before, after = subject.predict(streams), subject.predict(subject.repadded(streams, 0))
            _require_same(before, after, f"the output depends on the values of the absent {absent}")


def modality_counts(build: Build) -> None:
    """Two, three and four modalities work, and each of them reaches the output."""
    fewest = build().part.min_modalities
    for count in range(min(2, fewest), 5):  # type: ignore[type-var, arg-type]
        subject = build(count)
        subject.train()
        streams = subject.inputs()
        before = torch.stack(subject.predict(streams))
        for name, (values, lengths) in streams.items():
            after = torch.stack(subject.predict(streams | {name: Stream(1 - values, lengths)}))
            require(not torch.equal(before, after), f"of {count} modalities, {name} is ignored")


def _leaves(loss: Tensor) -> list[Tensor]:
    seen: set[Any] = set()
    pending: list[Any] = [loss.grad_fn]
    while pending:
        if (node := pending.pop()) is not None and node not in seen:
            seen.add(node)
            pending += [parent for parent, _ in node.next_functions]
    return [node.variable for node in seen if hasattr(node, "variable")]


def gradients(build: Build) -> None:
    """Every parameter gets a gradient, and everything that gets one is a registered parameter."""
    subject = _trained(build)
    loss = subject.backward(subject.inputs())
    for name, parameter in subject.part.named_parameters():
        moved = parameter.grad is not None and parameter.grad.any()
        require(moved or not parameter.requires_grad, f"the parameter {name} gets no gradient")
    registered = {id(parameter) for parameter in subject.part.parameters()}
    for leaf in _leaves(loss):
        require(
            id(leaf) in registered,
            f"a weight of shape {list(leaf.shape)} is not registered, so it would never be "
            "trained; keep it in an nn.ParameterList or nn.ModuleList",
        )


def save_and_load(build: Build) -> None:
    """A new instance that loads the saved state predicts exactly the same."""
    subject = _trained(build)
    fresh = build(assets=subject.part.assets())
    state = subject.part.state_dict()
    fresh.part.load_state_dict(load(save({k: v.contiguous().clone() for k, v in state.items()})))
    streams = subject.inputs()
    same = map(torch.equal, subject.predict(streams), fresh.predict(streams))
    require(all(same), "predictions differ after loading; is all state in parameters or buffers?")


def metrics(build: Build) -> None:
    """The head's metrics include the one that it monitors."""
    subject = _trained(build)
    head = subject.part
    assert isinstance(head, Head)
    predictions = torch.stack(subject.predict(subject.inputs()))
    scores = head.metrics(predictions.numpy(), subject.labels(head, len(predictions)).numpy())
    require(head.monitor in {*scores, "loss"}, f"{head.monitor!r} is not among {list(scores)}")


_ALL, _SEQUENTIAL = (Encoder, Fusion, Head), (Encoder, Fusion)

CHECKS: list[tuple[Callable[[Build], None], tuple[type, ...]]] = [
    (shapes, _ALL),
    (padding, _SEQUENTIAL),
    (batch_neighbours, _ALL),
    (batch_of_one, _ALL),
    (one_step, _SEQUENTIAL),
    (missing_modality, _SEQUENTIAL),
    (modality_counts, (Fusion,)),
    (gradients, _ALL),
    (save_and_load, _ALL),
    (metrics, (Head,)),
]
