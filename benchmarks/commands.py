"""Every command on synthetic inputs of two sizes, from the command line and from Python.

    python benchmarks/commands.py [--rows 500] [--only train predict]

The command line's time is that of the whole process. Python's is that of the call in one session,
whose imports an untimed round on a few rows has paid for. Nothing is cached unless it says so.
"""

import argparse
import os
import shlex
import tempfile
import time
import warnings
import wave
from contextlib import chdir
from pathlib import Path

import numpy as np
from PIL import Image

import zoo
from processes import run_zoo

WIDE_COLUMNS, AUTO_SECONDS = 6373, 6
NO_ROWS = "export"  # it reads no data, so it is timed at one size, and with its imports
CHEAP = {"image": "pixels", "sound": "log-mel"}
CHEAP_FLAGS = " ".join(f"--set data.extractors.{kind}={name}" for kind, name in CHEAP.items())

# Each as a command line and as a call. Some read what an earlier one has written.
COMMANDS = {
    "data info, table": ("data info table.csv", lambda: zoo.data_info("table.csv")),
    "data info, wide table": ("data info wide.csv", lambda: zoo.data_info("wide.csv")),
    "data info, wide, cached": ("data info wide.csv", lambda: zoo.data_info("wide.csv")),
    "data convert": (
        "data convert clips.npz -o clips.safetensors",
        lambda: zoo.convert_data("clips.npz", "clips.safetensors"),
    ),
    "extraction": (
        f"data convert media/list.csv -o media.safetensors {CHEAP_FLAGS}",
        lambda: zoo.convert_data("media/list.csv", "media.safetensors", extractors=CHEAP),
    ),
    "train": (
        "train --data clips.npz --epochs 2 -o run",
        lambda: zoo.train(data="clips.npz", epochs=2, output="run"),
    ),
    "predict": (
        "predict run --data clips.npz -o predicted.csv",
        lambda: zoo.predict("run", "clips.npz").save("predicted.csv"),
    ),
    "evaluate": ("evaluate run --data clips.npz", lambda: zoo.evaluate("run", "clips.npz")),
    "explain": (
        "explain run --data clips.npz -o explained",
        lambda: zoo.explain("run", "clips.npz", output="explained"),
    ),
    "export": ("export run -o model.onnx", lambda: zoo.export("run", "model.onnx")),
    "compare": (
        "compare concat --data table.csv --seeds 2 --epochs 2 -o study",
        lambda: zoo.compare(["concat"], data="table.csv", seeds=2, epochs=2, output="study"),
    ),
    "auto": (
        f"auto --data table.csv --time {AUTO_SECONDS} -o best",
        lambda: zoo.auto("table.csv", time=AUTO_SECONDS, output="best"),
    ),
}


def write_table(path, header, rows):
    path.write_text("\n".join(",".join(map(str, row)) for row in (header, *rows)) + "\n")


def write_media(folder, labels, rng):
    """A picture and a second of sound for each label."""
    folder.mkdir()
    for k in range(len(labels)):
        Image.fromarray(rng.integers(256, size=(96, 96, 3), dtype=np.uint8)).save(
            folder / f"{k}.jpg"
        )
        with wave.open(str(folder / f"{k}.wav"), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes(rng.integers(-9000, 9000, 16_000, dtype=np.int16).tobytes())
    rows = ((label, f"{k}.jpg", f"{k}.wav") for k, label in enumerate(labels))
    write_table(folder / "list.csv", ["label", "photo", "voice"], rows)


def write_inputs(folder, count):
    """`count` rows of a table and of padded sequences, and a fifth as many wide rows and files."""
    rng = np.random.default_rng(0)
    labels = rng.normal(size=count).round(3)
    numbers = (rng.normal(size=(count, 20)) + 0.3 * labels[:, None]).round(4)
    towns = rng.choice(["Ayr", "Bath", "Cork", "Derby"], count)
    header = ["label", "town", *(f"size_{letter}" for letter in "abcdefghijklmnopqrst")]
    write_table(folder / "table.csv", header, np.column_stack([labels, towns, numbers]))

    cells = np.char.mod("%.5f", rng.normal(size=50_000)).astype(object)
    wide = ((label, *rng.choice(cells, WIDE_COLUMNS)) for label in labels[::5])
    write_table(folder / "wide.csv", ["label", *(f"audio_{k}" for k in range(WIDE_COLUMNS))], wide)

    real = (np.arange(30) < rng.integers(5, 31, count)[:, None])[:, :, None]
    clips = {
        name: ((rng.normal(size=(count, 30, width)) + labels[:, None, None]) * real).astype("f4")
        for name, width in (("text", 100), ("audio", 20), ("vision", 30))
    }
    np.savez(folder / "clips.npz", label=labels, **clips)
    write_media(folder / "media", labels[::5], rng)


def timed(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def measure(count, names, ways):
    """The seconds of each command, in each way."""
    seconds = {name: [] for name in names}
    for way in ways:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            write_inputs(Path(folder), count)
            os.environ["ZOO_CACHE_DIR"] = str(Path(folder, ".cache"))
            for name in names:
                line, call = COMMANDS[name]
                took = run_zoo(*shlex.split(line)).seconds if way == "command" else timed(call)
                seconds[name].append(took)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500, help="of the small inputs")
    parser.add_argument("--only", nargs="+", choices=COMMANDS, default=list(COMMANDS))
    args = parser.parse_args()
    warnings.simplefilter("ignore", zoo.ZooWarning)
    measure(100, [name for name in args.only if name not in ("auto", NO_ROWS)], ["call"])
    small = measure(args.rows, args.only, ["command", "call"])
    large = measure(10 * args.rows, [n for n in args.only if n != NO_ROWS], ["command", "call"])
    print("| seconds | command line | on 10 times the rows | Python | on 10 times the rows |")
    for name in args.only:
        cells = [
            f"{own[name][k]:.2f}" if name in own else "" for k in (0, 1) for own in (small, large)
        ]
        print(f"| {name} | {' | '.join(cells)} |")
