"""What a GPU runs and a CPU does not, checked without a GPU."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from helpers import arrays
from zoo.data.loading import load_data
from zoo.interfaces import Stream
from zoo.model.batching import Batch
from zoo.model.experiment import prepare
from zoo.nn import Dropout
from zoo.plugins.catalog import default_catalog
from zoo.training.graphs import CaptureCheck
from zoo.training.run import make_trainer

# Between them, they reach each block that asks whether it is on a CPU.
MODELS = ["blend", "lmf-mmsa", "tfn", "mfn-mmsa", "mult"]


@pytest.fixture(scope="module")
def data():
    """With enough classes for all of the default methods, and one wide modality."""
    made = arrays(30, steps=5, widths={"text": 140, "audio": 2})
    return load_data(made | {"label": np.resize(list("abcdefg"), 30)})


def first_step(name, data):
    settings = {"device": "cpu", "precision": "float32"}  # as on a GPU, whatever this CPU has
    trainer = make_trainer(prepare(name, data, {"train": settings}, default_catalog()))
    return trainer.objective.train(), trainer.batcher.take(trainer.rows), trainer.rows


@pytest.mark.parametrize("name", MODELS)
def test_a_step_takes_nothing_from_the_host(name, data):
    """The meta device stands in for a GPU."""
    objective, (streams, steps), rows = first_step(name, data)
    objective.to("meta")
    objective.numbers, objective.labels = objective.numbers.to("meta"), objective.labels.to("meta")
    there = {n: Stream(*(t.to("meta") for t in own)) for n, own in streams.items()}
    rows = torch.from_numpy(rows).to("meta")
    with CaptureCheck(rows.device) as check:
        sum(objective(Batch(there, steps), rows).values()).backward()
    assert not check.obstacle


@pytest.mark.parametrize("name", MODELS)
def test_the_blocks_for_other_devices_give_a_cpus_loss_and_gradients(name, data, monkeypatch):
    found = []
    for on_cpu in (True, False):
        objective, batch, rows = first_step(name, data)
        for module in objective.modules():
            if isinstance(module, Dropout):
                module.rate = 0
        monkeypatch.setattr(torch.Tensor, "is_cpu", on_cpu, raising=False)
        torch.manual_seed(0)
        loss = sum(objective(batch, torch.from_numpy(rows)).values())
        weights = list(objective.parameters())
        found.append([loss, *torch.autograd.grad(loss, weights, materialize_grads=True)])
    assert_close(*found, rtol=1e-3, atol=1e-4)
