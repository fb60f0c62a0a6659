"""`zoo auto` beside AutoGluon-Multimodal on raw tables, with the same backbones and one thread.

    python benchmarks/peer.py DATA --python PEER_ENVIRONMENT/bin/python

The peer needs an environment of its own, with `autogluon.multimodal`. It trains within
`--limit` seconds. zoo then gets a fifth of the time that the peer's whole process took, and an
empty feature cache. Finished runs are kept and not repeated.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

TEXT = "sentence-transformers/all-MiniLM-L6-v2"
PEERS_IMAGE = "resnet18.a1_in1k"
OUR_BACKBONES = {
    "houses": "data.extractors.image={name: hf-image, model: microsoft/resnet-18}",
    "clothing_reviews": f"data.extractors.raw_text={{name: hf-text, model: {TEXT}}}",
}
# Our name of each set's score, and the peer's.
SETS = {"houses": ("mae", "mean_absolute_error"), "clothing_reviews": ("auc", "roc_auc")}


def fit_peer(table, name, limit, seed, folder):
    """Runs in the peer's environment."""
    import pandas as pd
    from autogluon.multimodal import MultiModalPredictor

    rows, metric = pd.read_csv(table), SETS[name][1]
    photos = [column for column in rows if column.endswith("_photo")]
    rows[photos] = rows[photos].map(lambda file: str(table.parent / file))
    train, valid, test = (
        rows[rows["split"] == split].drop(columns=["id", "split", "group"])
        for split in ("train", "valid", "test")
    )
    task = "regression" if metric == "mean_absolute_error" else "binary"
    predictor = MultiModalPredictor("label", task, eval_metric=metric, path=str(folder / "model"))
    settings = {
        "model.hf_text.checkpoint_name": TEXT,
        "model.hf_text.text_trivial_aug_maxscale": 0,  # or it tries to download NLTK's data
        "model.timm_image.checkpoint_name": PEERS_IMAGE,
        "env.num_workers": 0,
        "env.num_workers_inference": 0,
    }
    predictor.fit(train, tuning_data=valid, time_limit=limit, hyperparameters=settings, seed=seed)
    score = abs(predictor.evaluate(test, metrics=[metric])[metric])
    (folder / "metrics.json").write_text(json.dumps({"test": {SETS[name][0]: float(score)}}))


def timed(command, folder, metric):
    """The test score that a command writes to `folder`, and the seconds of its whole process."""
    record = folder.with_suffix(".json")
    if not record.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as cache, folder.with_suffix(".log").open("w") as log:
            limits = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "ZOO_CACHE_DIR": cache}
            env, started = os.environ | limits, time.perf_counter()
            subprocess.run(list(map(str, command)), env=env, stdout=log, stderr=log, check=True)
            seconds = time.perf_counter() - started
        score = json.loads((folder / "metrics.json").read_text())["test"][metric]
        record.write_text(json.dumps([score, seconds]))
    return json.loads(record.read_text())


def side_by_side(args, name):
    """The mean score and seconds of the peer's runs, and then of ours."""
    table, metric = args.data.absolute() / name / "data.csv", SETS[name][0]
    theirs, ours = [], []
    for seed in range(args.peer_seeds):
        folder = args.output / f"{name}-peer-{seed}"
        command = [args.python, __file__, "fit", table, name, args.limit, seed, folder]
        theirs.append(timed(command, folder, metric))
    allowed = statistics.mean(seconds for _, seconds in theirs) / 5
    for seed in range(args.seeds):
        folder = args.output / f"{name}-zoo-{seed}"
        command = [sys.executable, "-m", "zoo", "auto", "--data", table, "--time", int(allowed)]
        command += ["--metric", metric, "--seed", seed, "--workers", 1, "-o", folder]
        command += ["--set", OUR_BACKBONES[name]]
        ours.append(timed(command, folder, metric))
    return [statistics.mean(own) for runs in (theirs, ours) for own in zip(*runs, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--python", required=True)
    parser.add_argument("--sets", nargs="+", default=list(SETS))
    parser.add_argument("--limit", type=int, default=420)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=3)
    parser.add_argument("--output", type=Path, default=Path("runs/peer"))
    args = parser.parse_args()
    print("| Set | Score | AutoGluon | seconds | `zoo auto` | seconds |")
    for name in args.sets:
        cells = [f"{v:,.0f}" if v > 10 else f"{v:.3f}" for v in side_by_side(args, name)]
        print("|", " | ".join([f"`{name}`", SETS[name][0], *cells]), "|", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["fit"]:
        table, name, limit, seed, folder = sys.argv[2:]
        fit_peer(Path(table), name, int(limit), int(seed), Path(folder))
    else:
        main()
