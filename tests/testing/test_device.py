"""`zoo check-device` passes on this machine's device, and fails where results differ."""

import pytest
import torch

import zoo
from helpers import arrays
from zoo.studies import study
from zoo.studies.executors import InProcess
from zoo.testing import device
from zoo_plugins.fusions.df import DeepFusion


@pytest.fixture(autouse=True)
def in_this_process(monkeypatch):
    monkeypatch.setattr(study, "LocalWorkers", lambda *_: InProcess(study.default_catalog()))


def failures(facts):
    return {check["check"]: check["found"] for check in facts["checks"] if not check["passed"]}


def test_the_device_passes_with_text_encoders_and_extractors(small):
    names = ("hf", "hf-text", "hf-sound", "hf-image", "transcript")
    options = {f"{name}.model": small(name)["model"] for name in names}
    facts = zoo.check_device(["df"], data=arrays(), seeds=1, pretrained=True, options=options)
    assert (failures(facts), facts["passed"]) == ({}, True)
    assert {"study", "graphs", "repeats", "predictions", *names} <= {
        check["check"] for check in facts["checks"]
    }


def test_results_that_do_not_repeat_fail_the_command(cli, monkeypatch):
    noise, usual = torch.Generator(), DeepFusion.forward
    monkeypatch.setattr(
        DeepFusion, "forward", lambda *a: usual(*a) * float(9 * torch.rand(1, generator=noise))
    )
    monkeypatch.setattr(device, "prepare", lambda *_: None)
    monkeypatch.setattr(
        device, "compare", lambda *a, **k: zoo.compare(*a, **k | {"data": arrays()})
    )
    monkeypatch.setattr(device, "train", lambda *a, **k: zoo.train(*a, **k | {"data": arrays()}))
    monkeypatch.setattr(device, "predict", lambda run, _, **k: zoo.predict(run, arrays(), **k))
    facts = cli("check-device", "df", "--seeds", 1, "--device", "cpu", "--json", fails=True).json
    assert list(failures(facts)) == ["graphs", "repeats", "predictions"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["dff"], "dff"),
        (["--set", "hf.model=x"], "Add --pretrained"),
        (["df", "--pretrained", "--set", "fh.model=x"], "'fh'"),
        (["--device", "cuda:99"], "not available"),
    ],
)
def test_a_mistake_in_the_arguments_is_not_blamed_on_the_device(cli, arguments, said):
    result = cli("check-device", *arguments, fails=True)
    assert said in result.err
    assert not result.out
