"""An ensemble predicts the weighted mean of its members, and is used as any saved model is."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import zoo
from helpers import arrays, saved, write_table
from zoo.errors import ZooError
from zoo.model.ensemble import MAX_MEMBERS
from zoo.model.sharpening import Sharpening

WEIGHTS = [0.5, 0.3, 0.2]


def composed(data, seed=0, **settings):
    return zoo.compose("concat", data=data, overrides={"train.seed": seed, **settings})


@pytest.fixture
def file():
    data = saved(arrays())
    views = [["text", "audio", "vision"], ["audio"], ["vision", "audio"]]
    members = [composed(data, k, **{"data.modalities": view}) for k, view in enumerate(views)]
    ensemble = zoo.Ensemble(members, WEIGHTS, members[0].target)
    ensemble.seen = members[0].seen
    zoo.save(ensemble, "e.safetensors")
    return members


def test_a_saved_ensemble_predicts_the_weighted_mean(file, cli):
    expected = sum(w * m.predict("data.npz").scores for w, m in zip(WEIGHTS, file, strict=True))
    np.testing.assert_allclose(zoo.predict("e.safetensors", "data.npz").scores, expected, atol=1e-5)
    scores = cli("evaluate", "e.safetensors", "--data", "data.npz", "--json").json
    errors = np.abs(expected[:, 0] - arrays()["label"])[arrays()["split"] == "test"]
    assert scores["mae"] == pytest.approx(errors.mean(), abs=1e-5)
    only = {"data.modalities": ["text"]}
    assert zoo.evaluate("e.safetensors", "data.npz", overrides=only)["mae"] != scores["mae"]


def test_explaining_an_ensemble_of_copies_explains_the_model():
    model = composed(saved(arrays(30, widths={"a": 2, "b": 3})))
    twice = zoo.Ensemble([model, model], [1, 3], model.target)
    one, both = (zoo.explain(own, "data.npz") for own in (model, twice))
    for name, values in one.samples.items():
        if name.startswith("shapley"):
            np.testing.assert_allclose(both.samples[name], values, atol=1e-5)
    for harm, curves in one.results["robustness"].items():
        assert both.results["robustness"][harm]["scores"]["a"] == pytest.approx(
            curves["scores"]["a"], abs=1e-5
        )


def test_members_read_a_text_and_a_table_each_in_its_own_form(tiny_bert):
    rng, words = np.random.default_rng(0), ["a", "fine", "film", "dull", "not", "all"]
    columns = {
        "text": [" ".join(rng.choice(words, 7)) for _ in range(60)],
        "colour": [f"c{k}" for k in rng.integers(14, size=60)],
        "size": rng.random(60),
        "label": rng.choice(["yes", "no"], 60),
    }
    data, frozen = write_table("t.csv", columns), {"name": "hf", "model": tiny_bert, "frozen": True}
    members = [
        composed(data, 0, **{"data.extractors.text": {"name": "hf-text", "model": tiny_bert}}),
        composed(data, 1, **{"model.encoders.text": frozen, "data.test_fraction": 0.6}),
        composed(data, 2, **{"model.encoders.text": frozen}),
    ]
    bolder = [Sharpening(), Sharpening(), Sharpening(2, (0.5, 0.5))]
    zoo.save(zoo.Ensemble(members, WEIGHTS, members[0].target, bolder), "e.safetensors")
    ensemble = zoo.load("e.safetensors")
    assert list(ensemble.other_forms[0].inputs) == list(ensemble.schema.inputs)
    each = np.stack([member.predict(data).scores for member in members])
    each[2] = each[2] ** 2 / (each[2] ** 2).sum(axis=1, keepdims=True)
    expected = np.tensordot(WEIGHTS, each, 1)
    np.testing.assert_allclose(ensemble.predict(data).scores, expected, atol=1e-5)
    shapes = [tuple(tensor.shape) for tensor in load_file("e.safetensors").values()]
    assert shapes.count((400, 16)) == 1  # the word embeddings of the shared network
    assert zoo.explain(ensemble, data).results["shapley"].keys() == {"text", "table"}


def test_what_needs_one_model_refuses_an_ensemble(file):
    for given in ("e.safetensors", zoo.load("e.safetensors")):
        for attempt in (
            lambda own: zoo.export(own, "e.onnx"),
            lambda own: zoo.compress(own, "data.npz", ranks=2, output="c.safetensors"),
            lambda own: zoo.train(data="data.npz", init=own),
        ):
            with pytest.raises(ZooError, match="is an ensemble"):
                attempt(given)
    other = composed(saved(arrays() | {"label": np.resize(["x", "y"], 60)}, "classes.npz"))
    with pytest.raises(ZooError, match="same targets"):
        zoo.Ensemble([file[0], other], [1, 1], other.target)


@pytest.mark.parametrize(
    "damage",
    [
        lambda facts: facts.update(members=facts["members"] * MAX_MEMBERS),
        lambda facts: facts.update(members=[]),
        lambda facts: facts["members"][0].update(members=[]),
        lambda facts: facts["members"][0].update(weight=-1),
        lambda facts: facts["members"][0]["tensors"].update(more="shared.0"),
        lambda facts: facts["members"][0]["tensors"].update(more="nowhere"),
        lambda facts: facts["members"][0].update(sharpening={"power": 2}),
        lambda facts: facts["target"].update(names=["a", "b"]),
    ],
)
def test_a_damaged_ensemble_is_refused(file, damage):
    with safe_open("e.safetensors", "pt") as opened:
        facts = json.loads(opened.metadata()["fusion_zoo"])
    damage(facts)
    save_file(load_file("e.safetensors"), Path("d.safetensors"), {"fusion_zoo": json.dumps(facts)})
    with pytest.raises(ZooError, match="damaged"):
        zoo.load("d.safetensors")
