"""A sub-word gets the step of its word."""

import numpy as np
import pytest
import torch

import zoo
from zoo.model.feeding import make_batcher

TEXTS = ["not, all fine.", "a film", "", "dull-dull film a"]
# The word of each token, between two special ones.
WORDS = [[0, 0, 1, 2, 2], [0, 1], None, [0, 0, 0, 1, 2]]


def data():
    audio = [
        np.arange(len(text.split()) or 4)[:, None] + 1.0 + row for row, text in enumerate(TEXTS)
    ]
    return {
        "text": np.array(TEXTS),
        "audio": audio,
        "label": np.arange(4) + 0.5,
        "split": ["train", "train", "train", "valid"],
    }


def composed(tiny_bert, overrides=None, **options):
    encoders = {"text": {"name": "hf", "model": tiny_bert, **options}}
    return zoo.compose("ef-lstm", data=data(), encoders=encoders, overrides=overrides).eval()


def aligned_audio(model, precompute=False):
    batch = make_batcher(model, zoo.load_data(data()), precompute).take(np.arange(4))
    with torch.no_grad():
        values, lengths = model.encode(*batch)["audio"]
    return [steps[:length, 0].tolist() for steps, length in zip(values, lengths, strict=True)]


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"max_tokens": 5}])
def test_each_token_gets_its_words_step_and_special_tokens_get_none(tiny_bert, options):
    model = composed(tiny_bert, **options)
    normaliser, found = model.normaliser_of["audio"], aligned_audio(model, "frozen" in options)
    for steps, words, own in zip(data()["audio"], WORDS, found, strict=True):
        standard = (steps[:, 0] - normaliser.mean.item()) / normaliser.scale.item()
        expected = (
            standard
            if words is None
            else [0, *standard[words[: options.get("max_tokens", 9) - 2]], 0]
        )
        assert own == pytest.approx(list(expected), abs=1e-5)


def test_without_it_the_steps_are_stretched_over_all_tokens(tiny_bert):
    assert aligned_audio(composed(tiny_bert, {"model.adapter.words": False}))[0][0] != 0


def test_such_a_model_saves_predicts_without_text_and_exports(tiny_bert):
    zoo.save(model := composed(tiny_bert), "model.safetensors")
    expected = model.predict(data()).scores
    reloaded = zoo.predict("model.safetensors", data(), device="cpu")
    np.testing.assert_array_equal(reloaded.scores, expected)
    mute = model.predict({"audio": data()["audio"]}, overrides={"data.modalities": "audio"})
    assert mute.scores[2] == pytest.approx(expected[2], abs=1e-5)
    assert zoo.export(model, "model.onnx")["inputs"]["text"]["shape"][2] == 3
