"""What no stand-in can show. These tests need one GPU."""

import json
import socket
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import zoo
from helpers import arrays, catalog_with, python, saved
from zoo.errors import ZooWarning
from zoo.interfaces import Method, Stream
from zoo.plugins.catalog import default_catalog
from zoo.training.turns import RunScope
from zoo_plugins.fusions.df import DeepFusion

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
SHORT = {"train.epochs": 4, "train.batch_size": 8, "train.patience": 0, "train.lr": 1e-3}


def train(model="df", catalog=None, **settings):
    overrides = SHORT | {f"train.{key}": value for key, value in settings.items()}
    return zoo.train(model, data=arrays(75, steps=14), overrides=overrides, catalog=catalog)


def assert_same_training(one, other):
    assert_close(
        *([r["train_loss"] for r in run.history] for run in (one, other)), rtol=2e-3, atol=0
    )
    assert one.metrics["valid"]["mae"] == pytest.approx(other.metrics["valid"]["mae"], rel=5e-3)


class Shortens(Method):
    capturable = True

    def augment(self, inputs):
        return {
            name: Stream(values, (lengths * torch.rand_like(values[:, 0, 0])).ceil().long())
            for name, (values, lengths) in inputs.items()
        }


CAPTURABLE = [
    n for n in default_catalog().names("method") if default_catalog().load("method", n).capturable
]


@pytest.mark.parametrize(
    "settings",
    [
        *({"methods": [name]} for name in [*CAPTURABLE, "shortens"]),
        *({"optimizer": name} for name in ("adam", "rmsprop", "sgd")),
        {"drop_modalities": 0.3, "accumulate": 2},
    ],
    ids=str,
)
def test_graphs_change_no_result_even_with_dropout(settings):
    catalog = catalog_with(("method", "shortens", Shortens))
    graphed, eager = (train(catalog=catalog, graphs=g, **settings) for g in (True, False))
    assert graphed.provenance["cost"]["graphs"] >= 3
    assert eager.provenance["cost"]["graphs"] == 0
    assert_same_training(graphed, eager)


def test_graphs_on_several_streams_each_draw_their_own_fresh_numbers():
    def draws(seeds):
        scopes, steps, drawn = [RunScope(torch.device("cuda")) for _ in seeds], [], []
        for scope, seed in zip(scopes, seeds, strict=True):
            scope.begin(seed)
            with scope.entered():
                steps.append(scope.capture(lambda: torch.rand(1000, device="cuda")))
        for scope, (result, replay) in [*zip(scopes, steps, strict=True)] * 3:
            with scope.entered():
                replay()
                drawn.append(result.clone())
        torch.cuda.synchronize()
        return torch.stack(drawn)

    together = draws([1, 2])
    assert len(together.unique(dim=0)) == 6
    assert torch.equal(together[::2], draws([1]))
    assert torch.equal(together[1::2], draws([2]))


class Waits(DeepFusion):
    def forward(self, streams):
        torch.cuda.current_stream().synchronize()
        return super().forward(streams)


def test_after_a_broken_capture_the_run_and_later_ones_are_whole():
    with pytest.warns(ZooWarning, match="the capture failed"):
        broken = train("waits", catalog_with(("fusion", "waits", Waits)))
    later = train()
    assert later.provenance["cost"]["graphs"] >= 3
    assert_same_training(broken, later)
    held = torch.cuda.memory_reserved()
    torch.empty(2**28, device="cuda")
    torch.cuda.empty_cache()
    assert torch.cuda.memory_reserved() <= held


# NCCL refuses two ranks on one GPU. So there, each rank has a group of its own and all the rows.
RANK = """
import os, sys, torch, zoo
from zoo.training import stepper
from torch import distributed
os.environ["LOCAL_RANK"], new_group = "0", distributed.new_group
if sys.argv[1] == "gloo":
    distributed.new_group = lambda backend: None
else:
    own = lambda backend: [new_group([k], backend=backend) for k in (0, 1)][distributed.get_rank()]
    distributed.new_group = own
    stepper.DistributedStepper.begin_epoch = stepper.Stepper.begin_epoch
    backward = stepper.Stepper._backward
    stepper.Stepper._backward = lambda *a: backward(*a[:4], a[4] / 2, a[5])
zoo.train("config.json", output="together")
"""


@pytest.mark.parametrize("gradients", ["gloo", "nccl"])
def test_two_ranks_on_one_gpu_train_the_model_that_one_process_does(gradients, monkeypatch):
    encoders = {"sequence": {"name": "lstm", "dropout": 0}}
    config = {
        "model": {"fusion": {"name": "hoidp", "dropout": 0}, "default_encoders": encoders},
        "data": saved(arrays(55)),
        "train": {"epochs": 3, "batch_size": 8, "accumulate": 2, "optimizer": "sgd", "lr": 0.05},
    }
    config["train"]["default_methods"] = False
    Path("config.json").write_text(json.dumps(config))
    Path("rank.py").write_text(RANK)
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = ["--master-addr", "127.0.0.1", "--master-port", server.getsockname()[1]]
    for library in ("GLOO", "NCCL"):
        monkeypatch.setenv(f"{library}_SOCKET_IFNAME", "lo")
    python("-m", "torch.distributed.run", "--nproc-per-node", 2, *address, "rank.py", gradients)
    alone = zoo.train(config).model.cpu()
    assert_close(zoo.load("together").state_dict(), alone.state_dict(), atol=1e-4, rtol=1e-3)
