"""Deep Fusion's decision form."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import zoo
from helpers import WIDTHS, arrays, saved, stream
from zoo import ZooError
from zoo.interfaces import Step
from zoo.model.experiment import prepare
from zoo.nn import pool
from zoo.plugins.catalog import default_catalog
from zoo.training.run import make_trainer
from zoo.training.stepper import DistributedStepper


def labelled(task):
    data = arrays()
    numbers = data["label"]
    labels = {
        "regression": 5000 + 300 * numbers,
        "classification": np.digitize(numbers, [-0.4, 0.4]),
        "multilabel": (numbers > 0).astype(int),
    }
    return data | {"label": labels[task]}


@pytest.mark.parametrize("task", ["regression", "classification", "multilabel"])
def test_it_equals_one_sample_at_a_time(task):
    model = zoo.compose(fusion="df-decision", head=task, data=labelled(task)).double().eval()
    fusion, labels = model.fusion, model.target.encode({"label": labelled(task)["label"][:3]})
    labels = torch.tensor(labels) if task == "classification" else torch.tensor(labels).double()
    lengths = {"text": [1, 0, 1], "audio": [1, 1, 1], "vision": [0, 0, 0]}
    streams = {n: stream(own, model.encoder_of[n].out_width) for n, own in lengths.items()}
    fused, losses = [], dict.fromkeys(WIDTHS, torch.zeros((), dtype=torch.float64))
    for row, label in enumerate(labels):
        confidences = []
        for expert, (name, (values, present)) in zip(fusion.experts, streams.items(), strict=True):
            raw, head = expert.head.linear(expert.network[1](values[row, 0]).relu()), expert.head
            if task == "regression":
                number = head.centre + head.scale * raw
                confidence = (number - expert.centre) / expert.scale
                loss = ((number - label) / head.scale).abs()[0]
                assert confidence.abs() < 10
            elif task == "classification":
                confidence, loss = raw.softmax(0), -raw.softmax(0)[label].log()
            else:
                confidence, loss = raw.sigmoid(), F.binary_cross_entropy(raw.sigmoid(), label)
            confidences.append(confidence * present[row])
            losses[name] = losses[name] + loss * present[row] / 3
        fused.append(fusion.joint[1](torch.cat(confidences)).relu())
    found = fusion(streams)
    assert_close(found, torch.stack(fused))

    def pooled(given):
        return {name: pool(own, "mean") for name, own in given.items()}

    outputs = model.head(found)
    step = Step(labels, torch.arange(3), 0, streams, streams, found, outputs, pooled, model.head)
    assert_close(fusion.losses(step), losses)
    found.sum().backward()
    assert all(weight.grad is None for weight in fusion.unimodal.parameters())


def test_the_unimodal_networks_learn_and_are_then_frozen():
    states = []
    run = zoo.train(
        fusion={"name": "df-decision", "unimodal_epochs": 4},
        data=labelled("regression"),
        epochs=6,
        overrides={"train.batch_size": 6},
        on_epoch=lambda t: states.append({k: v.clone() for k, v in t.model.named_parameters()}),
    )
    for key in states[0]:
        assert not torch.equal(states[2][key], states[3][key])
        frozen = key.startswith(("encoders.", "fusion.unimodal."))
        assert torch.equal(states[3][key], states[5][key]) == frozen
    assert run.metrics["test"]["corr"] > 0.7
    assert {f"df-decision.{name}" for name in WIDTHS} <= set(run.history[-1]["losses"])


@pytest.mark.parametrize("epoch", [1, 2, 3])
def test_it_resumes_exactly_in_either_stage(epoch):
    def stop(trainer):
        if len(trainer.history) == epoch:
            raise KeyboardInterrupt

    fusion = {"name": "df-decision", "unimodal_epochs": 2}
    arguments = {"fusion": fusion, "data": saved(arrays()), "epochs": 5}
    zoo.train(**arguments, output="whole")
    with pytest.raises(KeyboardInterrupt):
        zoo.train(**arguments, output="parts", on_epoch=stop)
    zoo.train(output="parts", resume=True)
    whole, parts = (Path(run, "model.safetensors").read_bytes() for run in ("whole", "parts"))
    assert whole == parts


def test_several_processes_are_refused_by_name():
    trainer = make_trainer(
        prepare(None, arrays(), {"model.fusion": "df-decision"}, default_catalog())
    )
    with pytest.raises(ZooError, match="df-decision cannot be trained by several processes"):
        DistributedStepper(trainer.objective, trainer.optimiser, trainer.batcher, 36, trainer.world)
