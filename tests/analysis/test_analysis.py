"""Explaining, compressing, exporting and sharing a trained model."""

import json
import math
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import arrays, catalog_with, read_csv, saved
from zoo import ZooError
from zoo.analysis import onnx_export
from zoo.analysis.shapley import shapley
from zoo.interfaces import Stream
from zoo.training.objective import drop_modalities
from zoo_plugins.fusions.df import DeepFusion


def game(seed):
    def worth(names):
        return np.random.default_rng([seed, *sorted(map(ord, names))]).normal(size=2)

    return worth


@given(st.integers(1, 5), st.integers(0, 99))
def test_exact_shapley_values_average_over_all_orders(count, seed):
    players, worth = "abcde"[:count], game(seed)
    gains = [
        [worth(o[: o.index(p) + 1]) - worth(o[: o.index(p)]) for p in players]
        for o in permutations(players)
    ]
    np.testing.assert_allclose(shapley(players, worth), np.mean(gains, axis=0), atol=1e-12)


def test_sampled_shapley_values_add_up_and_are_exact_for_pairwise_games():
    players = "abcdefghi"
    np.testing.assert_allclose(
        shapley(players, game(0)).sum(axis=0), game(0)(players) - game(0)(())
    )
    values = shapley(
        players, lambda names: np.array(3.0 * ("a" in names) + ("b" in names and "c" in names))
    )
    np.testing.assert_allclose(values, [3, 0.5, 0.5, 0, 0, 0, 0, 0, 0], atol=1e-12)


def test_explain_credits_the_modality_that_matters(cli):
    data = arrays(300, widths={"text": 3, "audio": 3})
    data["audio"] = arrays(300, seed=9, widths={"audio": 3})["audio"]
    run = zoo.train("hoidp", data=saved(data), epochs=8)
    results = cli("explain", run.folder, "--data", "data.npz", "-o", "why", "--json").json
    full, none = results["subsets"][0]["score"], results["subsets"][-1]["swapped"]
    assert full == pytest.approx(run.metrics["test"]["mae"], abs=1e-5)
    gains = {name: own["score"] for name, own in results["shapley"].items()}
    assert sum(gains.values()) == pytest.approx(none - full)
    assert gains["text"] > 5 * abs(gains["audio"])
    assert np.mean(
        [float(r["shapley_score.text"]) for r in read_csv("why/samples.csv")]
    ) == pytest.approx(gains["text"])
    for curve in results["robustness"].values():
        assert curve["scores"]["text"][0] == full < curve["scores"]["text"][-1]
    without_audio = results["robustness"]["missing modalities"]["scores"]["audio"][-1]
    assert [s["score"] for s in results["subsets"] if s["modalities"] == ["text"]] == [
        without_audio
    ]
    assert (
        "already exists"
        in cli("explain", run.folder, "--data", "data.npz", "-o", "why", fails=True).err
    )
    assert zoo.explain(run.folder, "data.npz").results["robustness"] == results["robustness"]


def test_hoidp_shows_its_error_and_size_over_ranks_and_iterations():
    results = zoo.explain(zoo.compose("hoidp", data=arrays()), arrays(), split="all").results
    by_rank = results["profile"]["Over ranks"]
    assert (np.diff(by_rank["error rate δ"]) < 1e-6).all()
    assert by_rank["reduction ratio ξ"] == sorted(by_rank["reduction ratio ξ"])
    by_iteration = results["profile"]["Over iterations, at the model's ranks"]["error rate δ"]
    assert by_iteration[-1] <= by_iteration[0]


def test_efnn_shows_its_most_and_least_entangled_samples_with_their_text():
    data = arrays() | {"transcript": np.array([f"<script>{row}</script>" for row in range(60)])}
    data["label"] = np.resize(["$a$", "b"], 60)
    data["audio_lengths"][4] = 0
    found = zoo.explain(zoo.compose("efnn", data=data), data)
    entropy, values = (
        found.results["diagnostics"]["entropy.text+audio"],
        found.samples["entropy.text+audio"],
    )
    assert np.isnan(values[0])
    assert (
        0
        < entropy["least"][0]["value"]
        == np.nanmin(values)
        < entropy["most"][0]["value"]
        < math.log(32)
    )
    assert entropy["most"][0]["text"] == f"<script>{entropy['most'][0]['id']}</script>"
    page = (found.folder / "report.html").read_text(encoding="utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


class Measures(DeepFusion):
    def diagnostics(self, streams):
        return {"norm": streams["m0"].values.norm(dim=(1, 2))}


def test_a_third_partys_diagnostics_appear_and_many_modalities_are_sampled():
    data = arrays(30, widths={f"m{number}": 2 for number in range(7)})
    model = zoo.compose(
        "measures",
        data=data,
        overrides={"model.default_encoders.sequence": "identity"},
        catalog=catalog_with(("fusion", "measures", Measures)),
    )
    results = zoo.explain(model, data).results
    assert (list(results["diagnostics"]), results["method"]) == (["norm"], "from 32 sampled orders")


def test_modalities_are_dropped_at_the_rate_and_never_all():
    streams = {name: Stream.of(torch.zeros(5000, 2, 1)) for name in "abcd"}
    kept = torch.stack([s.lengths for s in drop_modalities(streams, 0.3).values()])
    assert (kept == 0).float().mean() == pytest.approx(0.3 - 0.3**4, abs=0.01)
    assert kept.any(dim=0).all()


@pytest.fixture
def tfn():
    overrides = {"model.default_encoders.sequence": {"hidden": 6, "norm": False}}
    return zoo.train("tfn", data=saved(arrays(150)), epochs=4, overrides=overrides)


@pytest.mark.parametrize("goal", [{"error": 0}, {"ranks": 7}])
def test_at_full_rank_a_compressed_tfn_predicts_the_same(tfn, goal):
    zoo.compress(tfn.folder, "data.npz", **goal, curve=(), output="small.safetensors")
    small = zoo.load("small.safetensors")
    assert small.config.model.fusion["name"] == "hoidp"
    np.testing.assert_allclose(
        small.predict("data.npz").scores, tfn.model.predict("data.npz").scores, atol=1e-5
    )


def test_compression_meets_its_error_rate_and_saves_what_it_scored(tfn, cli):
    arguments = [
        "compress",
        tfn.folder,
        "--data",
        "data.npz",
        "--error",
        0.3,
        "--force",
        "-o",
        "small.safetensors",
    ]
    plain, tuned = (cli(*arguments, "--epochs", epochs, "--json").json for epochs in (0, 3))
    assert 0 < plain["compressed"]["error"] <= 0.3
    assert plain["compressed"]["fusion_parameters"] < plain["original"]["fusion_parameters"] / 2
    assert zoo.evaluate("small.safetensors", "data.npz") == pytest.approx(
        tuned["compressed"]["test"], abs=1e-5
    )
    sizes = [row["fusion_parameters"] for row in plain["curve"]]
    assert sizes == sorted(sizes, reverse=True)
    assert not any("test" in row for row in plain["curve"])
    assert "fusion size" in cli(*arguments).out


def test_fine_tuning_wins_back_what_compression_lost(tfn):
    plain, tuned = (
        zoo.compress(tfn.folder, "data.npz", ranks=1, epochs=epochs, curve=()) for epochs in (0, 20)
    )
    before, after = (zoo.evaluate(own.model, "data.npz")["mae"] for own in (plain, tuned))
    assert after < 0.9 * before
    assert [own.results["compressed"]["fine_tuned"] for own in (plain, tuned)] == [False, True]


def test_fine_tuning_that_hurts_validation_is_undone(tfn):
    data = arrays(150)
    data["label"] = np.where(data["split"] == "train", -data["label"], data["label"])
    plain, tuned = (zoo.compress(tfn.folder, data, error=0, epochs=n, curve=()) for n in (0, 3))
    assert not tuned.results["compressed"]["fine_tuned"]
    torch.testing.assert_close(tuned.model.state_dict(), plain.model.state_dict(), rtol=0, atol=0)


def test_a_broken_fusion_of_a_third_party_does_not_stop_compression(tfn):
    gone = type("Gone", (), {"__module__": "no_such_package"})
    catalog = catalog_with(("fusion", "gone", gone), ("fusion", "odd", Path))
    with pytest.warns(zoo.ZooWarning, match="'gone' is passed over"):
        small = zoo.compress(zoo.load(tfn.folder, catalog=catalog), "data.npz", ranks=2, curve=())
    assert small.model.config.model.fusion["name"] == "hoidp"


def test_compression_refuses_what_it_cannot_do(tfn):
    with pytest.raises(ZooError, match="These can be compressed: tfn"):
        zoo.compress(zoo.compose("df", data="data.npz"), "data.npz", error=0.1)
    for goal in (
        {},
        {"error": 11.9},
        {"error": 0.1, "ranks": 2},
        {"ranks": 0},
        {"ranks": {"txt": 2}},
    ):
        with pytest.raises(ZooError):
            zoo.compress(tfn.folder, "data.npz", **goal)
    with pytest.raises(ZooError, match="no labelled train rows"):
        zoo.compress(tfn.folder, arrays(split=False), error=0.1)


@pytest.mark.parametrize("name", ["hoidp", "efnn", "tfn", "lmf", "mfn", "marn", "df"])
def test_an_exported_model_predicts_raw_data_as_torch_does(name, cli):
    import onnxruntime

    # Longer than the steps that `tcn` averages down to, and than those of the traced example.
    data = arrays(20, widths={"text": 3, "audio": 2}, steps=45) | {
        "pose": np.eye(20, 2, dtype=np.float32)
    }
    data |= {"label": np.resize(["x", "y", "z"], 20), "text": 50 + 10 * data["text"]}
    data["text"][1, 0, 0], data["text_lengths"][2] = np.nan, 0
    cell = {"lmf": "lstm", "df": "gru"}.get(name)
    encoders = {"text": {"name": cell, "bidirectional": True, "layers": 2}} if cell else {}
    # Each `tcn` takes seconds to export, so only hoidp's text has one.
    encoders |= {"audio": "cnn"} if name in ("hoidp", "tfn", "lmf", "df") else {}
    encoders |= {"tfn": {"text": "cnn"}, "efnn": {"text": "coarse"}}.get(name, {})
    zoo.save(model := zoo.compose(name, data=data, encoders=encoders), "model.safetensors")
    facts = cli("export", "model.safetensors", "-o", "model.onnx", "--json").json
    assert facts["inputs"]["text"]["shape"] == ["batch", "text_steps", 3]
    assert facts["latency_ms"].keys() == {"torch", "onnxruntime"}
    session = onnxruntime.InferenceSession("model.onnx")
    feed = {key: (data | {"pose_lengths": np.ones(20, int)})[key] for key in facts["inputs"]}
    np.testing.assert_allclose(session.run(None, feed)[0], model.predict(data).scores, atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["fusion_zoo"])["classes"] == [
        "x",
        "y",
        "z",
    ]
    assert b"site-packages" not in Path("model.onnx").read_bytes()


def test_large_weights_go_into_a_second_file_that_follows_the_first(monkeypatch):
    import onnxruntime

    data = {name: np.eye(20, 30, dtype=np.float32) for name in "ab"} | {
        "label": np.arange(20.0) / 3
    }
    model, weights = zoo.compose("df", data=data), Path("model.onnx.data")
    with monkeypatch.context() as patch:
        patch.setattr(onnx_export, "MAX_INLINE_BYTES", 0)
        weights.write_text("mine")
        with pytest.raises(ZooError, match="not as zoo wrote it"):
            zoo.export(model, "model.onnx", force=True)
        weights.unlink()
        for force in (False, True):
            assert zoo.export(model, "model.onnx", force=force)["weights"] == str(weights)
    feed = {name: data[name] for name in "ab"} | {f"{n}_lengths": np.ones(20, int) for n in "ab"}
    found = onnxruntime.InferenceSession("model.onnx").run(None, feed)[0]
    np.testing.assert_allclose(found, model.predict(data).scores, atol=1e-4)
    assert weights.stat().st_size > 4000
    zoo.export(model, "model.onnx", force=True)
    assert list(Path().iterdir()) == [Path("model.onnx")]


class Branches(DeepFusion):
    def forward(self, streams):
        return super().forward(streams) * (2 if streams["text"].values.sum() > 0 else 1)


def test_a_model_that_cannot_be_exported_is_refused():
    catalog, encoders = catalog_with(("fusion", "branches", Branches)), {"text": "identity"}
    with pytest.raises(ZooError, match="cannot be exported"):
        zoo.export(
            zoo.compose(
                "branches",
                data=arrays(widths={"text": 2, "b": 2}),
                encoders=encoders,
                catalog=catalog,
            ),
            "model.onnx",
        )
    assert not list(Path().iterdir())


def test_a_hub_repository_loads_and_a_run_has_a_model_card(tfn, monkeypatch, cli):
    import huggingface_hub

    def download(repository, name, revision):
        if (repository, name, revision) != ("lab/model", "model.safetensors", "v1"):
            raise OSError("404")
        return str(tfn.folder / name)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    scores = cli("evaluate", "hf://lab/model@v1", "--data", "data.npz", "--json").json
    assert scores == pytest.approx(tfn.metrics["test"])
    assert "Cannot fetch" in cli("evaluate", "hf://lab/other", "--data", "data.npz", fails=True).err
    card = (tfn.folder / "MODEL_CARD.md").read_text(encoding="utf-8")
    assert f"{scores['mae']:.3f}" in card
    assert "| text | a sequence of width 5 | tcn |" in card


def test_predict_takes_lists_of_arrays(tfn):
    data = arrays(4)
    lists = {
        name: [a[:n] for a, n in zip(data[name], data[f"{name}_lengths"], strict=True)]
        for name in tfn.model.inputs
    }
    np.testing.assert_array_equal(
        np.asarray(tfn.model.predict(lists)), tfn.model.predict(data).values
    )
