import numpy as np
import torch
from torch.testing import assert_close

import zoo
from helpers import arrays
from zoo.interfaces import Step, Stream


def test_the_output_is_a_weighted_sum_of_experts_that_each_have_a_loss():
    model = zoo.compose("blend", data=arrays()).eval()
    fusion, linear = model.fusion, model.head.linear
    fusion.gates.copy_(torch.tensor([0.5, 0, 2, 0.3]))
    vectors = {name: torch.randn(5, e.out_width) for name, e in model.encoder_of.items()}
    features = [*vectors.values(), fusion.joint(torch.cat([*vectors.values()], dim=1)).relu()]
    weights = linear.weight.split([z.shape[1] for z in features], dim=1)
    experts = [z @ weight.T for z, weight in zip(features, weights, strict=True)]
    streams, labels = {name: Stream.of(z) for name, z in vectors.items()}, torch.randn(5, 1)
    fused = fusion(streams)
    assert_close(linear(fused), sum(map(torch.mul, fusion.gates, experts)) + linear.bias)

    rows, head = torch.arange(5), model.head
    step = Step(labels, rows, 0, streams, streams, fused, head(fused), model.adapter.pooled, head)
    for loss, expert in zip(fusion.losses(step).values(), experts, strict=False):
        predicted = head.centre + head.scale * (expert + linear.bias)
        assert_close(loss, ((predicted - labels) / head.scale).abs().mean())


def test_a_modality_that_only_fits_the_training_rows_is_turned_down():
    rng = np.random.default_rng(0)
    useful, noise = rng.normal(size=(400, 2)), rng.normal(size=(400, 300))
    split = np.repeat(["train", "valid", "test"], [100, 100, 200])
    data = {"useful": useful, "noise": noise, "label": useful[:, 0], "split": split}
    blend, concat = (zoo.train(name, data=data, epochs=15) for name in ("blend", "concat"))
    assert blend.model.fusion.gates[1] < 0.1 < 0.7 < blend.model.fusion.gates[0]
    assert blend.metrics["test"]["mae"] < 0.6 * concat.metrics["test"]["mae"]
    assert zoo.load(blend.folder).fusion.gates.equal(blend.model.fusion.gates.cpu())


def test_a_pure_interaction_is_left_to_the_joint_expert():
    first, second = np.random.default_rng(0).normal(size=(2, 500, 1))
    data = {"a": first, "b": second, "label": np.where(first * second > 0, "same", "not")[:, 0]}
    run = zoo.train(data=data, epochs=10)
    assert run.metrics["test"]["accuracy"] > 0.9
    assert run.model.fusion.gates.argmax() == 2
