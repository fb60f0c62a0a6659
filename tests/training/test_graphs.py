"""Graphed training against eager training: on CUDA, and on a CPU with a recorder in its place."""

import gc
import weakref
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

import zoo
from helpers import arrays, by_gradient, catalog_with
from zoo.data import Modality
from zoo.errors import ZooWarning
from zoo.model.batching import Batcher, bucket
from zoo.model.experiment import prepare
from zoo.plugins.catalog import default_catalog
from zoo.training import bulk, graphs, loop
from zoo.training.run import make_trainer
from zoo.training.turns import RunScope, interleave
from zoo_plugins.fusions.df import DeepFusion

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]
ALIVE = weakref.WeakSet()


class Recorder(TorchDispatchMode):
    """Like a graph, it replays fixed operations on fixed tensors without the model's Python."""

    def __init__(self):
        super().__init__()
        self.calls = []
        ALIVE.add(self)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if "profiler" not in str(func):
            # Aliases keep their shapes when a tensor is later transposed in place.
            call = tree_map_only(torch.Tensor, torch.Tensor.detach, (args, kwargs or {}, result))
            self.calls.append((func, *call))
        return result

    def replay(self):
        for func, args, kwargs, recorded in self.calls:
            if func.is_view or torch.Tag.inplace_view in func.tags:
                continue
            with torch.no_grad():
                for old, new in zip(
                    tree_leaves(recorded), tree_leaves(func(*args, **kwargs)), strict=True
                ):
                    if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                        old.data.copy_(new)


class RecordingScope(RunScope):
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
    monkeypatch.setattr(loop, "RunScope", RecordingScope)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)  # its LSTM hides a workspace


def trainer_for(model, device, catalog=None, data=None, **settings):
    settings = {
        "device": device,
        "batch_size": 8,
        "epochs": 4,
        "patience": 0,
        "graphs": True,
    } | settings
    data = data or arrays(75, steps=14)  # 45 training rows, so that the last batch is short
    return make_trainer(prepare(model, data, {"train": settings}, catalog or default_catalog()))


def whole_run(trainer):
    yield from trainer.run()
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
    both = [trainer_for(fusion, device, graphs=g, lr=1e-3, **settings) for g in (True, False)]
    both[1].stepper.bucketed |= device == "cpu"  # as on a GPU, for the same random draws
    graphed, eager = map(trained, both)
    assert graphed.stepper.graphs.refusal is None
    assert graphed.stepper.graphs.steps["update"] > 3
    assert len(graphed.stepper.graphs.captured) >= 4
    assert not eager.stepper.graph_count
    shapes = [key[1:3] for key in graphed.stepper.graphs.captured if key[0] == "backward"]
    assert len(shapes) == len(set(shapes))  # whatever their shares of an update
    for ours, theirs in zip(graphed.history, eager.history, strict=True):
        assert ours["lr"] == theirs["lr"]
        assert ours["valid"]["mae"] == pytest.approx(theirs["valid"]["mae"], rel=5e-3)
        assert ours["train_loss"] == pytest.approx(theirs["train_loss"], rel=5e-3)


# The decision form changes what it trains after some epochs, so it takes eager steps.
# So does any model with context.
EAGER = ("df-decision", "bc-lstm", "dialogue-rnn", "cgru-utterances")
CAPTURED = [name for name in by_gradient("model") if name not in EAGER]


@pytest.mark.parametrize("name", [name for name in CAPTURED if not name.endswith("-mosi")])
def test_a_registry_entrys_steps_replay_like_its_eager_ones(name):
    data = arrays(15, steps=3, widths={"text": 3, "audio": 2})
    trainer = trainer_for(name, "cpu", data=data, drop_modalities=0.2, epochs=2, batch_size=9)
    found = trained(trainer).stepper.graphs
    assert found.refusal is None
    # Blend is validated on what its calibration has encoded.
    kinds = {"backward", "update", *["infer"] * (name != "blend")}
    assert {key[0] for key in found.captured} == kinds


def test_the_screen_sees_data_that_crosses_from_the_host():
    """The meta device stands in for a GPU."""
    there, here = torch.ones(3, device="meta"), torch.ones(3)
    with graphs.CaptureCheck(there.device) as check:
        _ = there * torch.tensor(2.0), here + 1
        assert not check.obstacle
        here.to(there.device)
    assert "between the host and the device" in check.obstacle


@needs_cuda
@pytest.mark.parametrize("name", CAPTURED)
def test_a_registry_entry_is_captured_on_a_gpu(name):
    found = trained(trainer_for(name, "cuda")).stepper.graphs
    assert (found.refusal, bool(found.captured)) == (None, True)


class ReadsAValue(DeepFusion):
    def forward(self, streams):
        return super().forward(streams) / int(streams["text"].lengths.max())


class CountsInPython(DeepFusion):
    calls = 0

    def forward(self, streams):
        self.calls += 1
        return super().forward(streams) * (1 + self.calls % 5)


class ChangesByEpoch(DeepFusion):
    epochs = 0

    def refit(self, batches):
        self.epochs += 1

    def forward(self, streams):
        return super().forward(streams) * self.epochs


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
        (ChangesByEpoch, "did not match"),
        (ReplacesABuffer, "replaces its tensors"),
    ],
)
def test_a_part_that_cannot_be_captured_trains_eagerly_and_the_run_says_so(device, fusion, reason):
    with pytest.warns(ZooWarning, match="trains eagerly") as caught:
        trainer = trained(trainer_for("theirs", device, catalog_with(("fusion", "theirs", fusion))))
    assert reason in trainer.stepper.graphs.refusal
    assert sum("trains eagerly" in str(warning.message) for warning in caught) == 1
    assert np.isfinite(trainer.best["valid"]["mae"])


@pytest.mark.parametrize("device", DEVICES)
def test_concurrent_runs_do_not_affect_each_other(device):
    def runs():
        return [whole_run(trainer_for("df", device, seed=seed, epochs=3)) for seed in range(3)]

    for alone, together in zip(interleave(runs(), 1), interleave(runs(), 3), strict=True):
        assert together.stepper.graphs.refusal is None
        tolerance = 0 if device == "cpu" else 1e-3
        assert_close(together.best_weights, alone.best_weights, rtol=tolerance, atol=tolerance)


def test_a_run_that_is_short_of_memory_gives_its_graphs_up(monkeypatch):
    trainer = trainer_for("df", "cpu")
    trainer.run_epoch()
    assert trainer.stepper.graphs.captured
    monkeypatch.setattr(RecordingScope, "has_room", lambda _: False)
    with pytest.warns(ZooWarning, match="less is free"):
        assert not trained(trainer).stepper.graphs.captured


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(1, 40)), min_size=1, max_size=40))
def test_one_shape_for_each_bucket_holds_every_batch(lengths):
    modalities = {
        name: Modality.from_steps(np.zeros((sum(own), 1)), np.array(own))
        for name, own in zip("ab", zip(*lengths, strict=True), strict=True)
    }
    batcher, shapes = Batcher(modalities, "a", torch.device("cpu")), set()
    for rows in batcher.shuffled(np.arange(len(lengths)), 2, 1, np.random.default_rng(0)):
        least, padded = batcher.shape(rows), batcher.shape(rows, bucketed=True)
        assert all(a <= b <= bucket(max(least)) for a, b in zip(least, padded, strict=True))
        shapes.add(padded)
    assert len(shapes) == len({bucket(max(shape)) for shape in shapes})


class Declines(ReadsAValue):
    capturable = False


@pytest.mark.filterwarnings("error::zoo.errors.ZooWarning")
def test_a_part_that_declines_graphs_trains_eagerly_without_a_word():
    trainer = trained(trainer_for("theirs", "cpu", catalog_with(("fusion", "theirs", Declines))))
    assert trainer.stepper.graph_count == 0


class FailsLate(DeepFusion):
    epochs = 0

    def refit(self, batches):
        self.epochs += 1
        if self.epochs == 3:
            raise ZeroDivisionError


@pytest.fixture
def no_collector():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_collector")
@pytest.mark.parametrize("ending", ["finished", "failed", "stopped", "pruned", "dropped"])
def test_graphs_go_as_their_run_ends_without_the_garbage_collector(ending, monkeypatch):
    from zoo.studies.jobs import perform
    from zoo.studies.plans import PlannedRun, PruningRule

    catalog, made = catalog_with(("fusion", "fails", FailsLate)), []
    settings = {"train": {"graphs": True, "epochs": 4, "device": "cpu"}}
    experiment = prepare("fails" if ending == "failed" else "df", arrays(), settings, catalog)
    capture = RecordingScope.capture
    monkeypatch.setattr(RecordingScope, "capture", lambda *a: made.append(1) or capture(*a))

    def stop(trainer):
        if len(trainer.history) == 2:
            raise KeyboardInterrupt

    if ending == "stopped":
        with pytest.raises(KeyboardInterrupt) as _holds_the_frames:
            zoo.train(experiment.config, data=arrays(), on_epoch=stop)
    elif ending == "pruned":
        task = PlannedRun.of(
            experiment, "", Path("study/runs"), PruningRule("mae", -1, [None, 1.0])
        )
        assert list(perform([task], {"": experiment.dataset}, catalog)) == [(0, "")]
        assert task.outcome().status == "pruned"
    else:
        trainer = make_trainer(experiment)
        trainer.run_epoch(), trainer.run_epoch()
        assert ALIVE
        if ending == "dropped":
            del trainer
        else:
            with pytest.raises(ZeroDivisionError) if ending == "failed" else nullcontext():
                trained(trainer)
    assert made
    assert not ALIVE


def test_checking_a_graph_holds_one_copy_of_the_state(monkeypatch):
    monkeypatch.setattr(bulk, "GROUP_BYTES", 4000)
    state, copies, most = [torch.zeros(1000) for _ in range(10)], weakref.WeakSet(), [0]

    class Counts(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            result = func(*args, **(kwargs or {}))
            if isinstance(result, torch.Tensor) and result.numel() == 1000:
                copies.add(result.untyped_storage())
                most[0] = max(most[0], len(copies))
            return result

    def step(rows):
        return torch.stack([tensor.add_(1)[0] for tensor in state]).sum()

    checked = graphs.Graphs(RecordingScope(torch.device("cpu")), lambda: state)
    with Counts():
        results = [checked(("key",), step, torch.zeros(1)).item() for _ in range(5)]
    assert (results, checked.refusal) == ([10, 20, 30, 40, 50], None)
    assert len(state) < most[0] <= 2 * len(state) + 3
