"""Graphed training against eager training: on CUDA, and on a CPU with a recorder in its place."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from helpers import arrays, catalog_with
from zoo.catalog import default_catalog
from zoo.data.batching import bucket
from zoo.experiment import prepare
from zoo.training import loop
from zoo.training.graphs import Screen
from zoo.training.lane import Lane, interleave
from zoo.training.run import make_trainer
from zoo_plugins.fusions.df import DeepFusion

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]


class Recorder(TorchDispatchMode):
    """Like a graph, it replays fixed operations on fixed tensors without the model's Python."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if "profiler" not in str(func):
            self.calls.append((func, args, kwargs or {}, result, torch.is_grad_enabled()))
        return result

    def replay(self):
        for func, args, kwargs, recorded, _ in self.calls:
            if func.is_view or torch.Tag.inplace_view in func.tags:
                continue
            with torch.no_grad():
                for old, new in zip(
                    tree_leaves(recorded), tree_leaves(func(*args, **kwargs)), strict=True
                ):
                    if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                        old.data.copy_(new)


class RecordingLane(Lane):
    def __init__(self, device):
        super().__init__(device)
        self.can_capture = True

    def capture(self, work):
        if self.device.type == "cuda":
            return super().capture(work)
        with Recorder() as recorder:
            return work(), recorder.replay


@pytest.fixture(autouse=True)
def recording(monkeypatch):
    monkeypatch.setattr(loop, "Lane", RecordingLane)


def trainer_for(model, device, catalog=None, data=None, **settings):
    settings = {"device": device, "batch_size": 8, "epochs": 4, "patience": 0} | settings
    data = data or arrays(75, steps=14)  # 45 training rows, so that the last batch is short
    return make_trainer(prepare(model, data, {"train": settings}, catalog or default_catalog()))


def whole_run(trainer):
    while not trainer.finished:
        yield from trainer.epoch()
    return trainer


def trained(trainer):
    return next(interleave([whole_run(trainer)], 1))


def test_buckets():
    assert [bucket(n) for n in (1, 8, 9, 12, 13, 17, 25, 33, 49, 500)] == [
        8,
        8,
        12,
        12,
        16,
        24,
        32,
        48,
        64,
        512,
    ]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("fusion", "settings"), [("hoidp", {}), ("mfn", {"accumulate": 2, "schedule": "linear"})]
)
def test_graphed_and_eager_training_agree(device, fusion, settings):
    # Dropout draws depend on the padded length, which graphs round up.
    quiet = {"dropout": 0} | ({"input_dropout": 0} if fusion == "mfn" else {})
    encoders = {} if fusion == "mfn" else {"sequence": {"dropout": 0}}
    model = {"model": {"fusion": {"name": fusion, **quiet}, "default_encoders": encoders}}
    graphed, eager = (
        trained(trainer_for(model, device, graphs=g, lr=1e-3, **settings)) for g in (True, False)
    )
    assert graphed.graphs.refusal is None
    assert graphed.graphs.uses["update"] > 3
    assert len(graphed.graphs.captured) >= 4
    assert not eager.graphs.captured
    for ours, theirs in zip(graphed.history, eager.history, strict=True):
        assert ours["lr"] == theirs["lr"]
        assert ours["valid"]["mae"] == pytest.approx(theirs["valid"]["mae"], rel=5e-3)
        assert ours["train_loss"] == pytest.approx(theirs["train_loss"], rel=5e-3)


@pytest.mark.parametrize(
    "name", [n for n in default_catalog().names("model") if not n.endswith("-mosi")]
)
def test_nothing_in_a_registry_entrys_step_prevents_capture(name):
    trainer = trainer_for(name, "cpu", data=arrays(15), drop_modalities=0.2)
    rows = trainer.rows[:4]
    with Screen(torch.device("cpu")) as screen:
        trainer._backward(trainer._shape(rows), 4, 4, torch.from_numpy(rows))
    assert not screen.obstacle


@needs_cuda
@pytest.mark.parametrize("name", default_catalog().names("model"))
def test_a_registry_entry_is_captured_on_a_gpu(name):
    graphs = trained(trainer_for(name, "cuda")).graphs
    assert (graphs.refusal, bool(graphs.captured)) == (None, True)


class ReadsAValue(DeepFusion):
    def forward(self, streams):
        return super().forward(streams) / int(streams["text"].lengths.max())


class CountsInPython(DeepFusion):
    calls = 0

    def forward(self, streams):
        self.calls += 1
        return super().forward(streams) * (1 + self.calls % 5)


class ReplacesABuffer(DeepFusion):
    def __init__(self, widths):
        super().__init__(widths)
        self.register_buffer("shift", torch.zeros(1))
        self.retired = []

    def refit(self, batches):
        self.retired.append(self.shift)
        self.shift = self.shift + 1

    def forward(self, streams):
        return super().forward(streams) + self.shift


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("fusion", "reason"),
    [
        (ReadsAValue, "depends on a tensor's values"),
        (CountsInPython, "did not match"),
        (ReplacesABuffer, "replaces its tensors"),
    ],
)
def test_a_part_that_cannot_be_captured_trains_eagerly_and_the_run_says_so(
    device, fusion, reason, caplog
):
    trainer = trained(trainer_for("theirs", device, catalog_with(("fusion", "theirs", fusion))))
    assert reason in trainer.graphs.refusal
    assert caplog.text.count("trains eagerly") == 1
    assert np.isfinite(trainer.best["valid"]["mae"])


@pytest.mark.parametrize("device", DEVICES)
def test_concurrent_runs_do_not_affect_each_other(device):
    def runs():
        return [whole_run(trainer_for("df", device, seed=seed, epochs=3)) for seed in range(3)]

    for alone, together in zip(interleave(runs(), 1), interleave(runs(), 3), strict=True):
        assert together.graphs.refusal is None
        tolerance = 0 if device == "cpu" else 1e-3
        assert_close(together.best_weights, alone.best_weights, rtol=tolerance, atol=tolerance)
