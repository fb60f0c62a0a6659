"""`best-text` on MOSI's transcripts and on MELD, and what its size, context and audio each add.

    python benchmarks/text.py DATA_FOLDER [--sets mosi meld] [--set KEY=VALUE ...]

Each run has a process of its own, for its peak memory. Finished runs are kept, and an interrupted
one goes on. The ablations are judged on validation, so their test scores are not shown.
"""

import argparse
import json
import resource
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean, stdev

import zoo
from zoo.cli.flags import assignments
from zoo.memory import reuse_freed_memory

TEXT = "model.encoders.text"
ALONE, NO_CONTEXT = {"data.modalities": ["text"]}, {f"{TEXT}.context": 0}
SHORT = {"train.epochs": 4}
BASE = {f"{TEXT}.model": "FacebookAI/roberta-base", f"{TEXT}.frozen_layers": 4} | SHORT
# MELD has eight times MOSI's rows, so one epoch has more updates than MOSI's six.
BY_F1 = {"train.monitor": "f1", "train.decision": "plain", "train.epochs": 1}

# The file, the scores, and each row's settings with whether its test scores are shown.
SETS = {
    "mosi": (
        "mosi_text.npz",
        ("mae", "acc2_non0"),
        {
            "best-text": ({}, True),
            "four-epochs": (SHORT, False),
            "no-context": (NO_CONTEXT, False),
            "base": (BASE, False),
            "base-no-context": (BASE | NO_CONTEXT, False),
            "base-no-audio": (BASE | ALONE, False),
        },
    ),
    "meld": (
        "meld",
        ("f1", "accuracy"),
        {"best-text": (ALONE | BY_F1, True), "no-context": (ALONE | BY_F1 | NO_CONTEXT, True)},
    ),
}


def train(data, settings, seed, folder):
    """The run's scores, minutes of training, and peak memory over all the processes that ran it."""
    reuse_freed_memory()  # as the command does
    record = folder.with_name(f"{folder.name}-peak.json")

    def note_peak(trainer=None):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        record.write_text(
            json.dumps(max(peak, float(record.read_text()) if record.exists() else 0))
        )

    if not (folder / "metrics.json").exists():
        arguments = {"overrides": settings, "seed": seed, "on_epoch": note_peak}
        zoo.train("best-text", data=data, output=folder, resume=True, **arguments)
        note_peak()
    metrics, facts = (
        json.loads((folder / f"{n}.json").read_text()) for n in ("metrics", "provenance")
    )
    return metrics | {
        "minutes": facts["cost"]["training_seconds"] / 60,
        "gb": float(record.read_text()),
    }


def spread(values):
    return f"{fmean(values):.3f}" + (f" ± {stdev(values):.3f}" if values[1:] else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--rows", nargs="+", help="only these, such as best-text")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--set", action="append", help="for every run; give it its own --output")
    parser.add_argument("--output", type=Path, default=Path("runs/text"))
    args = parser.parse_args()
    given = assignments("--set", args.set)
    for name in args.sets:
        file, scores, rows = SETS[name]
        columns = [(split, score) for split in ("valid", "test") for score in scores]
        print(f"\n| {name} |", *(f"{a} {b} |" for a, b in columns), "minutes | peak GB |")
        for row in [row for row in rows if row in (args.rows or rows)]:
            (settings, tested), runs = rows[row], []
            for seed in range(args.seeds):
                folder = args.output / name / f"{row}-{seed}"
                with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
                    job = pool.submit(train, args.data / file, settings | given, seed, folder)
                    runs.append(job.result())
            cells = [
                spread([run[split][score] for run in runs]) if tested or split == "valid" else ""
                for split, score in columns
            ]
            minutes, peak = fmean(run["minutes"] for run in runs), max(run["gb"] for run in runs)
            print("|", " | ".join([row, *cells, f"{minutes:.0f}", f"{peak:.1f}"]), "|", flush=True)


if __name__ == "__main__":
    main()
