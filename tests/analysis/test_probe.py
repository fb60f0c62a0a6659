from functools import partial

import numpy as np
import pytest

import zoo
from helpers import arrays
from zoo.analysis import probe, robustness


@pytest.mark.parametrize("name", ["blend", "lmf"])
def test_vectors_that_are_encoded_once_predict_as_whole_passes_do(name, monkeypatch):
    data = arrays(20)
    data["audio_lengths"][3], data["audio"][3] = 0, 0
    model, passes = zoo.compose(name, data=data), []
    model.encoder_of["text"].register_forward_hook(lambda *_: passes.append(1))
    seeds = {own: [0, number] for number, own in enumerate(model.inputs)}

    def answers():
        passes.clear()
        own = probe.Probe(model, zoo.load_data(data), np.zeros((20, 1)), 0)
        subsets = [["text"], ["audio", "vision"], own.names]
        found = [way(names) for way in (own.given, own.alone) for names in subsets]
        for harm in robustness.LEVELS:
            spoil = partial(robustness._spoil, harm, 0.5, seeds)
            found += [own.predict(names, spoil) for names in subsets]
        return found, len(passes)

    found, few = answers()
    monkeypatch.setattr(probe, "_member", probe._Member)
    expected, many = answers()
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert few < many / 4
