"""Accuracy and cost of extraction on GRID's clips.

    python benchmarks/media.py accuracy GRID_FOLDER [--rows NAME ...]
    python benchmarks/media.py overhead GRID_FOLDER
    python benchmarks/media.py scale GRID_FOLDER

GRID_FOLDER holds `data.csv`, with the columns `id`, `label`, `split` and `video`. Times are CPU
seconds of the whole process, with torch on one thread. `scale` needs Linux.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import time
import wave
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import numpy as np
import torch

import zoo
from settings import LIGHT
from zoo.config import DataConfig
from zoo.data import Dataset, LabelSet, Modality
from zoo.data.extraction import Extractors
from zoo.plugins.catalog import default_catalog
from zoo_plugins.extractors.sounds import read_sound

SEEDS, RATE, NOISE_DB = (0, 1, 2), 16_000, 15
MOUTH = {"name": "pixels", "crop": "mouth", "grey": True, "rate": 25, "motion": True}
LIPS = {
    "data.extractors.video": MOUTH,
    "model.encoders.vision": {"name": "cnn", "layers": 3, "kernel": 5},
}
BALANCED = {"train.methods": ["unimodal"], "train.drop_modalities": 0.3}
# The model, whether the sound is noisy, and the settings.
ROWS = {
    "picture": ("concat", False, LIPS | {"data.modalities": ["vision"]}),
    "picture-staged": ("concat", False, LIPS | {"data.modalities": ["vision"]}),
    "noisy-sound": ("concat", True, {"data.modalities": ["audio"]}),
    "noisy-fusion": ("concat", True, LIPS),
    "noisy-staged": ("concat", True, LIPS | BALANCED | {"data.modalities": ["audio", "vision"]}),
}
SMALL = {
    "sound": {"name": "hf-sound", "model": "openai/whisper-tiny"},
    "video": {"name": "hf-image", "model": "microsoft/resnet-18"},
}


def table(folder):
    with (folder / "data.csv").open() as file:
        return [row | {"video": folder / row["video"]} for row in csv.DictReader(file)]


def with_noise(clip, number, folder):
    """A WAV file of its sound under white noise that has `NOISE_DB` more power."""
    if not (path := folder / f"{clip.stem}.wav").exists():
        with clip.open("rb") as file:
            sound = read_sound(file, RATE)
        samples = sound.read(0, len(sound))
        noise = np.random.default_rng(number).standard_normal(len(samples))
        mixed = samples / samples.std() + 10 ** (NOISE_DB / 20) * noise
        folder.mkdir(parents=True, exist_ok=True)
        with wave.open(str(path), "wb") as file:
            file.setparams((1, 2, RATE, 0, "NONE", ""))
            file.writeframes((3000 * mixed / mixed.std()).astype(np.int16))
    return path


def dataset(rows, noisy=None):
    clips = [row["video"] for row in rows]
    sounds = [with_noise(clip, n, noisy) for n, clip in enumerate(clips)] if noisy else clips
    ids, labels, splits = (np.array([row[key] for row in rows]) for key in ("id", "label", "split"))
    modalities = {
        "audio": Modality.from_files("sound", sounds),
        "vision": Modality.from_files("video", clips),
    }
    label_sets = [LabelSet(("label",), "classification")]
    return Dataset(modalities, {"label": labels.astype(object)}, label_sets, ids, splits)


def accuracy(args):
    print("| row | valid | test | test by seed |\n|---|---|---|---|")
    for name in args.rows:
        model, noisy, settings = ROWS[name]
        data, scores = dataset(table(args.data), args.output / "noisy" if noisy else None), []
        for seed in SEEDS:
            with TemporaryDirectory() as folder:
                overrides = LIGHT | settings | json.loads(args.set)
                train = partial(zoo.train, model, data=data, seed=seed)
                if name.endswith("-staged"):  # it starts from the model of the picture alone
                    train(overrides=LIGHT | ROWS["picture"][2], output=f"{folder}/picture")
                    overrides["train.init"] = f"{folder}/picture"
                run = train(overrides=overrides, output=f"{folder}/run")
                scores.append([run.metrics[split]["accuracy"] for split in ("valid", "test")])
        valid, test = np.mean(scores, axis=0)
        by_seed = ", ".join(f"{score:.3f}" for _, score in scores)
        print(f"| {name} | {valid:.3f} | {test:.3f} | {by_seed} |", flush=True)


def seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def extract(extractors, rows, kinds):
    """As training does, from hashing the files to gathering the features, on an empty cache."""
    with TemporaryDirectory() as os.environ["ZOO_CACHE_DIR"]:
        data = dataset(rows)
        data = data.with_inputs([n for n, m in data.modalities.items() if m.kind in kinds])
        extractors.apply(data, extractors.plan(data, DataConfig(extractors=SMALL)))


def decoded_sound(clip):
    with av.open(clip) as file:
        return np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])


def decoded_frames(clip):
    """One a second, of 25."""
    with av.open(clip) as file:
        frames = list(file.decode(video=0))[12::25]
        return [frame.to_ndarray(width=224, height=224, format="rgb24") for frame in frames]


def bare_passes():
    """Decoding and the network alone. Whisper is cut down to a clip's length and hears zeros."""
    from transformers import AutoModel

    whisper = AutoModel.from_pretrained(SMALL["sound"]["model"]).encoder
    whisper.config.max_source_positions = 150
    whisper.embed_positions = torch.nn.Embedding(150, whisper.config.d_model)
    resnet = AutoModel.from_pretrained(SMALL["video"]["model"])
    resnet.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def sound(rows):
        for start in range(0, len(rows), 10):
            clips = [decoded_sound(row["video"]) for row in rows[start : start + 10]]
            whisper(torch.zeros(len(clips), 80, 300))

    @torch.no_grad()
    def video(rows):
        for start in range(0, len(rows), 3):
            frames = [f for row in rows[start : start + 3] for f in decoded_frames(row["video"])]
            resnet(torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2).float())

    return {"sound": sound, "video": video}


def overhead(args):
    """The two take turns on 30 clips, five times after a warm-up."""
    rows, extractors = table(args.data)[:30], Extractors(default_catalog(), "cpu")
    print("| kind | ms a clip | decoding and forward | ratio | its range |\n|---|---|---|---|---|")
    for kind, bare in bare_passes().items():
        turns = [
            (seconds(extract, extractors, rows, [kind]), seconds(bare, rows)) for _ in range(6)
        ]
        ours, theirs = 1000 * np.array(turns[1:]).T / len(rows)
        ratios = ours / theirs
        print(
            f"| {kind} | {np.median(ours):.0f} | {np.median(theirs):.0f} | "
            f"{np.median(ratios):.2f} | {ratios.min():.2f} to {ratios.max():.2f} |",
            flush=True,
        )


def scale(args):
    """Each count has a process of its own, which builds the networks before the clock starts."""
    if args.clips is None:
        print("| clips | seconds | peak MB |\n|---|---|---|", flush=True)
        for count in (args.fewest, 10 * args.fewest):
            subprocess.run([sys.executable, *sys.argv, "--clips", str(count)], check=True)
        return
    import resource

    rows, extractors = table(args.data), Extractors(default_catalog(), "cpu")
    extract(extractors, rows[:2], SMALL)
    taken = seconds(extract, extractors, rows[: args.clips], SMALL)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"| {args.clips} | {taken:.1f} | {peak:.0f} |")


def main():
    parts = {part.__name__: part for part in (accuracy, overhead, scale)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--set", default="{}", help="further settings, as JSON")
    parser.add_argument("--fewest", type=int, default=100, help="clips of the smaller scale")
    parser.add_argument("--clips", type=int, help=argparse.SUPPRESS)
    parser.add_argument("--output", type=Path, default=Path("runs/media"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    parts[args.part](args)


if __name__ == "__main__":
    main()
