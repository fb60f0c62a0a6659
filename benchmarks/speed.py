"""MMSA's models and trainer against ours, in turn, on one machine.

    pip install --no-deps MMSA==2.2.1
    pip install transformers easydict pandas scikit-learn tqdm nvidia-ml-py
    python benchmarks/speed.py [--parts mosi mosei unpadded entries limits]
    python benchmarks/speed.py --device cuda [--parts mosi mosei unpadded]

Both sides get the same file, layer sizes, training batch size and threads, and otherwise keep
their own settings. Where our default precision is not float32, float32 is timed beside it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from math import ceil
from pathlib import Path
from statistics import geometric_mean, median

import zoo
from synthetic import SHAPES, write_mmsa_pickle

# Timed epochs, and the training samples of each shape, of which a CPU gets a slice.
CASES = {
    "lmf": (5, {"mosi": 1284, "mosei": 2560, "unpadded": 1284}),
    "tfn": (3, {"mosi": 1284, "mosei": 1024, "unpadded": 640}),
    "mfn": (2, {"mosi": 1284, "mosei": 1024, "unpadded": 256}),
    "mult": (1, {"mosi": 512, "mosei": 384, "unpadded": 128}),
}
CONCURRENT_RUNS, RUN_BATCHES = 8, 500


class Bench:
    def __init__(self, device, folder):
        self.device, self.folder = device, Path(folder)
        self.data, self.server = cache(self._data), cache(self._server)

    def _data(self, shape, samples):
        path = self.folder / f"{shape}-{samples}.pkl"
        return str(write_mmsa_pickle(path, shape, samples / SHAPES[shape][0]))

    def _server(self, library):
        command = [sys.executable, Path(__file__).with_name("contenders.py"), library]
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"TQDM_DISABLE": "1"},
        )

    def time(self, library, name, shape="mosi", samples=1284, epochs=3, runs=1, **more):
        request = {"name": name, "data": self.data(shape, samples), "epochs": epochs, "runs": runs}
        server = self.server(library)
        print(json.dumps(request | more | {"device": self.device}), file=server.stdin, flush=True)
        return json.loads(server.stdout.readline())


def row(*cells):
    print(
        "|",
        " | ".join(f"{c:.2f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def against_mmsa(bench, shape):
    """Inference is always in float32."""
    ratios = {"training": [], "training in float32": [], "inference": []}
    row(shape, "samples", "parameters, MMSA / ours", "epoch s", "peak GB", "training", "inference")
    for name, (epochs, sizes) in CASES.items():
        case = shape, sizes[shape], epochs
        theirs = bench.time("mmsa", name, *case)
        ours = plain = bench.time("zoo", f"{name}-mmsa", *case)
        training = f"{theirs['epoch'] / ours['epoch']:.2f} in {ours['precision']}"
        if ours["precision"] != "float32":
            plain = bench.time("zoo", f"{name}-mmsa", *case, precision="float32")
            training += f", {theirs['epoch'] / plain['epoch']:.2f} in float32"
        ratios["training"].append(theirs["epoch"] / ours["epoch"])
        ratios["training in float32"].append(theirs["epoch"] / plain["epoch"])
        ratios["inference"].append(theirs["inference"] / ours["inference"])
        both = [
            f"{theirs[k]:{f}} / {ours[k]:{f}}"
            for k, f in (("parameters", ","), ("epoch", ".2f"), ("gb", ".1f"))
        ]
        row(name, sizes[shape], *both, training, ratios["inference"][-1])
        if (name, shape) == ("tfn", "mosi"):
            hoidp = bench.time("zoo", "hoidp-mmsa")
            row("HOIDP against MMSA's TFN", theirs["epoch"] / hoidp["epoch"])
    if ratios["training in float32"] == ratios["training"]:
        del ratios["training in float32"]
    summarise(ratios)


def against_mmsa_on_a_gpu(bench, shape):
    """A whole run has about `RUN_BATCHES` batches. MMSA's is its first epoch plus mean ones."""
    kinds = ["epoch", "whole run"]
    kinds += [f"{kind}, {CONCURRENT_RUNS} at once" for kind in kinds]
    ratios, samples = {kind: [] for kind in [*kinds, "inference"]}, SHAPES[shape][0]
    row(shape, "epoch ms, MMSA / ours", "whole run s", "graphs", *ratios)
    for name, (epochs, _) in CASES.items():
        theirs = bench.time("mmsa", name, shape, samples, epochs)
        epochs = max(4, ceil(RUN_BATCHES / theirs["batches"]))
        theirs["whole"] = theirs["first"] + (epochs - 1) * theirs["epoch"]
        ours = {
            runs: bench.time("zoo", f"{name}-mmsa", shape, samples, epochs, runs)
            for runs in (1, CONCURRENT_RUNS)
        }
        found = [
            n * theirs[key] / own[key] for n, own in ours.items() for key in ("epoch", "whole")
        ]
        found.append(theirs["inference"] / ours[1]["inference"])
        for values, ratio in zip(ratios.values(), found, strict=True):
            values.append(ratio)
        epoch = f"{1000 * theirs['epoch']:.0f} / {1000 * ours[1]['epoch']:.0f}"
        row(
            name,
            epoch,
            f"{theirs['whole']:.1f} / {ours[1]['whole']:.1f}",
            ours[1]["graphs"],
            *found,
        )
    summarise(ratios)


def summarise(ratios):
    for key, values in ratios.items():
        row(key, "geometric mean", geometric_mean(values), "worst", min(values))


def entries(bench):
    row("entry", "parameters", "trained/s", "predicted/s", "peak GB")
    for entry in zoo.installed("models")["models"]:
        if not entry["name"].endswith(("-mmsa", "-mosi", "-text")):
            found = bench.time("zoo", entry["name"], epochs=2)
            rates = (f"{round(1284 / found[key], -1):,.0f}" for key in ("epoch", "inference"))
            row(entry["name"], f"{found['parameters']:,}", *rates, f"{found['gb']:.1f}")


def process_seconds(*arguments, repeats=5):
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        seconds.append(time.perf_counter() - started)
    return median(seconds)


def limits(bench):
    lmf, hoidp = (bench.time("zoo", name, epochs=7)["epoch"] for name in ("lmf", "hoidp"))
    row("an epoch of hoidp over one of lmf", hoidp / lmf)
    row(
        "an epoch on ten times the samples", bench.time("zoo", "lmf", samples=12_840)["epoch"] / lmf
    )
    model = bench.folder / "model.safetensors"
    subprocess.run(
        [sys.executable, "-m", "zoo", "compose", "hoidp", "-o", model],
        check=True,
        capture_output=True,
    )
    predict = process_seconds("-m", "zoo", "predict", model, "--data", "demo")
    row(
        "seconds of zoo predict beyond import torch",
        predict - process_seconds("-c", "import torch"),
    )
    for arguments in ("list", "--help"):
        row(f"seconds of zoo {arguments}", process_seconds("-m", "zoo", arguments))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--parts", nargs="+", default=[*SHAPES, "entries", "limits"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(args.device, folder)
        for part in args.parts:
            print()
            if part in SHAPES:
                (against_mmsa_on_a_gpu if args.device == "cuda" else against_mmsa)(bench, part)
            else:
                {"entries": entries, "limits": limits}[part](bench)


if __name__ == "__main__":
    main()
