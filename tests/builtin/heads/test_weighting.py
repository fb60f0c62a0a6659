"""Class weights and focal loss."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import arrays
from zoo import ZooError
from zoo.interfaces import Target
from zoo_plugins.heads.classification import Classification
from zoo_plugins.heads.multilabel import Multilabel

CLASSES = Target.of("classification", ("label",), classes=("a", "b", "c", "unseen"))
LABELS = Target.of("multilabel", ("a", "b", "never"))
WEIGHTS = st.sampled_from([None, "balanced", {"b": 3.0}, {"a": 0.5, "b": 2.0}])
FOCAL = st.sampled_from([0.0, 0.5, 2.0])


@given(WEIGHTS, FOCAL, st.sampled_from([0.0, 0.2]))
def test_the_classification_loss_equals_a_sum_over_samples(weights, focal, smoothing):
    head = Classification(2, CLASSES, weights=weights, focal=focal, smoothing=smoothing)
    head.prepare(torch.tensor([0, 0, 0, 0, 1, 2]))
    weight = {"a": 0.5, "b": 2, "c": 2} if weights == "balanced" else weights or {}
    logits, labels, total = 3 * torch.randn(7, 4), torch.arange(7) % 4, 0
    for row, label in zip(logits.softmax(dim=1).tolist(), labels, strict=True):
        for number, p in enumerate(row):
            wanted = smoothing / 4 + (1 - smoothing) * (number == int(label))
            total -= weight.get(CLASSES.classes[label], 1) * wanted * (1 - p) ** focal * math.log(p)
    assert head.loss(logits, labels).item() == pytest.approx(total / 7, rel=1e-4)


@given(WEIGHTS, FOCAL)
def test_the_multilabel_loss_equals_a_sum_over_answers(weights, focal):
    head = Multilabel(2, LABELS, weights=weights, focal=focal)
    head.prepare(torch.tensor([[1.0, 1, 0], [0, 1, 0], [0, 1, 0], [0, 0, 0]]))
    weight = {"a": 3, "b": 1 / 3} if weights == "balanced" else weights or {}
    logits, labels, total = 2 * torch.randn(5, 3), torch.randint(2, (5, 3)).float(), 0
    for row, truth in zip(logits.double().sigmoid().tolist(), labels, strict=True):
        for name, p, present in zip(LABELS.names, row, truth, strict=True):
            right, counts = (p, weight.get(name, 1)) if present else (1 - p, 1)
            total -= counts * (1 - right) ** focal * math.log(right)
    assert head.loss(logits, labels).item() == pytest.approx(total / 15, rel=1e-4)


def test_certain_answers_have_finite_gradients():
    for head, labels in (
        (Classification(2, CLASSES, focal=0.5), torch.tensor([0, 1])),
        (Multilabel(2, LABELS, focal=0.5), torch.eye(2, 3)),
    ):
        logits = (400 * torch.eye(1, head.target.outputs) - 200).repeat(2, 1).requires_grad_()
        head.loss(logits, labels).backward()
        assert logits.grad.isfinite().all()


@pytest.mark.parametrize(("head", "target"), [(Classification, CLASSES), (Multilabel, LABELS)])
def test_only_fitted_weights_are_saved_and_a_wrong_name_is_refused(head, target):
    plain = {"linear.weight", "linear.bias"}
    assert set(head(2, target, focal=2).state_dict()) == plain
    assert set(head(2, target, weights="balanced").state_dict()) == plain | {"weights"}
    with pytest.raises(ZooError, match=r"`weights`.*'bb'"):
        head(2, target, weights={"bb": 2})


@pytest.mark.parametrize("task", ["classification", "multilabel"])
@pytest.mark.parametrize("balanced", [True, False])
def test_weights_replace_the_rule_for_rare_classes(task, balanced):
    data = arrays(200)
    data["label"] = (data["label"] + np.random.default_rng(1).normal(size=200) > 1.6).astype(int)
    weights = "balanced" if balanced else {"1" if task == "classification" else "label": 8}
    plain, weighted = (
        zoo.train("concat", data=data, head={"name": task, "weights": w}, epochs=8)
        for w in (None, weights)
    )
    assert plain.model.target.shares
    before, after = (zoo.predict(run.folder, data).scores for run in (plain, weighted))
    assert after[:, -1].mean() > before[:, -1].mean() + 0.05
    answers = zoo.load(weighted.folder).target.decide(after)
    np.testing.assert_array_equal(answers.ravel(), after[:, -1] > 0.5)
    assert zoo.evaluate(weighted.folder, data) == pytest.approx(weighted.metrics["test"], abs=1e-5)
