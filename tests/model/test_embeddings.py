"""`zoo predict --embeddings` and `--plot`."""

from pathlib import Path

import numpy as np
import pytest
import torch

import zoo
from helpers import arrays, saved
from zoo.model.ensemble import Ensemble


@pytest.fixture
def data():
    data = arrays(25, widths={"text": 3, "fused": 2})
    data["fused_lengths"][3] = 0
    return data | {"label": np.where(data["label"] > 0, "up", "$down$")}


def test_the_vectors_are_those_behind_the_predictions_in_their_order(cli, data):
    model, source = zoo.compose("concat", data=data), saved(data)
    zoo.save(model, "model.safetensors")
    command = ["predict", "model.safetensors", "--data", source, "--batch-size", 4]
    assert cli(*command, "--embeddings", "e.npz").out == cli(*command).out
    found = dict(np.load("e.npz"))
    assert list(found) == ["id", "fused", "text", "modality.fused"]
    predictions = model.predict(source)
    assert found["id"].tolist() == predictions.ids.tolist()
    with model.evaluating():
        again = model.head.predict(model.head(torch.from_numpy(found["fused"])))
    np.testing.assert_allclose(again, predictions.scores, atol=1e-5)
    np.testing.assert_allclose(found["fused"], np.hstack(list(found.values())[2:]), atol=1e-6)
    assert found["modality.fused"].any(axis=1).tolist() == (np.arange(25) != 3).tolist()
    tested = zoo.embed(model, source, split="test")
    np.testing.assert_allclose(tested.vectors["text"], found["text"][4::5], atol=1e-5)
    assert (tested.meaning, tested.colours.tolist()) == ("label", data["label"][4::5].tolist())
    unlabelled = {key: value for key, value in data.items() if key != "label"}
    assert zoo.embed(model, unlabelled).meaning == "prediction"


def test_force_replaces_zoos_own_files_and_no_others(cli, data):
    model = zoo.compose("concat", data=data, overrides={"data.modalities": ["text"]})
    zoo.save(model, "model.safetensors")
    command = ["predict", "model.safetensors", "--data", saved(data), "--split", "test"]
    for flag, name in (
        ("--embeddings", "e.npz"),
        *(("--plot", f"e.{f}") for f in ("svg", "pdf", "png")),
    ):
        cli(*command, flag, name)
        assert "replace it with --force" in cli(*command, flag, name, fails=True).err
    cli(*command, "--embeddings", "e.npz", "--plot", "e.svg", "--force")
    assert "> $down$</text>" in Path("e.svg").read_text(encoding="utf-8")
    for flags, message in (
        (["--embeddings", "data.npz"], "input"),
        (["--embeddings", saved(data, "mine.npz")], "not as zoo wrote it"),
        (["--plot", "e.jpg"], ".svg or .pdf or .png"),
        (["--embeddings", "e.npz", "-o", "e.npz"], "of their own"),
    ):
        assert message in cli(*command, *flags, "--force", fails=True).err


def test_an_ensembles_members_stand_side_by_side(data):
    members = [zoo.compose(name, data=data) for name in ("concat", "df")]
    ensemble = Ensemble(members, [1, 2], members[0].target)
    whole, *each = (zoo.embed(model, data, split="test") for model in (ensemble, *members))
    np.testing.assert_allclose(
        whole.predictions.scores, ensemble.predict(data, split="test").scores
    )
    for name, vectors in whole.vectors.items():
        np.testing.assert_allclose(vectors, np.hstack([e.vectors[name] for e in each]), atol=1e-6)
