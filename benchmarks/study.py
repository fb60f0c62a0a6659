"""A study of 20 runs on one worker and on two, timed as whole commands.

python benchmarks/study.py
"""

import json
import subprocess
import sys
import tempfile
import time

COMMAND = "-m zoo compare hoidp lmf df gmu --data demo --seeds 5 --no-baselines --device cpu --json"

if __name__ == "__main__":
    print("| workers | seconds | training seconds a worker | overhead |")
    for workers in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            started = time.perf_counter()
            arguments = [*COMMAND.split(), "--workers", str(workers), "-o", folder]
            done = subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            seconds = time.perf_counter() - started
        runs = [run for row in json.loads(done.stdout)["rows"] for run in row["runs"]]
        training = sum(run["seconds"] for run in runs) / workers
        print(f"| {workers} | {seconds:.1f} | {training:.1f} | {seconds / training - 1:.1%} |")
