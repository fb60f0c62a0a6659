"""Every registered component passes the kit, and every check catches a broken component."""

import numpy as np
import pytest
import torch
from torch import nn

from zoo.data import Dataset, LabelSet, Modality, Reader
from zoo.interfaces import Encoder, Fusion, Head, Stream
from zoo.nn import pool, vectors
from zoo.plugins import KINDS
from zoo.plugins.catalog import default_catalog
from zoo.testing import ConformanceError, check_plugin, checks_for, parts, readers

CATALOG = default_catalog()
REGISTERED = [(kind, name, {}) for kind in KINDS for name in CATALOG.names(kind)]
VARIANTS = [
    ("encoder", "lstm", {"bidirectional": True, "layers": 2}),
    ("encoder", "gru", {"bidirectional": True, "project": 5}),
    ("encoder", "mlp", {"batch_norm": True}),
    ("encoder", "mlp", {"batch_norm": True, "pool": "mean"}),
    ("encoder", "cnn", {"kernel": 4, "layers": 2}),
    ("fusion", "lmf", {"rank": 1}),
    ("fusion", "hoidp", {"ranks": 1}),
    ("fusion", "efnn", {"projection": "gru", "phase": "learned", "readout": "filters"}),
    ("fusion", "efnn", {"joint": "tensor", "dimension": 6}),
    ("fusion", "efnn", {"joint": "concat"}),
    ("fusion", "mult", {"causal": True, "layers": 2, "attention_dropout": 0.1}),
    ("fusion", "mbt", {"layers": 3, "alone": 1, "positions": 4}),
    ("encoder", "hf", {"frozen": True}),
    ("fusion", "mag", {"norm": True, "text": "audio", "beta": 0.1}),
    ("head", "classification", {"weights": "balanced", "focal": 0.5, "smoothing": 0.1}),
    ("head", "classification", {"weights": {"b": 3}}),
    ("head", "multilabel", {"weights": "balanced", "focal": 2}),
    ("head", "regression", {"bounds": [-3, 3], "loss": "huber"}),
]


@pytest.mark.parametrize(("kind", "name", "options"), REGISTERED + VARIANTS)
def test_component_conforms(kind, name, options, small):
    results = check_plugin(name, options | small(name))
    assert kind in {result["kind"] for result in results}
    assert not [result for result in results if not result["passed"]]


class Sound(Fusion):
    """A correct fusion, which each class below breaks in one way."""

    takes = "sequences"

    def __init__(self, widths):
        super().__init__()
        self.out_width = 4
        self.linear = nn.Linear(sum(widths.values()), 4)

    def summarise(self, stream):
        return pool(stream, "mean")

    def forward(self, streams):
        return self.linear(torch.cat([self.summarise(s) for s in streams.values()], dim=1))


class WrongWidth(Sound):
    def forward(self, streams):
        return super().forward(streams)[:, :3]


class DividesByPaddedLength(Sound):
    def summarise(self, stream):
        return stream.zero_padded().mean(dim=1)


class ReadsPadding(Encoder):
    def __init__(self, width):
        super().__init__()
        self.out_width = width

    def forward(self, stream):
        return Stream(stream.values + stream.values[:, -1:], stream.lengths)


class CentresTheBatch(Sound):
    def forward(self, streams):
        fused = super().forward(streams)
        return fused - fused.mean(dim=0)


class Squeezes(Sound):
    def forward(self, streams):
        return super().forward(streams).squeeze()


class NeedsTwoSteps(Sound):
    def summarise(self, stream):
        return super().summarise(stream) + 0 * stream.values[:, 1]


class DividesByZeroLength(Sound):
    def summarise(self, stream):
        return stream.zero_padded().sum(dim=1) / stream.lengths[:, None]


class OnlyThree(Fusion):
    def __init__(self, widths):
        super().__init__()
        self.out_width = sum(list(widths.values())[:3])

    def forward(self, streams):
        return torch.cat(vectors(streams)[:3], dim=1)


class UnusedWeight(Sound):
    def __init__(self, widths):
        super().__init__(widths)
        self.spare = nn.Linear(1, 1)


class UnregisteredWeight(Sound):
    def __init__(self, widths):
        super().__init__(widths)
        self.layers = [nn.Linear(4, 4)]

    def forward(self, streams):
        return self.layers[0](super().forward(streams))


class UnsavedRefit(Sound):
    shift = 0

    def refit(self, batches):
        self.shift = next(iter(batches))["text"].values.mean()

    def forward(self, streams):
        return super().forward(streams) + self.shift


class OwnHead(Sound):
    """Correct: `connect` adds a head, which only `losses` trains."""

    def connect(self, wiring):
        self.head = wiring.new_head(wiring.widths["audio"])

    def losses(self, step):
        return {"audio": self.head.loss(self.head(step.vectors["audio"]), step.labels)}


class ForgetsItsHead(OwnHead):
    def losses(self, step):
        return {}


class LosesBySample(Sound):
    def losses(self, step):
        return {"size": step.fused.square().mean(dim=1)}


class AdoptsAnEncoder(Sound):
    def connect(self, wiring):
        self.encoder = wiring.encoders["text"]


class MonitorsNothing(Head):
    task, monitor = "regression", "luck"

    def forward(self, features):
        return features[:, :1]

    def loss(self, outputs, labels):
        return (outputs - labels).abs().mean()


class SoundHead(MonitorsNothing):
    monitor = "mae"


class ReturnsAPair(SoundHead):
    def forward(self, features):
        return features[:, :1], features[:, 1:2]

    def predict(self, outputs):
        return outputs[0]

    def loss(self, outputs, labels):
        return super().loss(outputs[0], labels)


class KeepsItsSpread(SoundHead):
    def forward(self, features):
        self.spread = features[:, 1:2].exp()
        return super().forward(features)

    def loss(self, outputs, labels):
        return ((outputs - labels).abs() / self.spread).mean()


class SoundWords(Encoder):
    """A correct text encoder with a fixed stage."""

    reads, precomputes, out_width = ("raw_text",), True, 3

    def __init__(self, width):
        super().__init__()
        self.table = nn.Embedding(100, 4).requires_grad_(False)
        self.linear = nn.Linear(4, 3)

    def tokenise(self, texts):
        return [[len(word) for word in text.split()] for text in texts]

    def precompute(self, stream):
        return Stream(self.table(stream.values[:, :, 0]), stream.lengths)

    def forward(self, stream):
        values = stream.values
        states = values if values.is_floating_point() else self.table(values[:, :, 0])
        return Stream(self.linear(states), stream.lengths)


class CannotTokenise(SoundWords):
    tokenise = Encoder.tokenise


class TokenisesOutOfRange(SoundWords):
    def tokenise(self, texts):
        return [[ord(letter) for letter in text] for text in texts]


class GrowsAVocabulary(SoundWords):
    def tokenise(self, texts):
        known = {}
        return [[known.setdefault(word, len(known)) for word in text.split()] for text in texts]


class CannotPrecompute(SoundWords):
    precompute = Encoder.precompute


class PrecomputesSomethingElse(SoundWords):
    def precompute(self, stream):
        return Stream(2 * super().precompute(stream).values, stream.lengths)


class PrecomputesWhatLearns(SoundWords):
    def __init__(self, width):
        super().__init__(width)
        self.table.requires_grad_(True)


class NamesRatesByString(Sound):
    def learning_rates(self):
        return {"linear": 0.1}


class AdvisesNonsense(SoundWords):
    @classmethod
    def training_defaults(cls, options):
        return {"learning_rate": 0.1}


class SoundReader(Reader):
    @classmethod
    def recognises(cls, source):
        return source.head == b"mine"

    def read(self, source):
        return Dataset({"a": Modality.from_vectors(np.eye(3))})

    @classmethod
    def example(cls, folder):
        (folder / "a.mine").write_bytes(b"mine")
        return folder / "a.mine"


class NamesMissingLabels(SoundReader):
    def read(self, source):
        return Dataset(super().read(source).modalities, label_sets=[LabelSet(("y",))])


class GoesBySuffix(SoundReader):
    @classmethod
    def recognises(cls, source):
        return source.path.suffix == ".mine"


class WritesBesideTheSource(SoundReader):
    def read(self, source):
        source.path.with_suffix(".cache").touch()
        return super().read(source)


class Unseeded(SoundReader):
    def read(self, source):
        return Dataset({"a": Modality.from_vectors(np.random.default_rng().random((3, 3)))})


BROKEN = [
    ("shapes", WrongWidth),
    ("padding", DividesByPaddedLength),
    ("padding", ReadsPadding),
    ("batch_neighbours", CentresTheBatch),
    ("batch_of_one", Squeezes),
    ("one_step", NeedsTwoSteps),
    ("missing_modality", DividesByZeroLength),
    ("modality_counts", OnlyThree),
    ("gradients", UnusedWeight),
    ("gradients", UnregisteredWeight),
    ("gradients", ForgetsItsHead),
    ("gradients", LosesBySample),
    ("save_and_load", AdoptsAnEncoder),
    ("save_and_load", UnsavedRefit),
    ("metrics", MonitorsNothing),
    ("head_outputs", ReturnsAPair),
    ("head_outputs", KeepsItsSpread),
    ("tokenising", CannotTokenise),
    ("tokenising", TokenisesOutOfRange),
    ("tokenising", GrowsAVocabulary),
    ("precomputing", CannotPrecompute),
    ("precomputing", PrecomputesSomethingElse),
    ("precomputing", PrecomputesWhatLearns),
    ("trains", NamesRatesByString),
    ("trains", AdvisesNonsense),
    ("trains", KeepsItsSpread),
    ("trains", PrecomputesSomethingElse),
    ("reads_its_example", NamesMissingLabels),
    ("ignores_other_files", GoesBySuffix),
    ("leaves_the_source_alone", WritesBesideTheSource),
    ("repeatable", Unseeded),
]


@pytest.mark.parametrize(("name", "component"), BROKEN)
def test_check_catches_its_broken_component(name, component):
    (check,) = (check for check in checks_for(component) if check.name == name)
    with pytest.raises(ConformanceError):
        check()


def test_the_kit_connects_a_fusion_and_trains_its_named_losses():
    for check in checks_for(OwnHead):
        check()


def test_every_check_has_a_broken_component_and_passes_a_sound_one():
    checks = [check for check, _ in parts.CHECKS] + list(readers.CHECKS)
    elsewhere = ("fitting", "conversing")  # in test_fitting and test_conversation_encoders
    assert {check.__name__ for check in checks} == {*elsewhere, *(name for name, _ in BROKEN)}
    for sound in (Sound, SoundHead, SoundWords, SoundReader):
        for check in checks_for(sound):
            check()
