"""The accuracy suite: test scores on real and synthetic sets, over three seeds.

    python benchmarks/accuracy.py DATA [--sets NAME ...]
    python benchmarks/accuracy.py DATA --auto SECONDS
    python benchmarks/accuracy.py DATA --models hoidp efnn --sets utd_mhad auslan

The first form sets the default model beside `linear`, `forest` and the modality that is best alone
on validation. The second adds `zoo auto`. The third scores registry entries. Finished runs are
kept and not repeated.
"""

import argparse
import csv
import json
import multiprocessing
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import torch
from sklearn.metrics import f1_score, roc_auc_score

import tasks
import zoo
from zoo.cli.flags import assignments

FROZEN_TEXT = {"data.extractors.raw_text": "hf-text"}
# Each real set's place in DATA, its score, and any settings.
REAL = {
    "utd_mhad": ("utd_mhad", "accuracy", {}),
    "auslan": ("auslan.npz", "accuracy", {}),
    "mfeat": ("mfeat.npz", "accuracy", {}),
    "grid_s1": ("grid_s1", "accuracy", {}),
    "clothing_reviews": ("clothing_reviews", "auc", FROZEN_TEXT),
    "mosi_glove": ("mosi_glove.npz", "mae", {}),
    "mosi_text": ("mosi_text.npz", "mae", FROZEN_TEXT),
    "meld": ("meld", "f1", FROZEN_TEXT),
    "pom": ("pom", "mae", {}),
    "houses": ("houses", "mae", {}),
}
SYNTHETIC_NUMBERS = ("level", "useless", "skewed")
RESAMPLES = 200


def metric_of(name):
    return REAL[name][1] if name in REAL else "mae" if name in SYNTHETIC_NUMBERS else "accuracy"


def sign_of(name):
    return -1 if metric_of(name) == "mae" else 1


def source_of(args, name):
    """The data, and its settings."""
    return (
        (args.data / REAL[name][0], REAL[name][2]) if name in REAL else (tasks.generate(name), {})
    )


def run_one(args, job):
    """`row` is a registry name, `default`, `auto`, or `MODALITY alone`."""
    name, row, seed = job
    folder = args.output / name / f"{row}-{seed}"
    record = folder.with_name(f"{folder.name}.json")
    if not record.exists():
        warnings.simplefilter("ignore", zoo.ZooWarning)
        (data, settings), started = source_of(args, name), time.perf_counter()
        if row == "auto":
            metric = metric_of(name)
            run = zoo.auto(data, time=args.auto, metric=metric, seed=seed, output=folder)
        else:
            torch.set_num_threads(1)
            alone = {"data.modalities": [row[:-6]]} if row.endswith(" alone") else {}
            model, settings = None if alone or row == "default" else row, settings | alone
            settings |= assignments("--set", args.set)
            run = zoo.train(
                model, data=data, seed=seed, overrides=settings, output=folder, resume=True
            )
        found = {split: run.metrics[split][metric_of(name)] for split in ("valid", "test")}
        found |= {"seconds": time.perf_counter() - started}
        record.write_text(json.dumps(found | {"modalities": list(run.model.schema.inputs)}))
    return json.loads(record.read_text()) | {"folder": folder}


def scorer(name, run):
    """A function from numbers of test rows to the run's score on them, and how many there are."""
    with (run["folder"] / "predictions.csv").open(encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    cells = np.array(rows)

    def columns(prefix):
        return cells[:, [key.startswith(prefix) for key in header]]

    labels, metric = columns("label"), metric_of(name)
    if metric == "auc":
        truth, chances = labels[:, 0], columns("probability")[:, -1].astype(float)
        return lambda picked: roc_auc_score(truth[picked], chances[picked]), len(truth)
    if metric == "f1":
        truth, said = labels[:, 0], columns("prediction")[:, 0]
        return lambda picked: f1_score(truth[picked], said[picked], average="weighted"), len(truth)
    if metric == "accuracy":
        each = labels == columns("prediction")
    else:
        each = np.abs(labels.astype(float) - columns("prediction").astype(float))
    return lambda picked: each[picked].mean(), len(each)


def lead(name, ours, theirs):
    """How far `ours` is ahead, in standard errors of the difference over test rows and seeds."""
    scorers = [[scorer(name, run) for run in runs] for runs in (ours, theirs)]
    count, rng = scorers[0][0][1], np.random.default_rng(0)
    resampled = [
        np.subtract(*(np.mean([score(rows) for score, _ in own]) for own in scorers))
        for rows in rng.integers(count, size=(RESAMPLES, count))
    ]
    tests = [[run["test"] for run in runs] for runs in (ours, theirs)]
    over_seeds = sum(np.var(own, ddof=1) / len(own) for own in tests if own[1:])
    error = np.sqrt(np.var(resampled) + over_seeds)
    return sign_of(name) * np.subtract(*map(np.mean, tests)) / max(error, 1e-12)


def shown(runs, split="test", spread=False):
    values = [run[split] for run in runs]
    form = "{:,.0f}" if np.mean(values) >= 100 else "{:.3f}"
    deviation = f" ± {form.format(np.std(values, ddof=1))}" if spread and values[1:] else ""
    return form.format(np.mean(values)) + deviation


def print_row(*cells):
    print("|", " | ".join(cells), "|", flush=True)


def run_all(pool, args, jobs):
    """By set and row, each seed's run."""
    found = {}
    for (name, row, _), run in zip(jobs, pool.imap(partial(run_one, args), jobs), strict=True):
        found.setdefault(name, {}).setdefault(row, []).append(run)
    return found


def entries(pool, args):
    jobs = [(n, row, seed) for seed in range(args.seeds) for n in args.sets for row in args.models]
    found = run_all(pool, args, jobs)
    print_row("Entry", *(f"`{n}` {metric_of(n)}, valid | test" for n in args.sets))
    for row in args.models:
        runs = [found[name][row] for name in args.sets]
        print_row(f"`{row}`", *(f"{shown(r, 'valid')} | {shown(r, spread=True)}" for r in runs))


def suite(pool, args):
    seeds = range(args.seeds)
    rows = [("linear", 0), *((row, seed) for row in ("default", "forest") for seed in seeds)]
    found = run_all(pool, args, [(name, *row) for name in args.sets for row in rows])
    inputs = {name: found[name]["default"][0]["modalities"] for name in args.sets}
    singles = {n: [f"{m} alone" if ms[1:] else "default" for m in ms] for n, ms in inputs.items()}
    probes = run_all(pool, args, [(name, row, 0) for name in args.sets for row in singles[name]])
    best = {n: max(own, key=lambda r: sign_of(n) * own[r][0]["valid"]) for n, own in probes.items()}
    alone = run_all(pool, args, [(name, best[name], seed) for name in args.sets for seed in seeds])
    header = ["Set", "Score", "`linear`", "`forest`", "best alone", "default", "least lead"]
    print_row(*header, *["`auto`", "least lead"] * bool(args.auto))
    for name in args.sets:
        own, cells = found[name], []
        rivals = [own["linear"], own["forest"], alone[name][best[name]]]
        autos = [run_one(args, (name, "auto", s)) for s in range(args.auto_seeds) if args.auto]
        for runs in filter(None, [own["default"], autos]):
            cells += [shown(runs, spread=True), f"{min(lead(name, runs, r) for r in rivals):+.1f}"]
            rivals.append(runs)
        title = f"`{name}`" + ", synthetic" * (name not in REAL)
        print_row(title, metric_of(name), *map(shown, rivals[:3]), *cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=[*REAL, *tasks.TASKS])
    parser.add_argument("--models", nargs="+")
    parser.add_argument("--auto", type=float, help="seconds for each run of zoo auto")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--auto-seeds", type=int, default=3)
    parser.add_argument("--set", action="append", help="for all but auto; give it its own --output")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--output", type=Path, default=Path("runs/accuracy"))
    args = parser.parse_args()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["zoo.training.run", "torch._dynamo"])
    with context.Pool(args.workers) as pool:
        (entries if args.models else suite)(pool, args)


if __name__ == "__main__":
    main()
