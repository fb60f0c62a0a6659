from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import arrays, by_gradient, catalog_with
from zoo import ZooError
from zoo.model.experiment import prepare
from zoo.model.feeding import make_batcher
from zoo.plugins.catalog import default_catalog
from zoo.training.run import make_trainer
from zoo_plugins.fusions.concat import Concat

CATALOG = default_catalog()
SPECIAL = ("words", "bc-lstm", "dialogue-rnn", "cgru-utterances")
ENCODERS = [name for name in CATALOG.names("encoder") if name not in SPECIAL]
LABELS = {
    "regression": np.linspace(-1, 1, 15),
    "classification": np.resize(["a", "b"], 15),
    "multilabel": np.resize([[0, 1], [1, 1], [1, 0]], (15, 2)),
}


def data_for(encoder, task):
    data = arrays(15, widths={"text": 5, "audio": 3}) | {"label": LABELS[task]}
    if "raw_text" in CATALOG.load("encoder", encoder).reads:
        del data["text_lengths"]
        data["text"] = np.resize(["a fine film", "dull", "not bad at all", ""], 15)
    return data


def every_pair(encoders, fusions, heads):
    """Triples in which any two parts of different kinds meet."""
    return [
        (encoder, fusion, heads[(first + second) % len(heads)])
        for (first, encoder), (second, fusion) in product(enumerate(encoders), enumerate(fusions))
    ]


@pytest.mark.parametrize(
    ("encoder", "fusion", "head"),
    every_pair(ENCODERS, by_gradient("fusion"), CATALOG.names("head")),
)
def test_every_combination_trains_and_reloads(encoder, fusion, head, small):
    data = data_for(encoder, CATALOG.load("head", head).task)
    config = {
        "model": {
            "encoders": {"text": {"name": encoder, **small(encoder)}},
            "fusion": fusion,
            "head": head,
        }
    }
    trainer = make_trainer(prepare(config, data, {}, CATALOG))
    before = trainer.model.predict(data).scores
    trainer.run_epoch()
    after = trainer.model.predict(data).scores
    assert not np.array_equal(before, after)
    zoo.save(trainer.model, "model.safetensors")
    loaded = zoo.load("model.safetensors").to(trainer.model.device)
    np.testing.assert_array_equal(loaded.predict(data).scores, after)


@pytest.mark.parametrize("name", CATALOG.names("model"))
def test_a_registry_entry_predicts_alike_alone_in_a_batch_and_with_more_padding(name):
    data = arrays(20, steps=9) | {"pose": np.random.default_rng(0).normal(size=(20, 2))}
    del data["vision"], data["vision_lengths"]
    data["text_lengths"][::3] = 0
    data["audio_lengths"][::4] = 0
    model = zoo.compose(name, data=data)
    together = model.predict(data).scores
    np.testing.assert_allclose(model.predict(data, batch_size=1).scores, together, atol=1e-4)
    data["text"] = np.pad(data["text"], [(0, 0), (0, 500), (0, 0)], constant_values=np.nan)
    np.testing.assert_array_equal(model.predict(data).scores, together)


@pytest.mark.parametrize("fusion", ["concat", "efnn", "mfn"])
def test_an_absent_modality_reaches_the_fusion_as_zeros(fusion):
    data = arrays(20)
    data["audio_lengths"][0] = 0
    model = zoo.compose(fusion=fusion, encoders={"audio": "mlp"}, data=data)
    audio = model.encode(*make_batcher(model, zoo.load_data(data)).take(np.arange(2)))["audio"]
    assert audio.lengths[0] == 0
    assert not audio.values[0].any()
    assert audio.values[1].any()


def test_the_summary_shows_the_adapters_and_the_config_chooses_them():
    def adapters(model, **settings):
        overrides = {f"model.adapter.{key}": value for key, value in settings.items()}
        encoders = {
            "text": {"name": "lstm", "summary": "final", "bidirectional": False},
            "audio": {"name": "mlp", "pool": "mean"},
            "vision": "cnn",
        }
        summary = zoo.compose(
            {"model": {"fusion": model, "encoders": encoders, "adapter": {"pool": "auto"}}},
            data=arrays(),
            overrides=overrides,
        ).summary()
        return [encoder["adapter"] for encoder in summary["encoders"].values()]

    assert adapters("lmf") == ["pool: last", "none", "pool: max"]
    assert adapters("lmf", pool={"text": "mean"}) == ["pool: mean", "none", "pool: max"]
    assert adapters("mfn") == ["anchor", "repeat along text", "mean onto text"]
    assert adapters("mfn", anchor="vision", align="nearest")[0] == "nearest onto vision"


def test_a_vector_is_not_the_anchor_while_there_is_a_sequence():
    data = {"text": np.eye(20)} | arrays(20, widths={"audio": 3})
    assert zoo.compose("mfn", data=data).config.model.adapter.anchor == "audio"


@given(
    st.lists(
        st.sampled_from(["train", "type", "a.b", "forward", "näme", "0", "name"]),
        min_size=2,
        max_size=3,
        unique=True,
    )
)
def test_a_modality_may_have_any_name(names):
    data = arrays(15, widths=dict.fromkeys(names, 2))
    zoo.save(zoo.compose("lmf", data=data), "model.safetensors", force=True)
    assert list(zoo.load("model.safetensors").inputs) == names


@pytest.mark.parametrize("count", [6, 40])
def test_tfn_on_many_modalities_is_refused_before_allocating(count):
    data = arrays(15, widths={f"view{number}": 4 for number in range(count)})
    with pytest.raises(ZooError, match=r"'tfn' is too large.*lmf or hoidp"):
        zoo.compose("tfn", data=data)


def test_only_some_fusions_take_a_single_modality():
    overrides = {"data.modalities": ["audio"]}
    assert list(zoo.compose("concat", overrides=overrides).inputs) == ["audio"]
    with pytest.raises(ZooError, match="needs at least 2 modalities"):
        zoo.compose("lmf", overrides=overrides)


def test_raw_text_and_numbers_need_fitting_encoders():
    with pytest.raises(ZooError, match="text is raw text, which the encoder 'lstm' does not read"):
        zoo.compose("lmf", encoders={"text": "lstm"}, data=data_for("embedding", "regression"))


def test_composing_leaves_the_callers_random_state_alone():
    state = torch.get_rng_state()
    zoo.compose("lmf", data=arrays())
    assert torch.equal(torch.get_rng_state(), state)


def test_a_name_from_two_packages_is_an_error_only_when_used():
    catalog = catalog_with(("fusion", "df", Concat), package="rival")
    with pytest.raises(ZooError, match=r"fusion-zoo, rival"):
        zoo.compose("df", data=arrays(), catalog=catalog)
    assert zoo.compose("lmf", data=arrays(), catalog=catalog).summary()["parameters"]
