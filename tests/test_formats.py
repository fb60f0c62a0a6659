"""Files of each released format keep opening. Add to tests/formats; never regenerate it."""

import json

import numpy as np
import pytest

import zoo
from helpers import ROOT, read_csv

FORMATS = ROOT / "tests/formats"


@pytest.mark.parametrize("version", [1])
def test_a_run_and_its_converted_data_give_their_recorded_results(version):
    run, data = (
        FORMATS / f"synthetic-run-{version}",
        FORMATS / f"synthetic-data-{version}.safetensors",
    )
    recorded = json.loads((run / "metrics.json").read_text())["test"]
    assert zoo.evaluate(run, data) == pytest.approx(recorded, abs=1e-5)
    expected = [float(row["probability_calm"]) for row in read_csv(run / "predictions.csv")]
    np.testing.assert_allclose(
        zoo.predict(run, data, split="test").scores[:, 1], expected, atol=1e-5
    )
    assert zoo.compose(run / "config.yaml", data=data).inputs == zoo.load(run).inputs
