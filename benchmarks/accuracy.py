"""Test scores of the registry's entries with their defaults, over three seeds.

    python benchmarks/accuracy.py DATA_FOLDER [--part features|text] [--models NAME ...]

Each run has a process and one thread of its own. Finished runs are kept and not repeated.
"""

import argparse
import json
import logging
import multiprocessing
import resource
import time
from pathlib import Path

import numpy as np
import torch

import zoo

SEEDS = range(3)
UNSUITED = {("self-mm", "auslan.npz")}  # the method is for regression
PRESETS = ("-mosi", "-mmsa")


def rows_of(part, models):
    """Each row's name, data file, model and overrides."""
    if part == "text":
        return [
            ("lmf", "mosi_text.npz", "lmf", {}),
            ("text alone", "mosi_text.npz", "concat", {"data.modalities": ["text"]}),
        ]
    names = models or [
        m["name"] for m in zoo.installed("models")["models"] if not m["name"].endswith(PRESETS)
    ]
    pairs = [(name, data) for name in names for data in ("auslan.npz", "mosi_glove.npz")]
    return [(name, data, name, {}) for name, data in pairs if (name, data) not in UNSUITED]


def run_one(job):
    data, model, overrides, seed, folder = job
    record = folder / "benchmark.json"
    if not record.exists():
        torch.set_num_threads(1)
        logging.getLogger("zoo").setLevel(logging.ERROR)
        started = time.perf_counter()
        run = zoo.train(
            model, data=data, seed=seed, overrides=overrides, output=folder, resume=True
        )
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        record.write_text(
            json.dumps(run.metrics | {"seconds": time.perf_counter() - started, "gb": peak})
        )
    return json.loads(record.read_text())


def summary(runs, split, metric):
    values = [run[split][metric] for run in runs]
    return f"{np.mean(values):.3f} ± {np.std(values, ddof=1):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["features", "text"], default="features")
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--output", type=Path, default=Path("runs/accuracy"))
    args = parser.parse_args()
    rows = rows_of(args.part, args.models)
    jobs = [
        (args.data / data, model, overrides, seed, args.output / f"{name}-{data[:-4]}-{seed}")
        for name, data, model, overrides in rows
        for seed in SEEDS
    ]
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["zoo.training.run", "torch._dynamo"])
    print("| model | data | metric | valid | test | non-0 Acc-2 | slowest run | peak memory |")
    with context.Pool(args.workers, maxtasksperchild=1) as pool:
        results = pool.imap(run_one, jobs)
        for name, data, _, _ in rows:
            runs = [next(results) for _ in SEEDS]
            metric = "mae" if "mae" in runs[0]["test"] else "accuracy"
            binary = summary(runs, "test", "acc2_non0") if metric == "mae" else ""
            cells = [
                name,
                data,
                metric,
                *(summary(runs, s, metric) for s in ("valid", "test")),
                binary,
            ]
            cells += [
                f"{max(r['seconds'] for r in runs):.0f} s",
                f"{max(r['gb'] for r in runs):.1f} GB",
            ]
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
