"""Checks for encoders, fusions and heads. Each takes a function that builds a new `Subject`."""

import json
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from zoo.interfaces import ConversationEncoder, Encoder, FittedFusion, Fusion, Head, Stream
from zoo.model.parts import seeded
from zoo.testing.rehearsal import rehearse, rehearse_as_context
from zoo.testing.subject import TEXTS, Subject, require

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


def graph_leaves(loss: Tensor) -> list[Tensor]:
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
    for leaf in graph_leaves(loss):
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
    scores = head.metrics(predictions.numpy(), subject.labels(len(predictions)).numpy())
    require(head.monitor in {*scores, "loss"}, f"{head.monitor!r} is not among {list(scores)}")


def head_outputs(build: Build) -> None:
    """`forward` gives one tensor with a row for each sample, and `loss` and `predict` need no
    more than such rows."""
    subject = _trained(build)
    head = subject.part.eval()
    assert isinstance(head, Head)
    (stream,) = subject.inputs().values()
    features, labels = stream.values[:, 0], subject.labels(len(stream.lengths))
    with torch.no_grad():
        outputs = head(features)
        require(isinstance(outputs, Tensor), f"`forward` returns a {type(outputs).__name__}")
        require(outputs.shape[:1] == (len(features),), "the outputs' first axis is not the batch")
        before = [head.loss(outputs, labels), head.predict(outputs)]
        # Validation gathers the outputs of all its batches before it scores them.
        for others in (3 - 2 * features.flip(0), features[:3]):
            head(others)
            after = [head.loss(outputs, labels), head.predict(outputs)]
            _require_same(before, after, "`loss` or `predict` uses state from the latest `forward`")


def tokenising(build: Build) -> None:
    """If it reads raw text, each text gets the same integers, alone or after loading, and
    `forward` takes them."""
    if "raw_text" not in build().part.reads:  # type: ignore[operator]
        return
    subject = build(tokens=True)
    encoder, loaded = subject.part, build(tokens=True, assets=subject.part.assets()).part
    assert isinstance(encoder, Encoder)
    assert isinstance(loaded, Encoder)
    tokens = [list(ids) for ids in encoder.tokenise(list(TEXTS))]
    require(len(tokens) == len(TEXTS), f"{len(TEXTS)} texts give {len(tokens)} lists of ids")
    require(all(isinstance(i, Integral) for ids in tokens for i in ids), "an id is no integer")
    alone = [list(loaded.tokenise([text])[0]) for text in reversed(TEXTS)]
    require(alone[::-1] == tokens, "a text's ids depend on other texts, or on unsaved state")
    lengths = torch.tensor([len(ids) for ids in tokens])
    require(lengths.any(), "no text gets any id")
    values = pad_sequence([torch.tensor(ids, dtype=torch.int64) for ids in tokens], True)
    subject.predict({"text": Stream(values[:, :, None], lengths)})


def precomputing(build: Build) -> None:
    """If it precomputes, that stage keeps the steps, does not learn, and changes no result."""
    subject = build()
    encoder, streams = subject.part, subject.inputs()
    assert isinstance(encoder, Encoder)
    if not encoder.precomputes:
        return
    require(subject.tokens, "it precomputes features, but only token ids can be precomputed")
    with torch.no_grad():
        fixed = encoder.eval().precompute(streams["text"])
    require(fixed.values.is_floating_point(), "`precompute` does not give floats")
    require(
        fixed.values.shape[:-1] == streams["text"].values.shape[:-1]
        and torch.equal(fixed.lengths, streams["text"].lengths),
        "`precompute` changes the number of steps",
    )
    for when in ("", " once it has been trained"):
        direct, staged = subject.predict(streams), subject.predict({"text": fixed})
        _require_same(direct, staged, f"`precompute` disagrees with `forward`{when}")
        subject.train()
    subject.backward({"text": fixed})


def fitting(build: Build) -> None:
    """A fit in one go learns, reports plain values, and is repeated by its seed, or by any seed if
    it is `deterministic`."""
    given, outputs = build().fitting(), []
    for attempt in range(2):
        fusion = build().part.eval()
        assert isinstance(fusion, FittedFusion)
        with torch.no_grad(), seeded(seed := attempt * fusion.deterministic):
            json.dumps(dict(fusion.fit(replace(given, seed=seed))))
            outputs.append(torch.cat([fusion(streams) for streams in given.valid()]))
    require(torch.equal(*outputs), "a second fit gives other outputs")
    (problem,) = given.problems
    errors = [problem.error(own.numpy()) for own in (outputs[0], 0 * outputs[0])]
    require(errors[0] < errors[1], "its outputs are no nearer to the labels than zero is")


def conversing(build: Build) -> None:
    """As the context it keeps every turn, asks only whether speakers are the same, and trains."""
    subject = build()
    encoder, (turns,) = subject.part, subject.inputs().values()
    assert isinstance(encoder, ConversationEncoder)
    encoder.divide([2, turns.values.shape[2] - 2])
    real, speakers = turns.mask(), torch.randint(3, turns.values.shape[:2])
    others = {
        "other speakers in the padding": speakers.where(real[:, :, 0], 3),
        "other numbers for the same speakers": 2 - speakers,
    }
    with torch.no_grad():
        values, lengths = encoder.eval().converse(turns, speakers)
        require(
            values.shape == (*speakers.shape, encoder.out_width)
            and torch.equal(lengths, turns.lengths),
            f"`converse` gives {list(values.shape)}, not `out_width` values for each turn",
        )
        for change, own in others.items():
            after = encoder.converse(turns, own).values
            _require_same([values * real], [after * real], f"the output changes with {change}")
    rehearse_as_context(type(encoder), subject.options)


def trains(build: Build) -> None:
    """A model that has it trains on synthetic data, and predicts the same once saved and loaded."""
    subject = build()
    rehearse(type(subject.part), subject.options)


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
    (head_outputs, (Head,)),
    (tokenising, (Encoder,)),
    (precomputing, (Encoder,)),
    (conversing, (ConversationEncoder,)),
    (fitting, (FittedFusion,)),
    (trains, _ALL),
]
