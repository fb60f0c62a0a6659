"""The `hf` encoder, on tiny random networks that the tests make. Nothing is downloaded."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st

import zoo
from helpers import arrays, write_table
from tiny_models import save_tiny
from zoo import ZooError
from zoo.errors import ZooWarning
from zoo.interfaces import Stream
from zoo_plugins.encoders.hf import HuggingFace


@pytest.fixture
def data():
    data = arrays(widths={"audio": 3})
    texts = np.where(data["label"] > 0, "a fine film", "not good at all , very dull").astype(object)
    texts[0] = ""
    return data | {"text": texts}


@pytest.fixture
def folder(tiny_bert):
    return Path(shutil.copytree(tiny_bert, "bert"))


def train(data, folder, frozen=False, **arguments):
    overrides = {"model.encoders.text": {"model": str(folder), "frozen": frozen}}
    return zoo.train("lmf", data=data, overrides=overrides, **arguments)


def test_it_gives_the_states_that_transformers_gives(folder):
    from transformers import AutoModel, AutoTokenizer

    encoder, text = HuggingFace(1, model=str(folder), project=None).eval(), "A fine, DULL film"
    theirs = AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    assert encoder.tokenise([text]) == theirs["input_ids"].tolist()
    ours = encoder(zoo.interfaces.Stream.of(theirs["input_ids"][:, :, None])).values
    torch.testing.assert_close(ours, AutoModel.from_pretrained(folder)(**theirs).last_hidden_state)


@pytest.mark.parametrize("frozen", [False, True])
def test_raw_text_gets_it_by_default_and_its_checkpoint_needs_nothing_else(data, folder, frozen):
    pretrained = HuggingFace(1, model=str(folder)).network.state_dict()
    run = train(data, folder, frozen, epochs=2)
    shutil.rmtree(folder)
    loaded = zoo.load(run.folder)
    assert loaded.config.model.encoders["text"]["name"] == "hf"
    assert zoo.evaluate(loaded, data) == pytest.approx(run.metrics["test"], abs=1e-5)
    weights = loaded.encoder_of["text"].network.state_dict()
    assert all(torch.equal(weights[key], pretrained[key]) for key in weights) == frozen


def test_frozen_features_are_computed_once(data, folder, monkeypatch):
    seen, precompute = [], HuggingFace.precompute
    monkeypatch.setattr(
        HuggingFace, "precompute", lambda e, s: seen.append(len(s.lengths)) or precompute(e, s)
    )
    frozen = {"model.encoders.text": {"model": str(folder), "frozen": True}}
    study = {"seeds": 2, "epochs": 2, "workers": 1, "baselines": False}
    zoo.compare(["concat", "lmf"], data=data, overrides=frozen, **study)
    assert sum(count for count in seen if count > 1) == 60  # each run checks one text


def test_frozen_features_are_not_those_of_other_weights_or_tokens(data, folder):
    dataset = zoo.load_data(data)
    frozen = {"model.encoders.text": {"model": str(folder), "frozen": True}}
    model = zoo.compose("concat", data=dataset, overrides=frozen)
    encoder = model.encoder_of["text"]

    def states():
        return model.batcher(dataset, precompute=True).values["text"]

    assert (first := states()) is states()
    fine = encoder.tokenise(["fine"])[0][1]  # not in the longest text
    encoder.network.get_input_embeddings().weight[fine, 0] += 1
    assert not first.equal(states())
    encoder.max_tokens = 4
    with pytest.warns(ZooWarning, match="are cut"):
        assert len(states()) < len(first)


def test_fine_tuning_has_its_own_rate_and_defaults_which_the_user_overrides(data, folder):
    trainers = []
    run = train(data, folder, epochs=1, on_epoch=trainers.append)
    assert (run.model.config.train.epochs, run.model.config.train.batch_size) == (1, 16)
    assert {group["peak"] for group in trainers[0].optimiser.inner.param_groups} == {2e-5, 1e-3}


def test_a_long_text_is_cut_and_that_is_reported(folder):
    with pytest.warns(ZooWarning, match=r"1 text\(s\) are cut"):
        assert len(HuggingFace(1, model=str(folder)).tokenise(["fine " * 99])[0]) <= 32


@pytest.mark.filterwarnings("error::zoo.errors.ZooWarning")
@pytest.mark.parametrize(
    "architecture",
    [
        *("xlnet", "clip", "clip_text_model", "siglip", "t5", "t5 T5EncoderModel", "opt", "bart"),
        *("roberta", "distilbert", "albert", "deberta-v2", "mpnet", "gpt2 GPT2LMHeadModel"),
        *("llama", "squeezebert", "fnet", "convbert"),
    ],
)
def test_each_architecture_gives_its_own_states_whatever_the_padding(architecture):
    kind, *saved_as = architecture.split()
    theirs = save_tiny(kind, *saved_as).base_model
    theirs = getattr(theirs, "text_model", theirs)
    theirs = theirs.encoder if kind in ("t5", "bart") else theirs
    first = HuggingFace(1, model=kind, project=None).eval()
    shutil.rmtree(kind)
    rebuilt = HuggingFace(1, first.assets(), project=None).eval()
    rebuilt.load_state_dict(first.state_dict())
    ids, lengths = torch.randint(5, 60, (4, 13, 1)), [5, 13, 1, 0]
    for encoder in (first, rebuilt):
        together = encoder(Stream(ids, torch.tensor(lengths))).values
        assert together.shape == (4, 13, encoder.out_width)
        assert together.isfinite().all()
        for row, length in enumerate(lengths[:3]):
            alone = theirs(input_ids=ids[row : row + 1, :length, 0])[0][0]
            torch.testing.assert_close(together[row, :length], alone, atol=1e-4, rtol=0)
    assert len(first.tokenise(["a fine film"])[0]) == 3


@pytest.mark.parametrize("architecture", ["xlnet", "clip", "t5 T5EncoderModel", "opt", "fnet"])
def test_other_architectures_train_and_load_again(data, architecture):
    save_tiny(*architecture.split())
    run = train(data, architecture.split()[0], epochs=1)
    shutil.rmtree(architecture.split()[0])
    scores = zoo.evaluate(zoo.load(run.folder), data)
    assert scores == pytest.approx(run.metrics["test"], abs=1e-5)


def test_a_network_without_a_text_encoder_or_without_its_weights_is_refused(folder):
    from safetensors.torch import load_file, save_file

    save_tiny("vit")
    with pytest.raises(ZooError, match="ViTModel, and no part of it encodes text"):
        HuggingFace(1, model="vit")
    weights = load_file(folder / "model.safetensors")
    del weights["embeddings.LayerNorm.bias"]
    save_file(weights, folder / "model.safetensors")
    with pytest.warns(ZooWarning, match=r"start at random: embeddings\.LayerNorm\.bias\.$"):
        HuggingFace(1, model=str(folder))
    save_file({f"other.{name}": w for name, w in weights.items()}, folder / "model.safetensors")
    with pytest.raises(ZooError, match="lack the weights of its BertModel"):
        HuggingFace(1, model=str(folder))


def test_the_assets_of_format_1_rebuild_the_same_network():
    for kind in ("bert", "bart"):
        save_tiny(kind)
        first = HuggingFace(1, model=kind)
        facts = json.dumps({"longest": 10**6, "padding": 0})
        rebuilt = HuggingFace(1, first.assets() | {"facts": facts})
        assert rebuilt.state_dict().keys() == first.state_dict().keys()
    assert not rebuilt.capturable


@pytest.fixture(scope="module", params=["wordpiece", "gpt2", "roberta", "sentencepiece"])
def splitter(request, tiny_bert):
    """An encoder of at most 24 tokens whose tokenizer has so few pieces that words fall apart."""
    import tokenizers
    from tokenizers import processors

    corpus = ["a fine film , isn't it ?", "not dull at all !"]
    tokenizer = {
        "wordpiece": tokenizers.BertWordPieceTokenizer,
        "sentencepiece": tokenizers.SentencePieceUnigramTokenizer,
    }.get(request.param, tokenizers.ByteLevelBPETokenizer)()
    unknown = {"unk_token": "[UNK]"} if request.param == "sentencepiece" else {}
    special = ["[UNK]", "[CLS]", "[SEP]"]
    tokenizer.train_from_iterator(corpus, special_tokens=special, show_progress=False, **unknown)
    if request.param == "roberta":
        tokenizer.post_processor = processors.RobertaProcessing(("[SEP]", 2), ("[CLS]", 1))
    elif request.param != "gpt2":
        tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    assets = HuggingFace(1, model=tiny_bert).assets() | {"tokenizer": tokenizer.to_str()}
    return HuggingFace(1, assets, max_tokens=24), tokenizer


@given(st.lists(st.sampled_from([*"afilm',?!é", "fine", "dull", "猫", " ", " ", "  ", "\t"])))
@example(["  isn't  it,", "   fine?! "])
@example(["fine film " * 20])
def test_each_token_is_given_its_word(splitter, pieces):
    (encoder, tokenizer), text = splitter, "".join(pieces)
    (ids,), (numbers,) = encoder.tokenise([text]), encoder.words([text])
    assert len(ids) == len(numbers) <= 24
    if not text.split():
        assert set(numbers) <= {-1}
        return
    assert [number == -1 for number in numbers] == [token in (1, 2) for token in ids]
    real = [number for number in numbers if number >= 0]
    assert real == sorted(real)
    # Each word's tokens spell it, but for the one at the cut.
    whole = text.split() if len(ids) < 24 else text.split()[: real[-1]]
    for number, word in enumerate(whole):
        own = [token for token, n in zip(ids, numbers, strict=True) if n == number]
        expected = tokenizer.decode(tokenizer.encode(word).ids)
        assert own
        assert "".join(tokenizer.decode(own).split()) == "".join(expected.split())


def test_a_models_own_code_never_runs(folder):
    (folder / "custom.py").write_text("open('ran', 'w')")
    config = json.loads((folder / "config.json").read_text())
    config |= {"auto_map": {"AutoModel": "custom.Model", "AutoConfig": "custom.Config"}}
    config |= {"_attn_implementation_internal": "someone/kernel"}
    (folder / "config.json").write_text(json.dumps(config))
    for assets in (None, HuggingFace(1, model=str(folder)).assets()):
        assert (
            HuggingFace(1, assets, model=str(folder)).network.config._attn_implementation == "sdpa"
        )
    (folder / "config.json").write_text(json.dumps(config | {"model_type": "custom"}))
    with pytest.raises(ZooError, match="never runs a model's code"):
        HuggingFace(1, model=str(folder))
    assert not Path("ran").exists()


def test_a_missing_model_or_extra_is_named(folder, monkeypatch):
    (folder / "config.json").unlink()
    with pytest.raises(ZooError, match="Cannot load the pretrained model 'bert'"):
        HuggingFace(1, model="bert")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(ZooError, match=r'pip install ".\[text\]"'):
        HuggingFace(1)


@pytest.mark.parametrize(
    "kind",
    [
        *("roberta", "distilbert", "albert", "deberta-v2", "mpnet", "electra", "xlnet", "t5"),
        *("bart", "gpt2", "opt", "llama", "fnet", "convbert"),
    ],
)
def test_a_fusion_can_edit_the_states_inside_each_architecture(kind):
    save_tiny(kind)
    encoder, lengths = HuggingFace(1, model=kind).eval(), torch.tensor([5, 9, 1])
    tokens, beside = torch.randint(5, 60, (3, 9, 1)), torch.randn(3, 9, 16)

    def states(weight, rows=slice(None), steps=9):
        text = encoder(Stream(tokens[rows, :steps], lengths[rows]))
        streams = {"text": text, "other": Stream(beside[rows, :steps], lengths[rows])}
        return inside(streams, "text", lambda e, own: e + weight * own["other"].values)

    plain, inside = encoder(Stream(tokens, lengths)), encoder.hand_over(0)
    torch.testing.assert_close(states(0).zero_padded(), plain.zero_padded())
    assert not torch.allclose(states(1).zero_padded(), plain.zero_padded(), atol=1e-2)
    torch.testing.assert_close(states(1).values[:1, :5], states(1, slice(1), 5).values)


@pytest.mark.parametrize("kind", ["squeezebert", "clip_text_model"])
def test_a_network_that_cannot_be_edited_is_refused_by_name(kind):
    save_tiny(kind)
    with pytest.raises(ZooError, match=f"cannot work inside '{kind}'"):
        HuggingFace(1, model=kind).hand_over(0)


@pytest.mark.parametrize("frozen", [False, True])
def test_two_texts_share_one_network_that_both_train(data, folder, frozen):
    titles = np.where(data["label"] > 0.5, "a fine film", "a dull film")
    texts = np.char.replace(data["text"].astype(str), ",", "")
    table = write_table("t.csv", {"text": texts, "title": titles, "label": data["label"]})
    data = {"source": table, "types": {"text": "text", "title": "text"}, "duplicates": "keep"}
    choice = {"model.default_encoders.raw_text": {"model": str(folder), "frozen": frozen}}
    run = zoo.train("lmf", data=data, overrides=choice, epochs=2, output="shared")
    zoo.train(
        "lmf",
        data=data,
        overrides=choice | {"model.share_backbones": False},
        epochs=1,
        output="apart",
    )
    shutil.rmtree(folder)
    shared, apart = zoo.load("shared"), zoo.load("apart")
    first, second = (shared.encoder_of[name] for name in ("text", "title"))
    assert first.network is second.network
    assert not first.project.weight.equal(second.project.weight)
    saved = len(apart.state_dict()) - len(shared.state_dict())
    assert saved == len(first.network.state_dict())
    assert zoo.evaluate(shared, table)["mae"] == pytest.approx(run.metrics["test"]["mae"], abs=1e-5)
