import json
import os
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import HealthCheck, settings

from zoo.cli import main

settings.register_profile(
    "zoo",
    derandomize=True,
    deadline=None,
    max_examples=30,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("zoo")
torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test has its own working folder and cache."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ZOO_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def without_forests(request, monkeypatch):
    """A comparison has the simple baselines only in the tests that are marked for them."""
    if not request.node.get_closest_marker("simple_baselines"):
        monkeypatch.setattr("zoo.studies.baselines.simple_names", lambda catalog: [])


@pytest.fixture
def cli(capsys):
    """Run `zoo` in this process. Any exception but an exit fails the test, as a traceback would."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert bool(stop.value.code) == fails, err
        facts = json.loads(out) if "--json" in arguments and out else None
        return SimpleNamespace(out=out, err=err, json=facts)

    return run


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("ZOO_TEST_DATA"):
        pytest.skip("ZOO_TEST_DATA is not set")
    return Path(os.environ["ZOO_TEST_DATA"])


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    """A folder with a randomly initialised BERT and its tokenizer."""
    from transformers import BertConfig, BertModel, BertTokenizer

    words = [
        "[PAD]",
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "a",
        "fine",
        "film",
        "dull",
        "not",
        "all",
    ]
    sizes = {"hidden_size": 16, "intermediate_size": 16, "max_position_embeddings": 32}
    config = BertConfig(vocab_size=400, num_hidden_layers=1, num_attention_heads=2, **sizes)
    folder = tmp_path_factory.mktemp("bert")
    BertModel(config).save_pretrained(folder)
    BertTokenizer({word: number for number, word in enumerate(words)}).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def tiny_whisper(tmp_path_factory):
    import tiny_models

    return tiny_models.whisper(tmp_path_factory.mktemp("whisper"))


@pytest.fixture(scope="session")
def tiny_vision(tmp_path_factory):
    import tiny_models

    return tiny_models.vision(tmp_path_factory.mktemp("vision"))


@pytest.fixture
def small(request):
    """Options that keep a component from downloading anything, or from taking long."""
    models = {
        "hf": "tiny_bert",
        "hf-text": "tiny_bert",
        "hf-sound": "tiny_whisper",
        "transcript": "tiny_whisper",
        "hf-image": "tiny_vision",
    }

    def options(name):
        if name in models:
            return {"model": request.getfixturevalue(models[name])}
        forest, linear = {"trees": 10, "leaf": 1, "share": 0.5}, {"penalty": 1, "balance": 1}
        return {"forest": forest, "linear": linear}.get(name, {})

    return options
