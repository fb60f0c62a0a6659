"""The extractors with a pretrained network, on tiny random ones."""

import json
import os
import shutil
import subprocess
import sys
from itertools import combinations_with_replacement, pairwise
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import tiny_models
from media import face, picture, tone, write_image, write_sound, write_video
from tiny_models import SIZES
from zoo.errors import ZooError
from zoo.testing import checks_for
from zoo_plugins.extractors.hf_image import HuggingFaceImage
from zoo_plugins.extractors.hf_sound import HuggingFaceSound
from zoo_plugins.extractors.hf_text import HuggingFaceText
from zoo_plugins.extractors.sounds import Sound
from zoo_plugins.extractors.transcript import Transcript, between_pauses
from zoo_plugins.extractors.word_times import best_edges, timed_words, without_silence

PATCHES = SIZES | {"image_size": 32, "patch_size": 8}
TOWERS = {"vision_config": PATCHES, "text_config": SIZES | {"vocab_size": 50}}


def features(extractor, *paths):
    loaded = []
    for path in paths:
        with Path(path).open("rb") as file:
            loaded.append(extractor.load(file))
    return extractor.extract(loaded, "cpu")


def sound_of(samples, rate=16_000):
    sound = Sound(rate)
    sound.extend(samples)
    return sound


def conforms(extractor, model):
    for check in checks_for(extractor, {"model": model}):
        if check.name in ("usable_features", "ordered_times", "independent_of_batch", "repeatable"):
            check()


def test_whisper_gives_its_own_states_on_a_full_window(tiny_whisper):
    samples = np.random.default_rng(0).uniform(-0.3, 0.3, 30 * 16_000).astype(np.float32)
    processor = transformers.AutoFeatureExtractor.from_pretrained(tiny_whisper)
    mels = processor(samples, sampling_rate=16_000, return_tensors="pt").input_features
    encoder = transformers.AutoModel.from_pretrained(tiny_whisper).encoder
    with torch.no_grad():
        layers = encoder(mels, output_hidden_states=True).hidden_states
    for layer, states in ((None, layers[2]), (1, layers[1])):
        extractor = HuggingFaceSound(model=tiny_whisper, layer=layer)
        [(values, _)] = extractor.extract([sound_of(samples)], "cpu")
        assert np.allclose(values, states.reshape(300, 5, 16).mean(dim=1), atol=1e-5)


@pytest.mark.parametrize(("seconds", "steps"), [(0.001, 1), (1, 10), (30.2, 302), (63, 630)])
def test_steps_cover_the_true_length(tiny_whisper, seconds, steps):
    extractor = HuggingFaceSound(model=tiny_whisper)
    [(values, times)] = extractor.extract([sound_of(tone(seconds=seconds))], "cpu")
    assert values.shape == (steps, 16)
    assert np.allclose(times.ravel()[[0, -1]], [0, seconds])
    assert np.allclose(times[1:, 0], times[:-1, 1])


def test_a_wav2vec_network_reads_sound_at_its_own_rate(tmp_path):
    sizes = {"conv_dim": [8] * 7, "num_conv_pos_embedding_groups": 2}
    network = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config(**SIZES, **sizes))
    processor = transformers.Wav2Vec2FeatureExtractor(sampling_rate=8000)
    model = tiny_models.save(tmp_path / "model", network, processor)
    conforms(HuggingFaceSound, model)
    [(values, times)] = features(HuggingFaceSound(model=model, rate=100), write_sound("a.wav"))
    assert (len(values), times[-1, 1]) == (8000 // 320 - 1, 1)


def test_a_network_over_a_fixed_window_gives_a_step_for_each(tmp_path):
    network = transformers.ASTModel(transformers.ASTConfig(**SIZES, time_stride=100))
    model = tiny_models.save(tmp_path / "model", network, transformers.ASTFeatureExtractor())
    [(_, times)] = HuggingFaceSound(model=model).extract([sound_of(tone(seconds=12))], "cpu")
    assert times.tolist() == [[0, 6], [6, 12]]


@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("ViTForImageClassification", PATCHES),  # its files lack the pooler
        ("ViTMAEModel", PATCHES),
        ("ResNetModel", {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]}),
        ("CLIPModel", TOWERS),
        ("SiglipModel", TOWERS),
    ],
)
def test_vision_networks_conform(tmp_path, kind, config):
    conforms(HuggingFaceImage, tiny_models.vision(tmp_path / "model", kind, config))


def test_an_image_gives_the_networks_own_vector(tiny_vision):
    image = Image.fromarray(face()).resize((32, 32))
    pixels = torch.tensor(np.asarray(image)).permute(2, 0, 1)[None] / 127.5 - 1
    with torch.no_grad():
        expected = transformers.AutoModel.from_pretrained(tiny_vision)(pixels).pooler_output[0]
    [(values, times)] = features(HuggingFaceImage(model=tiny_vision), write_image("a.png", image))
    assert times is None
    assert np.allclose(values, expected, atol=1e-4)


def test_videos_keep_their_own_frames_in_a_batch(tiny_vision):
    extractor = HuggingFaceImage(model=tiny_vision, rate=10)
    paths = [
        write_video(f"{count}.mp4", [picture((count, 20 * n, 0), size) for n in range(count)])
        for count, size in ((11, (48, 32)), (3, (32, 64)), (7, (80, 80)))
    ]
    together = features(extractor, *paths)
    assert [len(times) for _, times in together] == [11, 3, 7]
    for path, (values, _) in zip(paths, together, strict=True):
        assert np.allclose(values, features(extractor, path)[0].values, atol=1e-5)


def test_a_crop_hides_the_background(tiny_vision):
    plain = face((400, 160))
    busy = np.concatenate([plain[:, :200], picture((0, 255, 0), (200, 160))], axis=1)
    paths, gaps = [write_image("a.png", plain), write_image("b.png", busy)], {}
    for crop in ("none", "face"):
        one, other = features(HuggingFaceImage(model=tiny_vision, crop=crop), *paths)
        gaps[crop] = np.abs(one.values - other.values).max()
    assert gaps["face"] < gaps["none"] / 10


def test_a_text_gives_the_mean_of_its_states_or_the_one_that_its_model_names(tiny_bert):
    ids = transformers.AutoTokenizer.from_pretrained(tiny_bert)("a fine film", return_tensors="pt")
    with torch.no_grad():
        states = transformers.AutoModel.from_pretrained(tiny_bert)(**ids)[0][0]
    texts = ["not at all a dull film", "a fine film"]
    values = HuggingFaceText(model=tiny_bert).extract(texts, "cpu")[1].values
    assert np.allclose(values, states.mean(dim=0), atol=1e-5)
    (Path(shutil.copytree(tiny_bert, "copy")) / "1_Pooling").mkdir()
    Path("copy/1_Pooling/config.json").write_text('{"pooling_mode_cls_token": true}')
    values = HuggingFaceText(model="copy").extract(texts, "cpu")[1].values
    assert np.allclose(values, states[0], atol=1e-5)


def test_a_long_text_is_read_to_its_end_and_a_blank_one_is_absent(tiny_bert):
    extractor = HuggingFaceText(model=tiny_bert)
    one, other = extractor.extract(["film " * 99 + end * 20 for end in ("fine ", "dull ")], "cpu")
    assert np.abs(one.values - other.values).max() > 0.01
    assert extractor.load(" \n") is None


def test_a_transcript_has_a_time_for_each_word_and_none_in_silence(tiny_whisper):
    extractor = Transcript(model=tiny_whisper)
    late = np.concatenate([np.zeros(30 * 16_000), tone(seconds=2)])
    (text, times), hush = extractor.extract([sound_of(late), sound_of(0 * tone())], "cpu")
    assert hush is None
    assert times.shape == (len(text.split()), 2)
    assert 29 < times.min() <= times.max() <= 32


def test_long_speech_is_cut_in_its_pauses():
    samples = tone(seconds=70)
    for pause in (26, 51):
        samples[pause * 16_000 : pause * 16_000 + 8000] = 0
    starts, pieces = zip(*between_pauses(sound_of(samples)), strict=True)
    assert np.allclose(starts, [0, 26.25, 51.25], atol=0.25)
    assert np.array_equal(np.concatenate(pieces), samples.astype(np.float32))


@given(st.integers(1, 4), st.integers(1, 6), st.integers(0, 99))
def test_tokens_get_the_best_of_all_runs_of_steps(tokens, steps, seed):
    scores = np.random.default_rng(seed).normal(size=(tokens, steps))
    every = [
        [0, *inner, steps] for inner in combinations_with_replacement(range(steps + 1), tokens - 1)
    ]
    sums = [sum(scores[n, a:b].sum() for n, (a, b) in enumerate(pairwise(e))) for e in every]
    assert best_edges(scores).tolist() == every[np.argmax(sums)]


def test_a_word_sheds_the_pauses_around_it():
    levels = np.array([1, 0, 0, 1, 0, 1, 0, 0])
    assert without_silence(levels, 1, 8) == (3, 6)
    assert without_silence(levels, 6, 8) == (6, 8)


def from_bytes(tokens):
    return bytes(tokens).decode(errors="replace")


@given(st.text("aé, \n\u3000", max_size=12))
def test_each_word_lasts_from_its_first_token_to_its_last(text):
    tokens = list(text.encode())
    words = timed_words(tokens, np.arange(len(tokens) + 1), from_bytes)
    assert [word for word, *_ in words] == text.split()
    edges = [0, *(time for _, *times in words for time in times), len(tokens)]
    assert edges == sorted(edges)
    if "\u3000" not in text:
        assert [from_bytes(tokens[int(a) : int(b)]).strip() for _, a, b in words] == text.split()


def test_a_script_without_spaces_is_timed_by_character():
    words = timed_words(list("你好 ok".encode()), np.arange(10), from_bytes)
    assert words == [("你", 0, 3), ("好", 3, 6), ("ok", 6, 9)]


def test_weights_are_named_by_content(tiny_vision, tmp_path):
    copy = shutil.copytree(tiny_vision, tmp_path / "copy")
    (copy / "README.md").write_text("No part of the model.")
    name = HuggingFaceImage(model=tiny_vision).weights()
    assert HuggingFaceImage(model=str(copy)).weights() == name
    with (copy / "model.safetensors").open("r+b") as file:
        file.seek(-2, os.SEEK_END)
        file.write(b"??")
    assert HuggingFaceImage(model=str(copy)).weights() != name


def test_every_shard_is_part_of_the_name(tiny_vision):
    shutil.copytree(tiny_vision, "model", ignore=shutil.ignore_patterns("*.safetensors"))
    network = transformers.AutoModel.from_pretrained(tiny_vision)
    network.save_pretrained("model", max_shard_size="9KB")
    name = HuggingFaceImage(model="model").weights()
    max(Path("model").glob("model-*")).write_bytes(b"other")
    assert HuggingFaceImage(model="model").weights() != name


def test_a_downloaded_model_is_named_offline_and_without_torch(tiny_vision):
    home = Path("hub/models--someone--vision")
    shutil.copytree(tiny_vision, home / "snapshots" / ("c" * 40))
    (home / "refs").mkdir()
    (home / "refs/main").write_text("c" * 40)
    script = (
        "import sys\n"
        "from zoo_plugins.extractors import hf_image, hf_sound, hf_text, transcript\n"
        "hf_sound.HuggingFaceSound(), hf_text.HuggingFaceText(), transcript.Transcript()\n"
        "print(hf_image.HuggingFaceImage(model='someone/vision').weights())\n"
        "print({'torch', 'transformers'} & set(sys.modules))"
    )
    offline = os.environ | {"HF_HUB_CACHE": "hub", "HF_HUB_OFFLINE": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=offline, text=True)
    assert printed.split() == [HuggingFaceImage(model=tiny_vision).weights(), "set()"]


def test_a_model_that_is_not_to_be_had_is_named(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    for model in ("someone/nothing", "./no/such/folder", "."):
        with pytest.raises(ZooError, match=f"Cannot use the pretrained model '{model}'"):
            HuggingFaceSound(model=model).weights()


def edited(model, name, **changes):
    path = Path(shutil.copytree(model, "edited", dirs_exist_ok=True)) / name
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return "edited"


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("config.json", {"model_type": "own", "auto_map": {"AutoConfig": "own.Own"}}),
        (
            "preprocessor_config.json",
            {"image_processor_type": "Own", "auto_map": {"AutoImageProcessor": "own.Own"}},
        ),
    ],
)
def test_a_models_own_code_is_never_run(tiny_vision, name, changes):
    model = edited(tiny_vision, name, **changes)
    Path(model, "own.py").write_text("open('ran', 'w').close()")
    with pytest.raises(ZooError, match="code"):
        features(HuggingFaceImage(model=model), write_image("a.png"))
    assert not Path("ran").exists()


def test_an_unsuitable_model_is_refused(tiny_vision, tiny_whisper):
    image, sound = write_image("a.png"), write_sound("a.wav")
    deeper = edited(tiny_vision, "config.json", num_hidden_layers=3, stage_names=None)
    for extractor, path, problem in (
        (HuggingFaceImage(model=deeper), image, "lack the weights"),
        (HuggingFaceImage(model=tiny_whisper), image, "Cannot use"),
        (HuggingFaceSound(model=tiny_vision), sound, "Cannot use"),
        (HuggingFaceSound(model=tiny_whisper, layer=3), sound, "`layer` is 3, and it has 2"),
        (Transcript(model=tiny_vision), sound, "need a Whisper model"),
    ):
        with pytest.raises(ZooError, match=problem):
            features(extractor, path)
