"""Training in bfloat16, which any CPU can at least emulate."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import zoo
from helpers import ROOT, arrays, saved
from zoo import nn as blocks
from zoo.config.layering import gather
from zoo.errors import ZooWarning
from zoo.interfaces import Stream
from zoo.model.experiment import prepare
from zoo.nn import precision
from zoo.plugins.catalog import default_catalog
from zoo.training.folder import RunFolder
from zoo.training.run import make_trainer
from zoo_plugins.fusions.memory import GatedMemory

CATALOG = default_catalog()
DATA = arrays(10, widths={"text": 5, "audio": 3}, steps=4)
MIXED = [
    (kind, name)
    for kind in ("encoder", "fusion")
    for name in CATALOG.names(kind)
    if CATALOG.load(kind, name).mixed_precision
]


def trainer_of(model, data=DATA, **settings):
    settings = {"device": "cpu", "default_methods": False} | settings
    return make_trainer(prepare(model, data, {"train": settings}, CATALOG))


def cpu_is_fast(monkeypatch, fast=True):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": fast}, raising=False)


@pytest.mark.parametrize(("kind", "name"), MIXED)
def test_a_step_in_bfloat16_is_near_one_in_float32(kind, name):
    model = {"fusion": name}
    if kind == "encoder":
        model = {"fusion": "concat", "default_encoders": {"sequence": name}}
    trainer, found = trainer_of({"model": model}, precision="bfloat16"), []
    for trainer.model.trains_in_bfloat16 in (True, False):
        torch.manual_seed(0)
        rows = trainer.rows
        step = trainer.objective.train().step(trainer.batcher.take(rows), torch.from_numpy(rows))
        assert {t.dtype for t in (step.fused, *step.vectors.values())} == {torch.float32}
        weights = trainer.optimiser.parameters
        gradients = torch.autograd.grad(step.outputs.sum(), weights, materialize_grads=True)
        found.append((step.fused, torch.cat([g.flatten() for g in gradients])))
    for rough, exact, tolerance in zip(*found, (0.03, 0.2), strict=True):
        assert 0 < (rough - exact).norm() < tolerance * exact.norm()


def test_a_part_that_does_not_ask_for_it_never_meets_bfloat16():
    runs = [trainer_of("efnn", precision=own) for own in ("float32", "bfloat16")]
    assert len({trainer.run_epoch()["train_loss"] for trainer in runs}) == 1


def test_long_sums_and_states_keep_float32():
    inputs = Stream.of(torch.rand(2, 300, 3).bfloat16())
    lstm, bank = blocks.Recurrent(nn.LSTM, 3, 4), blocks.LSTMBank([3], [4])
    memory = GatedMemory(3, 4, [4] * 3, 0)
    for work in (
        lambda stream: blocks.shorten(stream, 7).values,
        lambda stream: blocks.sinusoids(stream.values),
        lambda stream: bank({"a": stream})[1],
        lambda stream: memory(stream.values),
        lstm,
    ):
        with torch.autocast("cpu", torch.bfloat16):
            rough = work(inputs)
        exact = work(Stream.of(inputs.values.float()))
        torch.testing.assert_close(rough, exact, atol=0.01, rtol=0.02)


@pytest.mark.parametrize(
    ("model", "width", "fast", "expected"),
    [
        ("lmf-mmsa", 768, True, "bfloat16"),
        ("mfn-mmsa", 5, True, "bfloat16"),
        ("lmf-mmsa", 768, False, "float32"),
        ("blend", 300, True, "float32"),
        ("tfn", 74, True, "float32"),
    ],
)
def test_auto_needs_both_the_hardware_and_wide_layers(monkeypatch, model, width, fast, expected):
    cpu_is_fast(monkeypatch, fast)
    data = arrays(10, widths={"text": width, "audio": 3, "vision": 4})
    assert trainer_of(model, data).model.config.train.precision == expected


def test_a_run_keeps_its_precision_on_another_machine_and_predicts_in_float32(monkeypatch):
    def stop(trainer):
        raise KeyboardInterrupt

    monkeypatch.setattr("zoo.training.precision.gains_from_bfloat16", lambda model: True)
    cpu_is_fast(monkeypatch)
    arguments = {"model": "ef-lstm", "data": saved(DATA), "epochs": 2, "device": "cpu"}
    whole = zoo.train(**arguments, output="whole")
    with pytest.raises(KeyboardInterrupt):
        zoo.train(**arguments, output="parts", on_epoch=stop)
    cpu_is_fast(monkeypatch, False)
    with pytest.warns(ZooWarning, match="only emulate"):
        resumed = zoo.train(**arguments, output="parts", resume=True)
    repeated, plain = zoo.train(Path("whole/config.yaml")), zoo.train(**arguments)
    assert whole.metrics == resumed.metrics == repeated.metrics != plain.metrics
    assert (whole.provenance["precision"], plain.provenance["precision"]) == ("bfloat16", "float32")
    own, loaded = (model.predict(DATA).scores for model in (whole.model, zoo.load("whole")))
    np.testing.assert_array_equal(own, loaded)
    assert zoo.train(init="whole", epochs=1).provenance["precision"] == "float32"


def test_a_config_of_the_first_format_stays_in_float32():
    folder = ROOT / "tests/formats/synthetic-run-1"
    (path,) = folder.rglob("config.yaml")
    assert RunFolder(path.parent).config().train.precision == "float32"
    assert gather(path, {}, CATALOG).config().train.precision == "float32"


@pytest.mark.parametrize(("hidden", "allowed"), [(8, "none"), (512, "bf16")])
def test_large_products_go_to_onednn_only_while_the_model_runs(monkeypatch, hidden, allowed):
    monkeypatch.setattr(precision, "_onednn_is_quicker_and_exact", lambda: True)
    trainer, seen = trainer_of({"model": {"fusion": {"name": "df", "hidden": hidden}}}), set()
    switch = torch.backends.mkldnn.matmul
    trainer.model.head.register_forward_hook(
        lambda head, *_: seen.add((head.training, switch.fp32_precision))
    )
    trainer.run_epoch()
    trainer.model.predict(DATA)
    assert seen == {(True, allowed), (False, allowed)}
    assert switch.fp32_precision == "none"


@given(*[st.sampled_from([1, 17, 64, 300])] * 3)
def test_quick_products_keep_all_of_float32(rows, inner, columns):
    left, right = torch.randn(2, rows, inner), torch.randn(2, inner, columns)
    with blocks.quick_products():
        found = [left @ right, left[0] @ right[0]]
    exact = left.double() @ right.double()
    torch.testing.assert_close(found, [exact.float(), exact[0].float()], atol=2e-4, rtol=0)


def test_a_onednn_that_rounds_is_not_used(monkeypatch):
    monkeypatch.setattr(precision, "mkl_ignores_avx512", lambda: True)
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: a.bfloat16().float().mm(b))
    assert not precision._onednn_is_quicker_and_exact.__wrapped__()
