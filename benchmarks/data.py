"""Aligning a synthetic .csd set of MOSEI's size, and opening it again from the cache.

    python benchmarks/data.py [--videos 320 3200]

3,200 videos of about a minute take 6 GB of disk, in the temporary folder.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

SEGMENTS_PER_VIDEO, SEGMENT_SECONDS = 23_000 / 3_200, 7.3
# Rows a second, and width.
SEQUENCES = {"WordVectors": (2.7, 300), "COVAREP": (100, 74), "Facet42": (30, 35)}

MEASURE = """
import json, resource, sys, time
started = time.perf_counter()
import zoo
data = zoo.load_data(sys.argv[1])
seconds = time.perf_counter() - started
size = sum(modality.values.nbytes for modality in data.modalities.values()) / 1e9
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
print(json.dumps([len(data), seconds, size, peak]))
"""


def write_set(folder, videos):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal(10**7, dtype=np.float32)
    with ExitStack() as stack:
        files = {
            n: stack.enter_context(h5py.File(folder / f"{n}.csd", "w"))
            for n in (*SEQUENCES, "Words", "Labels")
        }

        def put(name, video, features, edges):
            files[name][f"{name}/data/v{video}/features"] = features
            files[name][f"{name}/data/v{video}/intervals"] = edges

        for video in range(videos):
            count = 1 + rng.poisson(SEGMENTS_PER_VIDEO - 1)
            starts = rng.permutation(count) * (SEGMENT_SECONDS + 1)
            put(
                "Labels",
                video,
                rng.uniform(0, 3, (count, 7)),
                np.c_[starts, starts + SEGMENT_SECONDS],
            )
            for name, (rate, width) in SEQUENCES.items():
                times = np.arange(int(count * (SEGMENT_SECONDS + 1) * rate)) / rate
                edges = np.c_[times, times + 1 / rate]
                put(name, video, noise[: len(times) * width].reshape(-1, width), edges)
                if name == "WordVectors":
                    put("Words", video, np.full((len(times), 1), b"word"), edges)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=int, nargs="+", default=[320, 3200])
    print("| videos | segments | first read | result | peak memory | from the cache |")
    for videos in parser.parse_args().videos:
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
            write_set(Path(folder), videos)
            command, environment = (
                [sys.executable, "-c", MEASURE, folder],
                os.environ | {"ZOO_CACHE_DIR": cache},
            )
            first, again = (
                json.loads(subprocess.check_output(command, env=environment)) for _ in range(2)
            )
        print(
            "| {:,} | {:,} | {:.1f} s | {:.2f} GB | {:.2f} GB | {:.2f} s |".format(
                videos, *first, again[1]
            )
        )


if __name__ == "__main__":
    main()
