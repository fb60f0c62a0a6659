from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import ROOT, arrays, saved
from zoo import ZooError
from zoo.io.yamlio import dump_yaml, parse_yaml, read_yaml


def config_from(text, **arguments):
    Path("config.yaml").write_text(text, encoding="utf-8")
    return zoo.compose("config.yaml", **arguments).config


def test_the_documented_shape_of_a_config():
    config = config_from(
        """
        model:
          encoders:
            text: {name: lstm, hidden: 128}
            audio: mlp
          fusion: {name: hoidp, ranks: 8}
          head: regression
        data: demo
        train: {epochs: 40, batch_size: 32, lr: 3e-4, seed: 0}
        """
    )
    assert config.train.lr == 3e-4
    assert config.model.encoders["text"]["hidden"] == 128
    assert list(config.model.encoders) == ["text", "audio", "vision"]
    assert config.model.fusion["sweeps"] == 10


def test_flags_override_the_file_and_set_overrides_flags():
    text = "model: {fusion: {name: hoidp, ranks: 3}}\ntrain: {lr: 0.5}"
    assert config_from(text, fusion="hoidp").model.fusion["ranks"] == 3
    config = config_from(
        text, fusion={"name": "lmf", "rank": 2}, overrides={"model.fusion.rank": 7}
    )
    assert (config.model.fusion["rank"], config.train.lr) == (7, 0.5)
    assert "ranks" not in config.model.fusion


def test_an_option_can_be_set_on_a_default_component():
    overrides = {"model.encoders.text.hidden": 7, "model.head.loss": "mse"}
    model = zoo.compose("lmf", overrides=overrides).config.model
    assert (model.encoders["text"]["hidden"], model.head["loss"]) == (7, "mse")


def test_a_fusion_starts_from_its_registry_entry_however_it_is_named():
    by_name = zoo.compose("mfn").config
    assert by_name.model.encoders["text"] == {"name": "identity"}
    assert zoo.compose(fusion="mfn").config == config_from("model: {fusion: mfn}") == by_name


def test_a_filled_config_is_a_fixed_point_and_works_on_other_data():
    model = zoo.compose("hoidp")
    zoo.save(model, "filled.yaml")
    assert zoo.compose("filled.yaml").config == model.config
    other = zoo.compose("filled.yaml", data=saved(arrays()), overrides={"data.targets": "label"})
    assert other.inputs["text"].width == 5


def test_a_data_path_is_found_beside_its_config():
    Path("project").mkdir()
    saved(arrays(), "project/mine.npz")
    Path("project/run.yaml").write_text("model: {fusion: df}\ndata: mine.npz")
    assert zoo.compose("project/run.yaml").config.data.source == str(
        Path("project/mine.npz").resolve()
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {fusion: hoidb}", "Did you mean 'hoidp'"),
        ("model: {fusion: {name: hoidp, rank: 2}}", "model.fusion.*Did you mean 'ranks'"),
        ("model: {fusion: {name: hoidp, ranks: 0}}", "Bad value 0 for model.fusion.ranks"),
        ("model: {fusion: {name: hoidp, ranks: {text: 2}}}", "lacks audio, vision"),
        ("model: {fusion: {name: lmf, rank: true}}", "model.fusion.rank.*integer"),
        ("model: {fusion: lmf, encoders: {txt: gru}}", "Did you mean 'text'"),
        ("model: {fusion: lmf, encoders: {text: {name: transformer, heads: 5}}}", "multiple of"),
        ("model: {fusion: lmf, head: regresion}", "Did you mean 'regression'"),
        ("model: {fusion: lmf, adapter: {pool: avg}}", "model.adapter.pool.*'mean'"),
        ("model: {fusion: os.system}", "Unknown fusion"),
        ("model: {fusion: [lmf]}", "Bad value.*model.fusion"),
        ("model: lmf", "Bad value 'lmf' for model"),
        ("model: {fusion: lmf}\ntrian: {}", "Did you mean 'train'"),
        ("model: {fusion: lmf}\ntrain: {epoch: 3}", "Did you mean 'epochs'"),
        ("model: {fusion: lmf}\ntrain: {lr: -1}", "train.lr.*greater than 0"),
        ("model: {fusion: lmf}\ntrain: {lr: 1e999}", "train.lr"),
        ("model: {fusion: lmf}\ndata: {source: demo, target: x}", "Did you mean 'targets'"),
        ("model: {fusion: lmf}\ndata: {source: demo, targets: sentimant}", "mean 'sentiment'"),
        ("model: {fusion: lmf}\ndata: {source: demo, metrics: mosi}", "Choices: .*sentiment"),
        ("model: {fusion: lmf}\ndata: dmeo", "Did you mean 'demo'"),
        ("model: {fusion: lmf}\nmodel: {fusion: df}", "'model' is repeated on line 2"),
        ("model: {fusion: lmf", "not valid YAML"),
        ("model: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("", "must hold a YAML mapping"),
        ("a: &a [*a]", "expands past"),
        pytest.param("a: " + "[" * 5000 + "]" * 5000, "nested more than", id="deep"),
        pytest.param("#" * 1_000_001, "limit for a YAML file", id="large"),
        pytest.param(
            "k0: &k0 [1]\n"
            + "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n},' * 9}]\n" for n in range(12)),
            "expands past",
            id="aliases",
        ),
    ],
)
def test_a_bad_config_gets_a_message_with_the_cause(text, message):
    with pytest.raises(ZooError, match=message):
        config_from(text)


@given(
    st.sampled_from(["no", "1e3", "0001", "1_0", "null", "2027-01-02", "1:30", "-.5"])
    | st.text()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.integers()
)
def test_values_survive_yaml(value):
    assert parse_yaml(dump_yaml({"key": value}), "text") == {"key": value}


def test_words_and_padded_numbers_stay_text():
    assert parse_yaml("[no, on, 0001, 1e-3, 2027-01-02]", "") == [
        "no",
        "on",
        "0001",
        0.001,
        "2027-01-02",
    ]


@pytest.mark.parametrize(
    "typed",
    [
        'model: {fusion: {name: lmf, rank: "2"}}\ntrain: {epochs: "40", lr: "1e-3"}',
        "model: {fusion: {name: LMF, rank: 2.0}, head: REGRESSION}\ntrain: {epochs: 4e1, lr: 1e-3}",
        "Model: {Fusion: {Name: Lmf, Rank: 2}}\nTRAIN: {Epochs: 40, lr: .001, Schedule: Cosine}",
        "model: {fusion: {name: lmf, rank: 2}}\n"
        "train: {batch-size: 32, epochs: 40, lr: 1e-3, monitor: MAE}",
    ],
)
def test_a_config_as_people_type_it_is_the_clean_one(typed):
    clean = config_from("model: {fusion: {name: lmf, rank: 2}}\ntrain: {epochs: 40, lr: 1e-3}")
    assert config_from(typed) == clean


@pytest.mark.parametrize("value", ["40.5", '"4o"', '"1.2.3"', "many"])
def test_a_value_that_is_not_plainly_a_whole_number_is_refused(value):
    with pytest.raises(ZooError, match=r"train\.epochs"):
        config_from(f"model: {{fusion: lmf}}\ntrain: {{epochs: {value}}}")


def test_without_a_model_the_default_trains_and_is_named(cli):
    assert "this uses 'blend'" in cli("train", "--data", "demo", "--epochs", 1, "-o", "run").err


def test_a_packages_yaml_reads_as_a_users_does():
    registry = ROOT / "registry.yaml"
    assert read_yaml(registry, installed=True) == read_yaml(registry)
    assert parse_yaml("{a: no, b: 1e-3, c: 007}", "", True) == {"a": "no", "b": 0.001, "c": "007"}
    with pytest.raises(ZooError, match="repeated"):
        parse_yaml("{a: 1, a: 2}", "", True)
