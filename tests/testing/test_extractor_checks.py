"""Every check for extractors catches a broken one."""

import threading
import uuid

import numpy as np
import pytest

from zoo.data import Extractor, Features
from zoo.testing import ConformanceError, checks_for, extractors


class Sound(Extractor):
    """A correct extractor, which each class below breaks in one way."""

    reads = ("sound",)

    def load(self, item):
        return np.frombuffer(item.read(), np.uint8).astype(np.float32)[:, None]

    def one(self, values):
        return Features(values, np.arange(len(values))[:, None] + np.array([0.0, 1.0]))

    def extract(self, loaded, device):
        return [self.one(values) for values in loaded]

    @classmethod
    def examples(cls, folder):
        for name in ("abc", "vwxyz"):
            (folder / name).write_text(name)
        return sorted(folder.iterdir())


def changed(name, **members):
    return type(name, (Sound,), members)


def giving(name, make):
    return changed(name, one=lambda self, values: make(values))


def timed(name, change):
    return giving(name, lambda values: Features(values, change(Sound().one(values).times)))


class CentresOnTheBatch(Sound):
    def extract(self, loaded, device):
        return [self.one(values - np.concatenate(loaded).mean()) for values in loaded]


class DrawsItsWeights(Sound):
    def __init__(self):
        self.scale = np.random.default_rng().normal(size=8)

    def one(self, values):
        return Features(values * self.scale)


class KeepsStateOnItsThread(Sound):
    def __init__(self):
        self.local = threading.local()
        self.local.scale = 2

    def load(self, item):
        return super().load(item) * getattr(self.local, "scale", 1)


class TrustsItsFile(Sound):
    def load(self, item):
        values = super().load(item)
        return values - values[0]


BROKEN = [
    ("declared_input", changed("ReadsAString", reads="sound")),
    ("declared_input", changed("HasNoBatch", batch_size=0)),
    ("usable_features", giving("GivesBareArrays", lambda values: values)),
    ("usable_features", giving("GivesLists", lambda values: Features(values.tolist()))),
    ("usable_features", giving("GivesCubes", lambda values: Features(values[None]))),
    ("usable_features", giving("GivesNaN", lambda values: Features(values * np.nan))),
    ("usable_features", giving("VariesItsWidth", lambda values: Features(values[:, 0]))),
    ("usable_features", giving("IgnoresTheItem", lambda values: Features(np.ones(3)))),
    ("usable_features", changed("LoadsNothing", load=lambda self, item: None)),
    ("ordered_times", timed("LacksATime", lambda times: times[1:])),
    ("ordered_times", timed("StartsEarly", lambda times: times - 1)),
    ("ordered_times", timed("RunsBackwards", lambda times: times[::-1])),
    ("ordered_times", timed("EndsFirst", lambda times: times[:, ::-1])),
    ("ordered_times", giving("MissesAWord", lambda values: Features("a b", np.zeros((1, 2))))),
    ("independent_of_batch", CentresOnTheBatch),
    ("repeatable", DrawsItsWeights),
    ("repeatable", changed("RenamesItsWeights", weights=lambda self: str(uuid.uuid4()))),
    ("loads_side_by_side", KeepsStateOnItsThread),
    ("refuses_bad_files", TrustsItsFile),
]


def test_a_sound_extractor_passes_and_every_check_has_a_broken_one():
    for check in checks_for(Sound):
        check()
    assert {name for name, _ in BROKEN} == {check.__name__ for check in extractors.CHECKS}


@pytest.mark.parametrize(("name", "extractor"), BROKEN)
def test_the_check_catches_it(name, extractor):
    [check] = [check for check in checks_for(extractor) if check.name == name]
    with pytest.raises(ConformanceError):
        check()
