"""Real processes on this machine: local workers, a Ray head with a worker node, and two ranks."""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest
from torch.testing import assert_close

import media
import zoo
from helpers import arrays, python, saved, write_table
from zoo.studies.auto.portfolio import Candidate
from zoo_plugins.extractors.pixels import Pixels

STUDY = {"seeds": 2, "epochs": 6, "baselines": False, "device": "cpu"}


def scores(results):
    return [(row["name"], row["test"], row["valid"]) for row in results["rows"]]


@pytest.fixture
def expected():
    """The scores of the study in this process, on the file data.npz."""
    return scores(
        zoo.compare(
            ["hoidp", "df"], data=saved(arrays(200)), workers=1, output="here", **STUDY
        ).results
    )


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def test_a_killed_study_continues_and_two_commands_can_share_its_folder(expected):
    flags = [
        "--data",
        "data.npz",
        "--seeds",
        "2",
        "--epochs",
        "6",
        "--no-baselines",
        "--device",
        "cpu",
    ]
    command = [
        sys.executable,
        "-m",
        "zoo",
        "compare",
        "hoidp",
        "df",
        *flags,
        "-o",
        "study",
        "--json",
    ]
    with subprocess.Popen([*command, "--workers", "2"], stderr=subprocess.DEVNULL) as killed:
        wait_for(lambda: list(Path("study/runs").glob("*/resume.safetensors")))
        workers = psutil.Process(killed.pid).children()
        killed.kill()
    wait_for(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
    both = [subprocess.Popen([*command, "--workers", n], stdout=subprocess.PIPE) for n in "12"]
    for process in both:
        assert scores(json.loads(process.communicate()[0])) == expected
    assert scores(json.loads(Path("study/results.json").read_text())) == expected


def test_a_dead_local_worker_fails_only_its_own_run():
    def kill_one():
        wait_for(lambda: list(Path("study/runs").glob("*/resume.safetensors")))
        next(p for p in psutil.Process().children() if "zoo.studies.worker" in p.cmdline()).kill()

    (killer := threading.Thread(target=kill_one)).start()
    overrides = {"train.patience": 0}
    arguments = {"data": arrays(400), "workers": 2, "output": "study", "overrides": overrides}
    runs = zoo.compare(["df"], **arguments, **STUDY | {"seeds": 3, "epochs": 15}).results["rows"][
        0
    ]["runs"]
    killer.join()
    assert sorted(run["status"] for run in runs) == ["done", "done", "failed"]


def test_ray_extracts_and_gives_the_same_scores_when_a_worker_dies(expected, monkeypatch, cli):
    # Keep Ray on loopback. Without this file, its head asks cloud metadata services where it is.
    Path("ray_bootstrap_config.yaml").write_text("provider: {type: local}\nmax_workers: 0")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("RAY_worker_niceness", "0")  # or other tests would starve its workers
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # read when Ray is imported
    from ray._private.ray_constants import ENABLE_RAY_CLUSTER
    from ray.cluster_utils import Cluster

    assert not ENABLE_RAY_CLUSTER
    node = {"object_store_memory": 10**8, "node_ip_address": "127.0.0.1"}
    cluster = Cluster(
        initialize_head=True, head_node_args=node | {"num_cpus": 0, "include_dashboard": False}
    )
    killed = []

    def kill_one():
        def busy():
            running = (
                p for p in psutil.Process().children(recursive=True) if p.status() != "zombie"
            )
            return [p for p in running if "ray::_remote_run" in " ".join(p.cmdline())]

        killed.append(wait_for(busy)[0])
        killed[0].kill()

    try:
        cluster.add_node(num_cpus=1, **node)
        (killer := threading.Thread(target=kill_one)).start()
        comparison = zoo.compare(
            ["hoidp", "df"], data=arrays(200), ray=cluster.address, output="study", **STUDY
        )
        killer.join()
        with monkeypatch.context() as patch:
            only = {"linear": Candidate(model="linear", stage="first", simple=True)}
            patch.setattr("zoo.studies.auto.command.candidates_of", lambda catalog: only)
            small = {"data": arrays(widths={"audio": 2}), "device": "cpu"}
            there, here = zoo.auto(**small, ray=cluster.address), zoo.auto(**small, workers=1)
        assert (there.executed, here.executed, there.metrics) == (5, 0, here.metrics)
        for n in range(40):
            media.write_image(f"{n}.png", media.picture((6 * n, 0, 0)))
        Path("7.png").write_bytes(b"damaged")
        table = write_table(
            "t.csv", {"photo": [f"{n}.png" for n in range(40)], "label": [0, 1] * 20}
        )
        with monkeypatch.context() as patch:
            patch.setattr(Pixels, "extract", None)  # in this process only
            plain = ["--set", "data.extractors.image=pixels"]
            cli("data", "convert", table, *plain, "--ray", cluster.address, "-o", "t.safetensors")
    finally:
        cluster.shutdown()
    reds = zoo.load_data("t.safetensors").modalities["photo"].values[:, 0] * 255
    assert reds.round().tolist() == [6 * n for n in range(40) if n != 7]
    assert killed
    assert scores(comparison.results) == expected
    assert zoo.load(next(Path("study/runs").iterdir())).inputs


def test_two_ranks_train_the_model_that_one_process_does():
    config = {
        "model": {
            "fusion": {"name": "hoidp", "dropout": 0},
            "default_encoders": {"sequence": {"dropout": 0}},
        },
        "data": saved(
            arrays(55)
        ),  # 33 training rows leave one rank without a share of the last batch
        "train": {
            "epochs": 3,
            "batch_size": 8,
            "accumulate": 2,
            "optimizer": "sgd",
            "lr": 0.05,
            "device": "cpu",
            "default_methods": False,
        },
    }
    Path("config.yaml").write_text(json.dumps(config))
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = ["--master-addr", "127.0.0.1", "--master-port", server.getsockname()[1]]
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    launched = python(
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        2,
        *address,
        "-m",
        "zoo",
        "train",
        "config.yaml",
        "--json",
    )
    together, alone = Path(json.loads(launched.stdout)["folder"]), zoo.train(config, output="alone")
    assert list(Path("runs").iterdir()) == [together]
    assert json.loads((together / "provenance.json").read_text())["cost"]["processes"] == 2
    assert_close(zoo.load(together).state_dict(), alone.model.state_dict(), atol=1e-4, rtol=1e-3)


def test_an_unreachable_cluster_is_reported_at_once(cli):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
    assert "Cannot reach Ray" in cli("compare", "df", "--ray", address, fails=True).err
