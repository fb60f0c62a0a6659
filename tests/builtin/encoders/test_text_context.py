"""Earlier utterances as text, on synthetic conversations and tiny random networks."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

import zoo
from helpers import catalog_with
from tiny_models import save_tiny
from zoo import ZooError
from zoo.analysis.probe import Probe
from zoo.errors import ZooWarning
from zoo.interfaces import Encoder, Stream, Utterance
from zoo.model.feeding import make_batcher
from zoo_plugins.encoders.hf import HuggingFace

WORDS = ["a", "fine", "film", "dull", "not", "all"]
KEEP = {"data.duplicates": "keep"}


def talks(count=10, turns=4):
    """The label says whether the turn before began with `fine`."""
    rng, size = np.random.default_rng(0), count * turns
    fine, order = rng.random(size) < 0.5, np.arange(size) % turns
    rests = [" ".join(rng.choice(["a", "film"], rng.integers(3))) for _ in fine]
    return {
        "text": np.char.add(np.where(fine, "fine ", "dull "), rests),
        "audio": rng.normal(size=(size, 3, 2)),
        "label": np.where(np.roll(fine, 1) & (order > 0), "yes", "no"),
        "conversation": np.arange(size) // turns,
        "order": order,
        "speaker": np.where(order % 2, "not", "all"),
        "split": np.repeat(np.resize(["train", "train", "train", "valid", "test"], count), turns),
    }


def compose(model, data, folder, **options):
    text = {"model": folder, "context": 2, **options}
    return zoo.compose(model, data=data, overrides={"model.encoders.text": text, **KEEP}).eval()


def test_an_utterance_has_the_states_that_it_has_in_a_pair(tiny_bert):
    from transformers import AutoModel, AutoTokenizer

    data = talks()
    model = compose("concat", data, tiny_bert, project=None)
    batch = make_batcher(model, zoo.load_data(data)).take(np.arange(4))
    found = model.encoder_of["text"](batch.streams["text"])
    tokenizer, texts = AutoTokenizer.from_pretrained(tiny_bert), data["text"].tolist()
    for row, context in [(0, "all:"), (3, f"not: {texts[1]} all: {texts[2]} not:")]:
        ids, own = tokenizer(texts[row], context)["input_ids"], len(texts[row].split()) + 2
        expected = AutoModel.from_pretrained(tiny_bert)(torch.tensor([ids]))[0][0]
        assert found.lengths[row] == own
        assert_close(found.values[row, :own], expected[:own])


@pytest.mark.parametrize(("kind", "first"), [("gpt2", True), ("fnet", False)])
def test_a_network_that_only_looks_back_gets_the_context_first(kind, first):
    network = save_tiny(kind)
    encoder = HuggingFace(1, model=kind, context=1, project=None).eval()
    ids = torch.tensor([[5, 6, -8, -9, -10], [5, 6, 7, -1, -1], [5, -3, 0, 0, 0]])
    found = encoder(Stream(ids[:, :, None], torch.tensor([5, 3, 0])))
    assert found.lengths.tolist() == [2, 3, 0]
    paired = network(torch.tensor([[7, 8, 9, 5, 6] if first else [5, 6, 7, 8, 9]]))[0][0]
    assert_close(found.values[0, :2], paired[3:] if first else paired[:2])
    assert_close(found.values[1, :3], network(ids[1:2, :3])[0][0])


@pytest.fixture(scope="module")
def tight(tiny_bert):
    return HuggingFace(1, model=tiny_bert, context=2, context_tokens=6, max_tokens=12)


@given(*[st.lists(st.sampled_from(WORDS), min_size=1, max_size=14)] * 2)
def test_the_context_keeps_its_latest_tokens_in_the_room_that_is_left(tight, earlier, own):
    (found,) = tight.tokenise_context([[Utterance(" ".join(earlier)), Utterance(" ".join(own))]])
    room = min(6, 12 - 2 - len(own)) - 1
    latest = [5 + WORDS.index(word) for word in earlier][-room:]
    assert found == ([*latest, 3] if room > 0 else [])


def test_words_stay_aligned_and_precomputed_states_are_the_same(tiny_bert):
    data = talks()
    data["text"][5] = ""
    model, plain = (compose("mfn", data, tiny_bert, frozen=True, context=n) for n in (2, 0))
    direct, staged, without = (
        own.encode(*make_batcher(own, zoo.load_data(data), precompute).take(np.arange(8)))
        for own, precompute in ((model, False), (model, True), (plain, False))
    )
    steps = without["audio"].values.shape[1]
    for name, other in (("text", staged), ("audio", staged), ("audio", without)):
        assert_close(direct[name].lengths, other[name].lengths)
        assert_close(direct[name].values[:, :steps], other[name].values[:, :steps])


def test_a_prediction_depends_only_on_the_earlier_turns_of_its_conversation(tiny_bert):
    data = talks()
    model = compose("concat", data, tiny_bert)
    scores = model.predict(data).scores
    for rows in (np.random.default_rng(0).permutation(40), np.arange(4, 7)):
        part = {key: values[rows] for key, values in data.items()}
        assert_close(model.predict(part, batch_size=2).scores, scores[rows])
    data["text"][4] = "not"
    changed = np.abs(model.predict(data).scores - scores).max(axis=1) > 1e-6
    assert np.flatnonzero(changed).tolist() == [4, 5, 6]


class Listener(Encoder):
    """Another package's encoder, which notes what it is told."""

    reads, earlier_utterances, out_width = ("raw_text",), 2, 1

    def __init__(self, width):
        super().__init__()

    def tokenise(self, texts):
        return [[0] for _ in texts]

    def tokenise_context(self, dialogues):
        self.heard = ["".join(u.speaker + u.text for u in dialogue) for dialogue in dialogues]
        return [[7] * (len(dialogue) - 1) for dialogue in dialogues]

    def forward(self, stream):
        return Stream(stream.values[:, :1].float(), stream.lengths.clamp(max=1))


def test_any_encoder_may_ask_and_training_rows_hear_no_held_out_one():
    data = {
        "text": np.array(["a", "b", "", "d", "e", "f"]),
        "speaker": np.array(["X", "", "X", "Y", "X", "Y"]),
        "conversation": np.zeros(6),
        "split": np.array(["train", "test", "train", "valid", "train", "test"]),
        "label": np.arange(6) / 7,
    }
    catalog = catalog_with(("encoder", "listener", Listener))
    model = zoo.compose("concat", data=data, encoders={"text": "listener"}, catalog=catalog)
    tokens = make_batcher(model, zoo.load_data(data)).take(np.arange(6)).streams["text"]
    assert model.encoder_of["text"].heard == ["Xa", "Xab", "XaYd", "XaXe", "YdXeYf"]
    assert model.reads_turns
    assert tokens.lengths.tolist() == [1, 2, 0, 2, 2, 3]
    assert tokens.values[5, :, 0].tolist() == [0, -8, -8]


def test_what_has_no_context_is_said(tiny_bert):
    data = talks()
    with pytest.raises(ZooError, match="Set the encoder's `context` to 0"):
        compose("mag", data, tiny_bert)
    model = compose("concat", data, tiny_bert)
    del data["conversation"]
    with pytest.warns(ZooWarning, match="names no conversations"):
        model.predict(data)


def test_explaining_some_rows_still_reads_the_turns_before_them(tiny_bert):
    data = talks()
    data["split"][data["order"] == 3] = "test"
    model, rows = compose("concat", data, tiny_bert), np.flatnonzero(data["order"] == 3)
    probe = Probe(model, zoo.load_data(data), np.zeros(len(rows), int), 0, rows)
    assert_close(probe.given(probe.names), model.predict(data).scores[rows], check_dtype=False)


def best_text(data, **options):
    text = {"model": "bert", "frozen_layers": 0, "lr": 1e-2, "precision": "float32", **options}
    overrides = {"model.encoders.text": text, "train.batch_size": 8, "train.lr": 1e-2, **KEEP}
    return zoo.train("best-text", data=data, overrides=overrides, epochs=10)


def test_best_text_learns_what_only_the_turn_before_tells():
    save_tiny("bert")
    data = talks(80, 2)
    del data["audio"], data["speaker"]
    data["text"][1::2] = "not"
    run = best_text(data)
    assert run.metrics["test"]["accuracy"] == 1
    assert best_text(data, context=0).metrics["test"]["accuracy"] < 0.9
    assert zoo.evaluate(run.folder, data) == pytest.approx(run.metrics["test"], abs=1e-5)
