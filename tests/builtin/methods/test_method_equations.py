"""Each method against a slow, obvious version of its equations, with absent modalities."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from helpers import arrays
from zoo.model.experiment import prepare
from zoo.plugins.catalog import default_catalog
from zoo.training.run import make_trainer

BATCHES = np.arange(36).reshape(3, 12)


def data(labels="numbers"):
    found = arrays()
    found["audio_lengths"][::4] = found["text_lengths"][1::7] = 0
    classes = np.array(["low", "mid", "high"])[np.digitize(found["label"], [-0.5, 0.5])]
    return found | {"label": classes} if labels == "classes" else found


def around(name, found, **options):
    """The method, and a function from numbers of training rows to their step."""
    overrides = {"train.methods": {name: options}, "train.device": "cpu"}
    trainer = make_trainer(prepare("df", found, overrides, default_catalog()))
    objective = trainer.objective.eval()

    def step(numbers):
        rows = trainer.rows[numbers]
        return objective.step(trainer.batcher.take(rows), torch.from_numpy(rows))

    return objective.each_method[0], step


def having(step, *names):
    return [i for i in range(len(step.rows)) if all(step.encoded[n].lengths[i] for n in names)]


def assert_same(terms, slow, method):
    """In their values, and in the gradients that the encoders get."""
    assert_close(terms, slow, rtol=1e-3, atol=1e-4)
    weights = [p for e in method.setup.encoders.values() for p in e.parameters()]
    gradients = [
        torch.autograd.grad(sum(t.values()), weights, retain_graph=True) for t in (terms, slow)
    ]
    assert_close(*gradients, rtol=1e-2, atol=1e-4)


def test_unimodal_learns_each_modalitys_own_labels_where_there_are_any():
    found = data()
    found["label_audio"] = np.where(np.arange(60) % 3, -found["label"], np.nan)
    method, step_of = around("unimodal", found, weight=0.7)
    step, slow = step_of(BATCHES[1]), {}
    train = found["split"] == "train"
    for name, head in method.head_of.items():
        own = found.get(f"label_{name}", found["label"])
        labels = np.where(np.isnan(own), found["label"], own)[train][BATCHES[1]]
        errors = [abs(head(step.vectors[name][i])[0] - labels[i]) for i in having(step, name)]
        slow[name] = 0.7 * sum(errors) / head.scale[0] / 12
    assert_same(method.losses(step), slow, method)


def test_self_mm_over_three_epochs():
    method, step_of = around("self-mm", data(), neutral=0, limit=3)
    y, names = method.setup.labels[:, 0].tolist(), list(method.setup.widths)
    labels, stored = ({b: start() for b in ["f", *names]} for start in (y.copy, dict))

    def delta(branch, features):
        low, high = (
            torch.stack([f for row, f in stored[branch].items() if sign * labels[branch][row] > 0])
            for sign in (-1, 1)
        )
        to_low, to_high = (features - low.mean(0)).norm(), (features - high.mean(0)).norm()
        return float((to_low - to_high) / (to_high + 1e-8))

    for n in (1, 2, 3):
        method.before_epoch(n - 1, iter(()))
        for rows in BATCHES:
            step, slow, moved, seen = step_of(rows), {}, [], []
            for name, branch, output in zip(names, method.branches, method.outputs, strict=True):
                slow[name] = 0
                for i in having(step, name):
                    row, features = rows[i], branch(step.vectors[name][i])
                    own, truth = labels[name][row], y[row]
                    error = math.tanh(abs(own - truth)) * abs(output(features)[0] - own)
                    slow[name] += error / 12 / method.spread[0]
                    seen.append((name, row, features.detach()))
                    if n > 1:
                        m, f = delta(name, features.detach()), delta("f", step.fused[i].detach())
                        new = np.clip(truth * m / (f + 1e-8) / 2 + (truth + m - f) / 2, -3, 3)
                        moved.append((name, row, ((n - 1) * own + 2 * float(new)) / (n + 1)))
            assert_same(method.losses(step), slow, method)
            for name, row, label in moved:
                labels[name][row] = label
            for name, row, features in [*seen, *zip("f" * 12, rows, step.fused, strict=True)]:
                stored[name][row] = features.detach()
    for name in names:
        assert labels[name] != y
        assert method.memory_of[name].labels[:, 0].tolist() == pytest.approx(labels[name], abs=1e-3)


def test_self_mm_keeps_its_labels_while_one_side_is_empty():
    method, step_of = around("self-mm", data(), neutral=-50)
    for epoch in range(2):
        method.before_epoch(epoch, iter(()))
        assert not any(method.losses(step_of(np.arange(36))).values())
    assert method.memory_of["text"].labels.equal(method.fused.labels)


@settings(max_examples=5)
@given(st.sampled_from(["unimodal", "self-mm", "mmim", "ogm-ge", "supcon"]), st.integers(-9, 9))
def test_the_labels_scale_and_origin_change_no_term(name, power):
    found, courses = data(), []
    for labels in (found["label"], (found["label"] + 7) * 2.0**power):
        method, step_of = around(name, found | {"label": labels})
        for epoch in range(3):
            method.before_epoch(epoch, iter(()))
            terms = method.losses(step_of(np.arange(36)))
        courses.append(terms)
    assert_close(*courses, rtol=1e-3, atol=1e-4)


def test_mmim_over_two_batches():
    method, step_of = around("mmim", data(), alpha=0.2, beta=0.3, neutral=0)
    before = {}
    for rows in BATCHES[:2]:
        step, nce, lld, entropy = step_of(rows), 0, 0, 0
        z, y = step.vectors, step.labels[:, 0]
        for name, guess in zip(z, method.guesses, strict=True):
            present, guesses = having(step, name), guess(step.fused)
            for i in present:
                odds = {
                    j: torch.cosine_similarity(z[name][i], guesses[j], 0).exp() for j in present
                }
                nce -= (odds[i] / sum(odds.values())).log() / 12
        for name, q, h in zip(method.others, method.likelihoods, method.entropies, strict=True):
            paired = having(step, name, "text")
            for i in paired:
                deviation = torch.tanh(q.variance(z["text"][i]) / 2).exp()
                density = torch.distributions.Normal(q.mean(z["text"][i]), deviation)
                lld += 16 * (density.log_prob(z[name][i]) + math.log(2 * math.pi) / 2).mean() / 12
            for sign in (-1, 1):
                now = [h.project(z[name][i]).tanh() for i in paired if sign * y[i] > 0]
                points = torch.stack(now + before.get((name, sign), []))
                before[name, sign] = [point.detach() for point in now]
                if len(points) > 1:
                    entropy += (points.T.cov(correction=0) + 1e-3 * torch.eye(4)).logdet() / 4
        slow = {"contrast": 0.2 * nce, "likelihood": -0.3 * lld, "entropy": -0.3 * entropy}
        assert_same(method.losses(step), slow, method)


def test_mmim_fits_its_gaussians_before_an_epoch_and_only_then():
    method, step_of = around("mmim", data())
    with torch.no_grad():
        steps = [step_of(rows) for rows in BATCHES]
    before = method.losses(steps[0])["likelihood"]
    method.before_epoch(0, iter(steps * 5))
    assert method.losses(steps[0])["likelihood"] < before - 0.01
    assert not any(p.requires_grad for p in method.likelihoods.parameters())


@pytest.mark.parametrize("labels", ["classes", "numbers"])
def test_ogm_slows_the_leading_encoders_over_the_batches_of_an_update(labels):
    method, step_of = around("ogm-ge", data(labels), alpha=0.4, noise=False)
    encoders = method.setup.encoders
    scores = {name: [] for name in encoders}
    for step in map(step_of, BATCHES[:2]):
        sum(method.losses(step).values()).backward()
        for name, head in method.head_of.items():
            for i in having(step, name):
                output, truth = head(step.vectors[name][i]).detach(), step.labels[i]
                if labels == "classes":
                    scores[name].append(output.softmax(0)[truth])
                else:
                    scores[name].append(math.exp(-abs(output - truth) / method.spread))
    for weight in (p for encoder in encoders.values() for p in encoder.parameters()):
        assert weight.grad is None
        weight.grad = torch.ones_like(weight)
    method.after_backward()
    means, factors = {name: np.mean(own) for name, own in scores.items()}, []
    for name, encoder in encoders.items():
        ratio = means[name] / np.mean([mean for other, mean in means.items() if other != name])
        factors.append(1 - math.tanh(0.4 * ratio) if ratio > 1 else 1)
        for weight in encoder.parameters():
            assert_close(weight.grad, torch.full_like(weight, factors[-1]))
    assert min(factors) < max(factors) == 1


@pytest.mark.parametrize(("epoch", "deviation"), [(1, 3), (2, 0)])
def test_ges_noise_has_the_gradients_deviation_until_modulation_ends(epoch, deviation):
    method, _ = around("ogm-ge", data(), epochs=2)
    weight = max(method.setup.encoders["text"].parameters(), key=torch.numel)
    before = 3 * torch.randn_like(weight)
    weight.grad = before.clone()
    method.before_epoch(epoch, iter(()))
    method.after_backward()
    assert (weight.grad - before).std() == pytest.approx(deviation, rel=0.15)


@pytest.mark.parametrize("labels", ["classes", "numbers"])
def test_supcon(labels):
    method, step_of = around("supcon", data(labels), weight=0.5, temperature=0.2, bins=9)
    step, total = step_of(BATCHES[0]), 0
    every = method.setup.labels.flatten()
    classes = (every if labels == "classes" else every.argsort().argsort() // 4)[BATCHES[0]]
    points = method.project(step.fused)
    for i in range(12):
        others = [j for j in range(12) if j != i]
        odds = {j: (torch.cosine_similarity(points[i], points[j], 0) / 0.2).exp() for j in others}
        partners = [j for j in others if classes[j] == classes[i]]
        total -= sum((odds[j] / sum(odds.values())).log() / len(partners) for j in partners)
    assert_same(method.losses(step), {"contrast": 0.5 * total / 12}, method)
