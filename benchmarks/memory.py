"""Memory on synthetic data: files that are larger than a cap, and one very long sample.

    python benchmarks/memory.py [--parts cap long] [--cap 0.8] [--size 2] [--fusions lmf mfn]

`cap` needs twice `--size` GB of disk, in the temporary folder. For Linux.
"""

import argparse
import json
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import zoo
from processes import run_zoo
from zoo.data import Dataset, LabelSet, Modality, write_dataset

# The steps of a sample, and each modality's width.
SHAPES = {
    "sequences": (50, {"text": 768, "audio": 74, "vision": 35}),
    "signals": (2000, {"wrist": 32, "ankle": 32}),
    "vectors": (1, {"image": 2048, "text": 1024}),
}
LONGEST = 20_000
# Attention over all pairs of steps needs memory for each pair, and `mag` reads raw text.
NOT_FOR_LONG = ("mult", "mbt", "mag")


def write_set(path, lengths, widths):
    """The label is the level of each modality's first column."""
    rng, modalities = np.random.default_rng(0), {}
    labels = rng.normal(size=len(lengths))
    for name, width in widths.items():
        values = rng.standard_normal((lengths.sum(), width), np.float32)
        values[:, :8] += np.repeat(labels.astype(np.float32), lengths)[:, None]
        modalities[name] = Modality("sequence" if lengths.max() > 1 else "vector", values, lengths)
    split = np.array(["train"] * 8 + ["valid", "test"])[np.arange(len(lengths)) % 10]
    labelled = [LabelSet(("label",))]
    write_dataset(Dataset(modalities, {"label": labels}, labelled, split=split), path)


def write_apart(*arguments):
    """A child's peak memory starts from that of its parent, which must therefore stay small."""
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_set, *arguments).result()


def under_a_cap(args):
    print("| data | samples | file | cap | train | test MAE | constant's | predict |")
    for name in args.shapes:
        steps, widths = SHAPES[name]
        count = int(args.size * 1e9 / (4 * steps * sum(widths.values())))
        with tempfile.TemporaryDirectory() as folder:
            data, run, out = (Path(folder, n) for n in ("set.safetensors", "run", "out.csv"))
            write_apart(data, np.full(count, steps), widths)
            limits = {"cap": int(args.cap * 1e9), "ZOO_CACHE_DIR": folder}
            trained = run_zoo("train", "--data", data, "--epochs", 1, "-o", run, **limits)
            predicted = run_zoo("predict", run, "--data", data, "-o", out, **limits)
            assert len(out.read_text().splitlines()) == count + 1
            error = json.loads((run / "metrics.json").read_text())["test"]["mae"]
            print(
                f"| {name} | {count:,} | {data.stat().st_size / 1e9:.1f} GB | {args.cap} GB "
                f"| {trained.seconds:.0f} s | {error:.2f} | 0.80 | {predicted.seconds:.0f} s |",
                flush=True,
            )


def one_long_sample(args):
    print("| fusion | peak GB | seconds |")
    lengths = np.append(LONGEST, np.random.default_rng(0).integers(5, 30, 199))
    fusions = [name for name in zoo.Catalog.discover().names("fusion") if name not in NOT_FOR_LONG]
    with tempfile.TemporaryDirectory() as folder:
        write_apart(data := Path(folder, "set.safetensors"), lengths, {"first": 16, "second": 8})
        for name in args.fusions or fusions:
            cost = run_zoo("train", name, "--data", data, "--epochs", 1, "-o", Path(folder, name))
            print(f"| {name} | {cost.peak:.2f} | {cost.seconds:.0f} |", flush=True)


PARTS = {"cap": under_a_cap, "long": one_long_sample}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--cap", type=float, default=0.8, help="GB of private memory")
    parser.add_argument("--size", type=float, default=2, help="GB of each file")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--fusions", nargs="+")
    args = parser.parse_args()
    for part in args.parts:
        PARTS[part](args)
