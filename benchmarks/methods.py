"""Each training method's effect on a light `lmf`, over five seeds.

    python benchmarks/methods.py DATA_FOLDER [--sets NAME ...]

Each set is one study, in one process with one thread. Finished runs are kept and not repeated.
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import zoo
from settings import LIGHT
from zoo.plugins.catalog import default_catalog

SETS = ("mosi_glove.npz", "auslan.npz", "utd_mhad")


def study(data, folder):
    """The rows' names, with the results of plain training and of each method that suits."""
    catalog, task = default_catalog(), zoo.compose("lmf", data=data).target.task
    names = [n for n in catalog.names("method") if task in catalog.load("method", n).tasks]
    vary = {"train.methods": [[], *names]}
    found = zoo.compare(
        ["lmf"], data=data, vary=vary, overrides=LIGHT, baselines=False, workers=1, output=folder
    )
    return ["none", *names], found.results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", default=SETS)
    parser.add_argument("--output", type=Path, default=Path("runs/methods"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    print("| data | metric | method | valid | test | test change ± s.e. over seeds |")
    for data in args.sets:
        names, results = study(args.data / data, args.output / Path(data).stem)
        metric = results["metric"]
        rows = {row["name"].partition("=")[2].replace("[]", "none"): row for row in results["rows"]}
        for name in names:
            valid, test = (rows[name][split][metric] for split in ("valid", "test"))
            changes = np.subtract(test["seeds"], rows["none"]["test"][metric]["seeds"])
            error = changes.std(ddof=1) / len(changes) ** 0.5
            cells = [
                data,
                metric,
                name,
                *(f"{s['mean']:.3f} ± {s['sd']:.3f}" for s in (valid, test)),
            ]
            cells.append("" if name == "none" else f"{changes.mean():+.3f} ± {error:.3f}")
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
