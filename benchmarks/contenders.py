"""Times one library's models, each in a forked process of its own, for `speed.py`.

It reads one JSON request a line and answers each with a line of JSON. An epoch is all that lies
between two validations, including what each library writes to disk. Our side runs as the `zoo`
command does, and predicts in the batches that `zoo predict` uses.
"""

import json
import os
import resource
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import torch


class Enough(Exception):
    """Ends a training loop after the epochs that are timed."""


def timed(work, repeats):
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds))


def begin(device):
    """The clock of a whole run starts once the data is read and the device is awake."""
    torch.zeros(1, device=device).cpu()
    return time.perf_counter()


def time_mmsa(name, data, epochs, device, scratch, runs, loaders=0):
    # Its gradients vanish over the padding, and denormal numbers then slow it up to fiftyfold.
    torch.set_flush_denormal(True)
    from MMSA import get_config_regression
    from MMSA.data_loader import MMDataLoader
    from MMSA.models import AMIO
    from MMSA.trains import ATIO

    # Its MulT trainer passes an argument that torch no longer takes.
    module = import_module("MMSA.trains.singleTask.MULT")
    plateau = module.ReduceLROnPlateau
    module.ReduceLROnPlateau = lambda *args, verbose, **kwargs: plateau(*args, **kwargs)
    args = get_config_regression(name, "mosi")
    args.update(custom_feature=data, feature_T="", feature_A="", feature_V="", cur_seed=1)
    args.update(train_mode="regression", device=torch.device(device), early_stop=10**6)
    args.model_save_path = scratch / "model.pth"
    loaders = MMDataLoader(args, num_workers=loaders)
    started = begin(device)
    model, trainer, marks = AMIO(args).to(device), ATIO().getTrain(args), []
    evaluate = trainer.do_test

    def validate(*args, **kwargs):
        scores = evaluate(*args, **kwargs)
        marks.append(time.perf_counter())
        if len(marks) > epochs:
            raise Enough
        return scores

    trainer.do_test = validate
    with suppress(Enough):
        trainer.do_train(model, loaders)
    return {
        "epoch": float(np.mean(np.diff(marks))),
        "first": marks[0] - started,
        "batches": len(loaders["train"]),
        "inference": timed(partial(evaluate, model, loaders["train"]), min(epochs, 3)),
        "parameters": sum(p.numel() for p in model.parameters() if p.requires_grad),
    }


def time_zoo(name, data, epochs, device, scratch, runs, precision="auto"):
    from zoo.data.loading import load_data
    from zoo.memory import reuse_freed_memory
    from zoo.model.experiment import prepare
    from zoo.model.inference import infer, score_outputs
    from zoo.plugins.catalog import default_catalog
    from zoo.training.folder import RunFolder
    from zoo.training.run import execute, make_trainer
    from zoo.training.turns import interleave

    reuse_freed_memory()
    dataset, jobs, marks = load_data(data), [], []
    warm_up = epochs // 2 if device == "cuda" else 1  # the first half has most of the capturing
    epochs += device != "cuda"
    started = begin(device)
    for seed in range(runs):
        settings = {"epochs": epochs, "patience": 0, "device": device, "seed": seed}
        settings |= {"graphs": device == "cuda", "precision": precision}
        experiment = prepare(name, dataset, {"train": settings}, default_catalog())
        trainer, folder = make_trainer(experiment), RunFolder(scratch / str(seed))
        mark = None if seed else lambda _: marks.append(time.perf_counter())
        jobs.append(execute(experiment, trainer, folder, resume=False, on_epoch=mark))
    run, *_ = interleave(jobs, runs)
    whole = time.perf_counter() - started

    def predict():
        outputs = infer(trainer.model, trainer.batcher, experiment.rows["train"])
        score_outputs(trainer.model.head, outputs, experiment.labels("train"))

    return {
        "epoch": float(np.mean(np.diff(marks[warm_up - 1 :]))),
        "whole": whole,
        "inference": timed(predict, min(epochs - warm_up, 3)),
        "parameters": run.provenance["cost"]["parameters"],
        "precision": run.provenance["precision"],
        "graphs": run.provenance["cost"]["graphs"],
    }


if __name__ == "__main__":
    os.environ["TQDM_DISABLE"] = "1"
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # so that no import starts CUDA before a fork
    contender = {"zoo": time_zoo, "mmsa": time_mmsa}[sys.argv[1]]
    for module in ("MMSA" if contender is time_mmsa else "zoo.training.run", "torch._dynamo"):
        import_module(module)
    for line in sys.stdin:
        if child := os.fork():
            if os.waitpid(child, 0)[1]:
                sys.exit(f"failed: {line}")
            continue
        with tempfile.TemporaryDirectory() as folder:
            os.environ["ZOO_CACHE_DIR"] = folder
            result = contender(scratch=Path(folder), **json.loads(line))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(json.dumps(result | {"gb": peak}), flush=True)
        os._exit(0)
