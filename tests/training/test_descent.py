from functools import partial

import pytest
import torch
from torch import optim

from helpers import python
from zoo.training.descent import Descent

CLASSES = {
    "adamw": partial(optim.AdamW, fused=True),
    "adam": partial(optim.Adam, fused=True),
    "rmsprop": optim.RMSprop,
    "sgd": partial(optim.SGD, momentum=0.9),
}


@pytest.mark.parametrize("rule", CLASSES)
def test_it_steps_exactly_as_torchs_class_does(rule):
    def groups(weights):
        return [{"params": weights[:2], "lr": 0.1}, {"params": weights[2:], "lr": 0.01}]

    ours = [torch.randn(size, requires_grad=True) for size in (3, 4, 5)]
    theirs = [weight.detach().clone().requires_grad_() for weight in ours]
    own, reference = (
        Descent(rule, groups(ours), 0.1),
        CLASSES[rule](groups(theirs), weight_decay=0.1),
    )
    for step in range(6):
        for number, pair in enumerate(zip(ours, theirs, strict=True)):
            gradient = torch.randn_like(pair[0])
            for weight in pair:
                weight.grad = None if number == step else gradient.clone()
        own.step(), reference.step()
    for weight, expected in zip(ours, theirs, strict=True):
        assert weight.equal(expected)
        torch.testing.assert_close(own.state[weight], reference.state[expected])


def test_training_does_not_import_torchs_compiler():
    train = "zoo.train(data={'source': 'demo', 'samples': 60}, epochs=1)"
    check = "with zoo.training.graphs.CaptureCheck(torch.device('cpu')): torch.ones(1)"
    lines = ["import sys, torch, zoo", train, check, "assert 'torch._dynamo' not in sys.modules"]
    python("-c", "\n".join(lines))
