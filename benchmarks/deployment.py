"""Missing modalities and compression on auslan.npz, as means of three seeds on test.

python benchmarks/deployment.py DATA_FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import torch

import zoo
from settings import LIGHT

SEEDS = range(3)
DROP_RATE = 0.25
ERROR, EPOCHS = 0.33, 10  # chosen on validation


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--output", type=Path, default=Path("runs/deployment"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    data = args.data / "auslan.npz"

    def trained(name, model, **overrides):
        overrides = LIGHT | overrides
        folders = (args.output / f"{name}-auslan-{seed}" for seed in SEEDS)
        return [
            zoo.train(model, data=data, seed=seed, overrides=overrides, output=f, resume=True).model
            for seed, f in enumerate(folders)
        ]

    def accuracy(models, names):
        overrides = {"data.modalities": names}
        return np.mean(
            [zoo.evaluate(model, data, overrides=overrides)["accuracy"] for model in models]
        )

    names = list(zoo.load_data(data).modalities)
    print("| train.drop_modalities | all |", " | ".join(f"no {name}" for name in names), "|")
    for name, rate in (("lmf", 0), ("lmf-dropping", DROP_RATE)):
        models = trained(name, "lmf", train={"drop_modalities": rate})
        subsets = [names, *([n for n in names if n != absent] for absent in names)]
        print(
            f"| {rate} |", " | ".join(f"{accuracy(models, subset):.3f}" for subset in subsets), "|"
        )

    print("\n| | fusion parameters | samples/s | test accuracy |")
    found = [
        zoo.compress(m, data, error=ERROR, epochs=EPOCHS, curve=()).results
        for m in trained("tfn", "tfn")
    ]
    for name in ("original", "compressed"):
        rows = [
            [r[name]["fusion_parameters"], r[name]["inference_rate"], r[name]["test"]["accuracy"]]
            for r in found
        ]
        print("| {} | {:,.0f} | {:,.0f} | {:.3f} |".format(name, *np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
