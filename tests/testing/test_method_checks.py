"""Every check for methods catches a broken one."""

import random

import pytest
import torch
from torch import nn

from zoo.interfaces import Method
from zoo.testing import ConformanceError, checks_for, methods


class Sound(Method):
    """A correct method, which each class below breaks in one way."""

    tasks = ("regression",)

    def __init__(self, setup):
        super().__init__(setup)
        self.linear = nn.Linear(setup.widths["audio"], 1)

    def term(self, step):
        return (self.linear(step.vectors["audio"]) - step.labels).square().mean()

    def losses(self, step):
        return {"term": self.term(step)}


class GivesAVector(Sound):
    def term(self, step):
        return self.linear(step.vectors["audio"])[:, 0]


class NeedsTwoSamples(Sound):
    def term(self, step):
        return super().term(step) + step.fused.std(dim=0).nan_to_num(torch.inf).mean() * 0


class ShiftsTheLabels(Sound):
    def losses(self, step):
        self.setup.labels.add_(1)
        return super().losses(step)


class ReadsPadding(Sound):
    def term(self, step):
        return self.linear(step.encoded["audio"].values).square().mean()


class DividesByThePresent(Sound):
    def term(self, step):
        return super().term(step) / step.encoded["audio"].present().sum()


class UnusedWeight(Sound):
    def term(self, step):
        return step.fused.square().mean()


class UnregisteredWeight(Sound):
    def __init__(self, setup):
        super().__init__(setup)
        self.more = [nn.Linear(1, 1)]

    def term(self, step):
        return super().term(step) + self.more[0](step.labels).mean()


class AdoptsTheHead(Sound):
    def __init__(self, setup):
        super().__init__(setup)
        self.head = setup.head


class SkipsTheAbsent(Sound):
    def losses(self, step):
        return super().losses(step) if step.encoded["audio"].lengths.any() else {}


class CountsByRow(Sound):
    def __init__(self, setup):
        super().__init__(setup)
        self.register_buffer("visits", torch.zeros(len(setup.labels)))

    def losses(self, step):
        self.visits[step.rows] += 1
        return super().losses(step)


class ClaimsClasses(Sound):
    tasks = ("regression", "classification")

    def term(self, step):
        return super().term(step) + step.labels[:, 0].mean()


class CountsInPython(Sound):
    updates = 0

    def term(self, step):
        return super().term(step) * (1 + self.updates)

    def after_step(self):
        self.updates += 1


class DrawsInPython(Sound):
    def term(self, step):
        return super().term(step) * random.random()


BROKEN = [
    ("losses", GivesAVector),
    ("losses", NeedsTwoSamples),
    ("losses", ShiftsTheLabels),
    ("padding", ReadsPadding),
    ("missing_modality", DividesByThePresent),
    ("gradients", UnusedWeight),
    ("gradients", UnregisteredWeight),
    ("gradients", AdoptsTheHead),
    ("processes", SkipsTheAbsent),
    ("processes", CountsByRow),
    ("trains", ClaimsClasses),
    ("resumes", CountsInPython),
    ("resumes", DrawsInPython),
]


@pytest.mark.filterwarnings("ignore:std")
@pytest.mark.parametrize(("name", "method"), BROKEN)
def test_check_catches_its_broken_method(name, method):
    (check,) = (check for check in checks_for(method) if check.name == name)
    with pytest.raises(ConformanceError):
        check()


class CountsByRowAlone(CountsByRow):
    distributable = False


@pytest.mark.parametrize("method", [Sound, CountsByRowAlone])
def test_every_check_has_a_broken_method_and_passes_a_sound_one(method):
    assert {check.__name__ for check in methods.CHECKS} == {name for name, _ in BROKEN}
    for check in checks_for(method):
        check()
