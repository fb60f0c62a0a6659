import numpy as np
import torch
from torch.testing import assert_close

import zoo
from helpers import arrays
from zoo.model.experiment import prepare
from zoo.plugins.catalog import default_catalog
from zoo.training.run import make_trainer


def test_the_output_is_a_weighted_sum_of_experts_that_each_have_a_loss():
    data = arrays(widths={"text": 32, "audio": 3})
    trainer = make_trainer(prepare("blend", data, {"train.device": "cpu"}, default_catalog()))
    model, rows = trainer.model.eval(), trainer.rows[:5]
    fusion, head, linear = model.fusion, model.head, model.head.linear
    torch.nn.init.normal_(fusion.linear.weight)
    fusion.gates.copy_(torch.tensor([0.5, 0, 2, 0.3]))
    step = trainer.objective.step(trainer.batcher.take(rows), torch.from_numpy(rows))
    text, audio = (
        torch.stack([values[:length].mean(dim=0) for values, length in zip(*stream, strict=True)])
        for stream in step.inputs.values()
    )
    features = [*step.vectors.values(), fusion.linear(torch.cat([text / 2, audio], dim=1))]
    features.append(fusion.joint(torch.cat(features[:2], dim=1)).relu())
    weights = linear.weight.split([z.shape[1] for z in features], dim=1)
    experts = [z @ weight.T for z, weight in zip(features, weights, strict=True)]
    assert_close(linear(step.fused), sum(map(torch.mul, fusion.gates, experts)) + linear.bias)

    for loss, expert in zip(fusion.losses(step).values(), experts[:3], strict=True):
        predicted = head.centre + head.scale * (expert + linear.bias)
        assert_close(loss, ((predicted - step.labels) / head.scale).abs().mean())


def test_a_linear_label_is_left_to_the_linear_expert():
    rng = np.random.default_rng(0)
    first, second = rng.normal(size=(2, 500, 6))
    split = np.repeat(["train", "valid", "test"], [100, 100, 300])
    data = {"a": first, "b": second, "label": first.sum(axis=1) - second[:, 0], "split": split}
    having, lacking = (
        zoo.train(data=data, epochs=30, overrides={"model.fusion.linear": own, "train.lr": 0.01})
        for own in (True, False)
    )
    assert having.model.fusion.gates.argmax() == 2
    assert having.metrics["test"]["mae"] < 0.5 * lacking.metrics["test"]["mae"]


def test_a_modality_that_only_fits_the_training_rows_is_turned_down():
    rng = np.random.default_rng(0)
    useful, noise = rng.normal(size=(400, 2)), rng.normal(size=(400, 300))
    split = np.repeat(["train", "valid", "test"], [100, 100, 200])
    data = {"useful": useful, "noise": noise, "label": useful[:, 0], "split": split}
    blend, concat = (zoo.train(name, data=data, epochs=15) for name in ("blend", "concat"))
    assert blend.model.fusion.gates[1] < 0.1 < 0.5 < blend.model.fusion.gates[0]
    assert blend.metrics["test"]["mae"] < 0.6 * concat.metrics["test"]["mae"]
    assert zoo.load(blend.folder).fusion.gates.equal(blend.model.fusion.gates.cpu())


def test_a_pure_interaction_is_left_to_the_joint_expert():
    first, second = np.random.default_rng(0).normal(size=(2, 500, 1))
    data = {"a": first, "b": second, "label": np.where(first * second > 0, "same", "not")[:, 0]}
    run = zoo.train(data=data, epochs=10)
    assert run.metrics["test"]["accuracy"] > 0.9
    assert run.model.fusion.gates.argmax() == 3
