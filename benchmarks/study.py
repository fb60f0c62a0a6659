"""A study of 20 runs on one worker and on two, timed as whole commands.

    python benchmarks/study.py [--device cuda] [--seeds 5] [--workers 1 2]

On a GPU, one worker is compared with the default. An overhead is given only for the CPU.
"""

import argparse
import json
import tempfile

from processes import run_zoo
from settings import LIGHT

COMMAND = "compare hoidp lmf df gmu --data demo --no-baselines --json"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seeds", default="5")
    parser.add_argument("--workers", type=int, nargs="+", help="0 is the default number")
    args = parser.parse_args()
    on_cpu = args.device == "cpu"
    print("| workers | seconds |" + " training seconds a worker | overhead |" * on_cpu)
    for workers in args.workers or (1, 2 if on_cpu else 0):
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--device", args.device, "--seeds", args.seeds, "-o", folder]
            flags += ["--workers", str(workers)] if workers else []
            flags += [f"--set={key}={json.dumps(value)}" for key, value in LIGHT.items()]
            done = run_zoo(*COMMAND.split(), *flags)
        seconds = done.seconds
        line = f"| {workers or 'default'} | {seconds:.1f} |"
        if on_cpu and workers:
            runs = [run for row in json.loads(done.output)["rows"] for run in row["runs"]]
            training = sum(run["seconds"] for run in runs) / workers
            line += f" {training:.1f} | {seconds / training - 1:.1%} |"
        print(line, flush=True)
