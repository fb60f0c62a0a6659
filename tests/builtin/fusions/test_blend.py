import numpy as np
import pytest
import torch
from torch.testing import assert_close

import zoo
from helpers import arrays
from zoo.interfaces import Stream
from zoo.model.experiment import prepare
from zoo.plugins.catalog import default_catalog
from zoo.training.run import make_trainer
from zoo_plugins.fusions.blend import Blend
from zoo_plugins.fusions.blend_experts import statistics


def test_the_output_is_a_weighted_sum_of_experts_that_each_have_a_loss():
    data = arrays(widths={"text": 32, "audio": 3})
    trainer = make_trainer(prepare("blend", data, {"train.device": "cpu"}, default_catalog()))
    model, rows = trainer.model.eval(), trainer.rows[:5]
    fusion, head, linear = model.fusion, model.head, model.head.linear
    of_means, of_statistics = fusion.simple.values()
    torch.nn.init.normal_(of_means.linear.weight)
    fusion.gates.copy_(torch.tensor([0.5, 0, 2, 1, 0.3]))
    batch = trainer.batcher.take(rows)
    stages, fused, _ = model.trace(*batch)
    text, audio = (
        torch.stack([values[:length].mean(dim=0) for values, length in zip(*stream, strict=True)])
        for stream in stages.inputs.values()
    )
    own = list(model.adapter.pooled(stages.encoded).values())
    summaries = {name: Stream.of(statistics(stream)) for name, stream in stages.inputs.items()}
    simple = of_means.linear(torch.cat([text / 2, audio], dim=1)), of_statistics(summaries)
    features = [*own, *simple, fusion.joint(torch.cat(own, dim=1)).relu()]
    weights = linear.weight.split([z.shape[1] for z in features], dim=1)
    experts = [z @ weight.T for z, weight in zip(features, weights, strict=True)]
    assert_close(linear(fused), sum(map(torch.mul, fusion.gates, experts)) + linear.bias)

    fusion.training = True  # without its dropout
    step = trainer.objective.step(batch, torch.from_numpy(rows))
    *losses, sparsity = fusion.losses(step).values()
    assert_close(sparsity, of_statistics.columns.losses(step)["sparsity"])
    for loss, expert in zip(losses, experts[:4], strict=True):
        predicted = head.centre + head.scale * (expert + linear.bias)
        assert_close(loss, ((predicted - step.labels) / head.scale).abs().mean())


def test_statistics_are_those_of_the_real_steps():
    stream = Stream(torch.randn(3, 9, 2), torch.tensor([9, 4, 2]))
    for found, values, length in zip(statistics(stream), *stream, strict=True):
        x = values[:length]
        expected = [x.mean(0), x.std(0, correction=0).log(), x.amax(0), x.amin(0)]
        assert_close(found, torch.cat(expected), atol=1e-3, rtol=1e-3)


def test_a_label_in_the_faint_end_of_a_wide_range_is_left_to_the_statistics():
    rng = np.random.default_rng(0)
    logs = rng.uniform(-4, 0, 500)
    signal = np.exp(logs)[:, None, None] * np.sin(np.arange(8))[:, None]
    data = {"signal": signal, "label": np.where(np.floor(2 * logs) % 2, "odd", "even")}
    plain = {"model.default_encoders.sequence": "identity", "train.default_methods": False}
    having, lacking = (
        zoo.train(data=data, epochs=15, overrides=plain | {"model.fusion.statistics": own})
        for own in (True, False)
    )
    assert having.metrics["test"]["accuracy"] > 0.85 > 0.75 > lacking.metrics["test"]["accuracy"]
    assert zoo.evaluate(having.folder, data) == pytest.approx(having.metrics["test"])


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


def test_the_gates_settle_at_the_least_loss():
    fusion = Blend({"a": 1, "b": 1}, hidden=1).eval()
    a, b = torch.randn(2, 2000, 1, generator=torch.Generator().manual_seed(0))
    torch.nn.init.constant_(fusion.joint.bias, -100)  # which silences that expert

    def loss(fused):
        return (fused.sum(dim=1, keepdim=True) - (0.8 * a - b)).square().mean()

    expected = 0.8 - (a * b).sum() / (a * a).sum()  # with b's gate at its bound
    for _ in range(2):
        fusion.calibrate([{"a": Stream.of(a), "b": Stream.of(b)}], loss)
        assert fusion.gates[:2].tolist() == pytest.approx([expected.item(), 0], abs=2e-3)
