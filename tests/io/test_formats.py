"""Files of each released format keep opening. Add to tests/formats; never regenerate it."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest

import zoo
from helpers import ROOT, read_csv
from mutations import mutate
from zoo import ZooError
from zoo.io import container
from zoo.io.yamlio import dump_yaml, read_yaml
from zoo.model.weights import as_arrays
from zoo.training.state import read_state

FORMATS = ROOT / "tests/formats"


def assert_same_scores(found, recorded):
    """Later versions report further scores."""
    assert {key: found[key] for key in recorded} == pytest.approx(recorded, abs=1e-5)


@pytest.mark.parametrize("version", [1, 2])
def test_a_run_and_its_converted_data_give_their_recorded_results(version):
    run, data = (
        FORMATS / f"synthetic-run-{version}",
        FORMATS / f"synthetic-data-{version}.safetensors",
    )
    recorded = json.loads((run / "metrics.json").read_text())["test"]
    assert_same_scores(zoo.evaluate(run, data), recorded)
    expected = [float(row["probability_calm"]) for row in read_csv(run / "predictions.csv")]
    np.testing.assert_allclose(
        zoo.predict(run, data, split="test").scores[:, 1], expected, atol=1e-5
    )
    assert zoo.compose(run / "config.yaml", data=data).inputs == zoo.load(run).inputs


def test_a_checkpoint_with_its_frozen_weights_apart_gives_its_recorded_results():
    recorded = json.loads((FORMATS / "synthetic-run-2/metrics.json").read_text())["test"]
    found = zoo.evaluate(FORMATS / "synthetic-apart-2", FORMATS / "synthetic-data-2.safetensors")
    assert_same_scores(found, recorded)


def test_an_ensemble_of_a_network_and_the_simple_models_gives_its_recorded_predictions():
    ensemble = zoo.load(FORMATS / "synthetic-ensemble-2/model.safetensors")
    recorded = read_csv(FORMATS / "synthetic-ensemble-2/predictions.csv")
    found = ensemble.predict(FORMATS / "synthetic-data-2.safetensors").scores[:, 1]
    np.testing.assert_allclose(found, [float(r["probability_calm"]) for r in recorded], atol=1e-5)
    with pytest.raises(ZooError, match="is an ensemble"):
        zoo.train(ensemble)


INTERRUPTED = FORMATS / "synthetic-interrupted-1"


@pytest.fixture
def interrupted(request):
    """It was stopped after two of five epochs. The `finished` files are from the same version's
    uninterrupted run."""
    version = getattr(request, "param", 1)
    shutil.copytree(FORMATS / f"synthetic-interrupted-{version}", ".", dirs_exist_ok=True)


@pytest.mark.parametrize("interrupted", [1, 2], indirect=True)
@pytest.mark.parametrize("older_keys", [False, True])
def test_an_interrupted_run_ends_where_its_own_release_did(interrupted, older_keys):
    if older_keys:  # as if these had been added since
        config = read_yaml(Path("run/config.yaml"))
        del config["train"]["clip"], config["model"]["encoders"]["text"]["kernel"]
        Path("run/config.yaml").write_text(dump_yaml(config))
    epochs = []
    run = zoo.train(output="run", resume=True, device="cpu", on_epoch=epochs.append)
    assert len(epochs) == 3
    for split, scores in json.loads(Path("finished-metrics.json").read_text()).items():
        assert {key: run.metrics[split][key] for key in scores} == pytest.approx(scores, abs=1e-4)
    found, expected = (
        {row["id"]: float(row["prediction"]) for row in read_csv(path)}
        for path in ("run/predictions.csv", "finished-predictions.csv")
    )
    assert found == pytest.approx(expected, abs=1e-4)


def test_a_state_whose_moments_do_not_fit_is_refused_before_a_step(interrupted):
    state = read_state(path := Path("run/resume.safetensors"))
    arrays = as_arrays(state.tensors) | {"optimiser/0/exp_avg": np.zeros(1, np.float32)}
    facts = {"history": state.history, "checksum": container.checksum(arrays, state.history)}
    container.write(path, "training state", arrays, facts)
    with pytest.raises(ZooError, match="does not fit the model"):
        zoo.train(output="run", resume=True)


def resume(path):
    shutil.rmtree("run")
    shutil.copytree(INTERRUPTED / "run", "run")
    path.replace("run/resume.safetensors")
    zoo.train(output="run", resume=True)


@pytest.mark.parametrize(
    ("use", "original", "count"),
    [
        (zoo.load, "synthetic-run-1/model.safetensors", 300),
        (zoo.load_data, "synthetic-data-1.safetensors", 300),
        (zoo.load, "synthetic-run-2/model.safetensors", 300),
        (zoo.load_data, "synthetic-data-2.safetensors", 1500),
        (resume, "synthetic-interrupted-1/run/resume.safetensors", 50),
    ],
)
def test_a_mutated_file_gives_a_result_or_a_clear_error(interrupted, use, original, count):
    content, refused = (FORMATS / original).read_bytes(), 0
    for seed in range(count):
        (path := Path(f"{seed}.safetensors")).write_bytes(mutate(random.Random(seed), content))
        try:
            use(path)
        except ZooError:
            refused += 1
    assert count / 3 < refused < count


def test_a_model_of_tables_reads_them_as_its_own_release_did():
    folder = FORMATS / "synthetic-tables-1"
    zoo.save(zoo.load(folder / "model.safetensors"), "again.safetensors")
    expected = [float(row["probability_7"]) for row in read_csv(folder / "predictions.csv")]
    recorded = json.loads((folder / "metrics.json").read_text())["test"]
    for saved in (folder / "model.safetensors", "again.safetensors"):
        found = zoo.predict(saved, folder / "tables").scores[:, 0]
        np.testing.assert_allclose(found, expected, atol=1e-5)
        assert_same_scores(zoo.evaluate(saved, folder / "tables"), recorded)
