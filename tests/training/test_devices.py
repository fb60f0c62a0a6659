"""What is asked of GPUs and of worker processes, with stand-ins for the GPUs."""

import io
import pickle
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import zoo
from helpers import arrays
from zoo import ZooError
from zoo.errors import ZooWarning
from zoo.interfaces import Stream
from zoo.model.experiment import prepare
from zoo.nn.precision import without_tf32
from zoo.plugins.catalog import default_catalog
from zoo.studies import executors, jobs, processes
from zoo.training import loop, turns, world
from zoo.training.run import make_trainer
from zoo.training.turns import RunScope, interleave
from zoo_plugins.fusions.hoidp import HOIDP
from zoo_plugins.fusions.tfn import TFN


def experiment(model="df", **settings):
    return prepare(model, arrays(), {"train": {"device": "cpu"} | settings}, default_catalog())


@pytest.fixture
def gpus(monkeypatch):
    """Three GPUs of a larger machine, and workers in which every run fails. Gives what each
    started worker saw and was sent."""
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(executors, "usable_cores", lambda: 3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,7")
    started = []

    class Process(io.BytesIO):
        returncode = 0

        def __init__(self, command, env, **_):
            self.stdin, self.stdout, self.sent = self, SimpleNamespace(), []
            self.gpu = env["CUDA_VISIBLE_DEVICES"]
            started.append(self)

        def flush(self):
            tasks = pickle.loads(self.getvalue())[0]
            self.seek(0), self.truncate()
            self.sent.append([task.config.train.device for task in tasks])
            answers = [pickle.dumps((k, "CUDA error", [])) for k in range(len(tasks))]
            self.stdout = io.BytesIO(b"".join(answers))

        def kill(self):
            self.flush = lambda: None

    monkeypatch.setattr(processes, "subprocess", SimpleNamespace(Popen=Process, PIPE=None))
    return started


@pytest.mark.parametrize(
    ("device", "workers", "first_round"),
    [
        ("auto", None, [("4", 2), ("5", 2), ("7", 2)]),
        ("cuda:2", None, [("7", 2), ("7", 2), ("7", 2)]),
        ("cuda:2", 8, [("7", 3), ("7", 3)]),
        ("cuda:1", 4, [("5", 4)]),
        ("cuda", 1, [("4", 1)]),
        ("cuda", 2, [("4", 1), ("5", 1)]),
        ("cuda", 4, [("4", 2), ("5", 1), ("7", 1)]),
        ("cpu", 2, [("-1", 1), ("-1", 1)]),
    ],
)
def test_a_study_uses_the_gpus_and_workers_that_it_is_given(gpus, device, workers, first_round):
    zoo.compare(["df"], data=arrays(), seeds=6, baselines=False, device=device, workers=workers)
    assert [(p.gpu, len(p.sent[0])) for p in gpus[: len(first_round)]] == first_round
    assert {p.gpu for p in gpus} == {gpu for gpu, _ in first_round}
    assert {name for p in gpus for name in p.sent[0]} == {"cpu" if device == "cpu" else "cuda"}
    # A CUDA error may stick, so a GPU's worker gets nothing more after a failure.
    assert all(len(p.sent) == 1 for p in gpus) == (device != "cpu")
    # What failed in company is tried again alone.
    assert sum(len(sent) == 1 for p in gpus for sent in p.sent) >= 6


@pytest.mark.parametrize(("workers", "first"), [(None, 1), (3, 3)])
def test_runs_that_may_be_large_share_a_gpu_only_if_asked(gpus, workers, first):
    settings = {"seeds": 3, "baselines": False, "device": "cuda:0", "workers": workers}
    zoo.compare(["df-decision"], data=arrays(), **settings)
    assert len(gpus[0].sent[0]) == first


@given(st.integers(3, 32), st.integers(1, 8), st.integers(2, 100))
def test_no_run_among_others_is_sent_by_itself(width, workers, tasks):
    left = tasks
    while left:
        size = executors._group_size(width, workers, tasks, left)
        assert 2 <= size <= min(width, left)
        left -= size


def test_a_gpu_that_is_not_there_is_refused_and_no_two_runs_share_a_stream(gpus):
    with pytest.raises(ZooError, match="'cuda:3' is not available"):
        zoo.compare(["df"], data=arrays(), device="cuda:3")
    with pytest.warns(ZooWarning, match="at most 32"):
        workers = executors.LocalWorkers(40, torch.device("cuda:0")).workers
    assert [worker.width for worker in workers] == [11, 11, 10]


def test_a_run_takes_the_stream_of_an_ended_one_and_never_that_of_a_live_one(monkeypatch):
    def stream(device):
        return SimpleNamespace(device=device)

    monkeypatch.setattr(turns, "_streams", [])
    monkeypatch.setattr(turns, "_holders", turns.WeakValueDictionary())
    monkeypatch.setattr(torch.cuda, "Stream", stream)
    monkeypatch.setattr(torch.cuda, "current_stream", stream)
    scopes = [RunScope(torch.device("cpu")) for _ in range(4)]
    first, second = map(turns._free_stream, scopes[:2])
    del scopes[0]
    scopes[1].device = "another"
    assert turns._free_stream(scopes[1]).device == "another"
    assert turns._free_stream(scopes[2]) is first is not second


def test_runs_that_take_turns_do_not_time_each_other(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(loop, "time", SimpleNamespace(perf_counter=lambda: clock[0]))

    def tick(*_):
        clock[0] += 1

    def seconds(width):
        trainers = [make_trainer(experiment(batch_size=9)) for _ in range(3)]
        for trainer in trainers:
            trainer.objective.register_forward_hook(tick)
        return [record["seconds"] for record in interleave([t.epoch() for t in trainers], width)]

    assert seconds(1) == seconds(3) == [4, 4, 4]


def test_runs_that_shared_a_gpu_give_no_speed(monkeypatch):
    def together(self, tasks, datasets):
        return ((tasks[k], error) for k, error in jobs.perform(tasks, datasets, self.catalog))

    monkeypatch.setattr(executors.InProcess, "run", together)
    monkeypatch.setattr(jobs, "named_device", lambda _: torch.device("cuda"))
    settings = {"seeds": 2, "epochs": 1, "workers": 1, "baselines": False, "device": "cpu"}
    results = zoo.compare(["df"], data=arrays(), **settings).results
    assert results["rows"][0]["training_rate"] is results["rows"][0]["inference_rate"] is None
    assert results["rows"][0]["parameters"]
    assert "Runs that shared a GPU are left out of the speeds." in results["notes"]


def test_tf32_is_off_in_training_and_the_callers_setting_returns():
    cudnn, trainer, seen = torch.backends.cudnn, make_trainer(experiment()), set()

    def setting():
        return cudnn.allow_tf32, cudnn.conv.fp32_precision, cudnn.rnn.fp32_precision

    weight = next(trainer.model.parameters())
    weight.register_hook(lambda _: seen.add(setting()))
    trainer.model.register_forward_hook(lambda *_: seen.add(setting()))
    before = setting()
    trainer.run_epoch()
    assert seen == {(False, "ieee", "ieee")}
    with without_tf32():
        trainer.run_epoch()
        assert setting() in seen
    assert setting() == before == (True, "tf32", "tf32")


def test_mps_is_seeded_by_its_run_and_the_callers_state_returns(monkeypatch):
    generator = torch.Generator()
    mps = SimpleNamespace(
        manual_seed=generator.manual_seed,
        get_rng_state=lambda _: generator.get_state(),
        set_rng_state=lambda state, _: generator.set_state(state),
    )
    monkeypatch.setattr(torch, "get_device_module", lambda _: mps)
    scopes, drawn, before = (
        [RunScope(torch.device("mps")) for _ in range(2)],
        [],
        generator.get_state(),
    )
    for scope in scopes:
        scope.begin(7)
    for scope in scopes * 2:
        with scope.entered():
            drawn.append(torch.rand(1, generator=generator).item())
    assert torch.equal(generator.get_state(), before)
    generator.manual_seed(7)
    assert drawn[::2] == drawn[1::2] == [torch.rand(1, generator=generator) for _ in range(2)]


class OnMPS(torch.Tensor):
    """Has no float64, until it is moved to the CPU."""

    @classmethod
    def __torch_function__(cls, func, types, args=(), kwargs=None):
        result = super().__torch_function__(func, types, args, kwargs)
        if func is torch.Tensor.cpu:
            return result.as_subclass(torch.Tensor)
        with torch._C.DisableTorchFunctionSubclass():
            assert torch.float64 not in [getattr(value, "dtype", None) for value in (result, *args)]
        return result


def test_hoidp_fits_and_compresses_without_float64_on_the_device():
    widths = {"text": 3, "audio": 2}
    batches = [{n: Stream.of(torch.randn(9, w).as_subclass(OnMPS)) for n, w in widths.items()}]
    source, fusion = TFN(widths), HOIDP(widths, ranks=2)
    source.dense.weight = torch.nn.Parameter(source.dense.weight.as_subclass(OnMPS))
    fusion.factor_0 = fusion.factor_0.as_subclass(OnMPS)
    fusion.refit(batches)
    state = HOIDP.compress(source, batches, None, 2).state
    assert {tensor.dtype for tensor in state.values()} == {torch.float32}


def test_ddp_is_built_in_its_scope_and_asks_for_nccl_only_for_a_gpu(gpus, monkeypatch):
    events = []

    class Watched(RunScope):
        @contextmanager
        def entered(self):
            events.append("in")
            yield
            events.append("out")

    def ddp(module, process_group):
        events.append(("ddp", process_group))
        return SimpleNamespace(no_sync=None)

    distributed = SimpleNamespace(
        is_initialized=lambda: False,
        init_process_group=events.append,
        new_group=lambda backend: backend,
        get_rank=lambda: 0,
        get_world_size=lambda: 2,
        barrier=lambda: None,
        destroy_process_group=lambda: None,
    )
    monkeypatch.setattr(world, "distributed", distributed)
    monkeypatch.setattr(loop, "RunScope", Watched)
    monkeypatch.setattr(torch.nn.parallel, "DistributedDataParallel", ddp)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
    with world.joined_world() as joined:
        make_trainer(experiment(), joined)
        joined.parallel(torch.nn.Identity(), torch.device("cuda"))
    assert events == ["gloo", "in", ("ddp", None), "out", ("ddp", "nccl")]


def test_a_worker_imports_with_nothing_waiting_on_its_input_and_ends_with_its_study():
    Path("probe.py").write_text(
        "import os, sys, time\nprint(os.read(0, 1), file=sys.stderr, flush=True)\ntime.sleep(600)"
    )
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=pipe) as study:
        command = [sys.executable, "-m", "zoo.studies.worker", str(study.pid)]
        with subprocess.Popen(command, stdin=pipe, stderr=pipe) as worker:
            try:
                worker.stdin.write(b"cprobe\nanything\n.")  # a request that imports the probe
                worker.stdin.flush()
                assert worker.stderr.readline().strip() == b"b''"
                study.kill()
                assert worker.wait(60) == 0
            finally:
                worker.kill(), study.kill()
