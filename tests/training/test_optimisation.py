"""Each training aid does what its setting says."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from helpers import arrays
from zoo.model.experiment import prepare
from zoo.plugins.catalog import default_catalog
from zoo.training.run import make_trainer


def trainer_with(count=60, **settings):
    settings = {"device": "cpu", "schedule": "constant", "warmup": 0, "patience": 0} | settings
    return make_trainer(prepare("df", arrays(count), {"train": settings}, default_catalog()))


def weights(model):
    return {name: weight.detach().clone() for name, weight in model.named_parameters()}


def test_the_kept_weights_are_the_moving_average_of_the_steps():
    trainer = trainer_with(batch_size=2, average=0.2, lr=0.02)
    path = [weights(trainer.model) for _ in trainer.epoch()]
    expected = path[0]
    for number, now in enumerate(path, 1):
        window = max(1, min(0.2 * len(path), number / 4))
        expected = {name: mean + (now[name] - mean) / window for name, mean in expected.items()}
    assert_close({name: trainer.best_weights[name] for name in expected}, expected)
    assert_close(weights(trainer.model), path[-1], rtol=0, atol=0)


@pytest.mark.parametrize("optimizer", ["adamw", "sgd"])
def test_weight_decay_takes_its_share_off_each_weight(optimizer):
    plain, decayed = (
        trainer_with(optimizer=optimizer, lr=0.1, weight_decay=decay) for decay in (0, 0.5)
    )
    start = weights(plain.model)
    next(plain.epoch()), next(decayed.epoch())
    expected = {name: w - 0.1 * 0.5 * start[name] for name, w in weights(plain.model).items()}
    assert_close(weights(decayed.model), expected)


def test_a_plateau_halves_the_rate_every_three_epochs():
    trainer = trainer_with(schedule="plateau", lr=1e-20, epochs=8)  # too slow to gain anything
    used = []
    while not trainer.finished:
        trainer.run_epoch()
        used.append(trainer.optimiser.inner.param_groups[0]["lr"] / 1e-20)
    assert used == [1, 1, 1, 1, 0.5, 0.5, 0.5, 0.25]


def test_modalities_are_dropped_at_their_rate_but_never_all_and_never_in_validation():
    trainer, absent = trainer_with(1000, drop_modalities=0.3), {True: [], False: []}

    def note(fusion, inputs):
        lengths = torch.stack([stream.lengths for stream in inputs[0].values()], dim=1)
        absent[fusion.training] += (lengths == 0).tolist()

    trainer.model.fusion.register_forward_pre_hook(note)
    trainer.run_epoch()
    assert np.mean(absent[True], axis=0) == pytest.approx([0.3 - 0.3**3] * 3, abs=0.06)
    assert not np.all(absent[True], axis=1).any()
    assert not np.any(absent[False])


def test_training_learns_inside_a_callers_no_grad():
    inside, outside = trainer_with(), trainer_with()
    with torch.no_grad():
        inside.run_epoch()
    outside.run_epoch()
    assert_close(inside.best_weights, outside.best_weights)
