"""Components without a package: a class in Python, or a file."""

import json
from pathlib import Path

import pytest

import zoo
from helpers import arrays, python, saved
from zoo import ZooError
from zoo.plugins.catalog import default_catalog
from zoo_plugins.encoders.recurrent import GRU
from zoo_plugins.fusions.lmf import LMF

SOURCE = '''
import torch
from zoo.interfaces import Fusion, Method
from zoo.nn import vectors

SCALE = 1.0


def squash(values):
    return SCALE * values.tanh()


class SquashedSum(Fusion):
    """A sum."""

    def __init__(self, widths, *, hidden: int = 8):
        super().__init__()
        self.out_width, self.linear = hidden, torch.nn.Linear(sum(widths.values()), hidden)

    def forward(self, streams):
        return squash(self.linear(torch.cat(vectors(streams), dim=1)))


class Shrink(Method):
    def losses(self, step):
        return {"size": step.fused.square().mean()}
'''
HOOKS = """
from zoo.plugins import Component, hookimpl


@hookimpl
def zoo_components():
    return [Component("fusion", "mine", "Mine", f"{__name__}:SquashedSum")]
"""
QUICK = {"data": arrays(), "epochs": 1}


@pytest.fixture(autouse=True)
def own_catalog():
    default_catalog.cache_clear()
    yield
    default_catalog.cache_clear()


def cell(source=SOURCE):
    """As a notebook runs it."""
    import __main__

    exec(source, vars(__main__))
    return __main__.SquashedSum, __main__.Shrink


def test_a_class_stands_wherever_a_name_does_and_files_hold_only_names():
    fusion, method = cell()
    run = zoo.train(
        fusion={"name": fusion, "hidden": 5}, encoders={"text": GRU}, methods=[method], **QUICK
    )
    config = run.model.config
    assert config.model.fusion == {"name": "squashed-sum", "hidden": 5}
    assert (config.model.encoders["text"]["name"], list(config.train.methods)) == (
        "gru",
        ["shrink", "augment"],
    )
    assert "shrink.size" in run.history[0]["losses"]
    assert isinstance(zoo.load(run.folder).fusion, fusion)
    assert zoo.train(fusion, **QUICK).metrics == zoo.train("SquashedSum", **QUICK).metrics
    default_catalog.cache_clear()
    with pytest.raises(ZooError, match=r"class SquashedSum.*--plugin"):
        zoo.load(run.folder)


def test_a_class_never_takes_an_installed_name():
    own = type("LMF", (LMF,), {"__module__": "__main__"})
    assert zoo.add_plugin(own) == ["my-lmf"]
    assert (zoo.add_plugin(LMF), default_catalog().load("fusion", "lmf")) == (["lmf"], LMF)
    with pytest.raises(ZooError, match="dict is no component"):
        zoo.compose(fusion=dict)


def test_a_study_of_a_notebooks_class_runs_again_only_after_an_edit():
    def executed(source):
        return zoo.compare(
            [cell(source)[0]], seeds=1, baselines=False, output="study", **QUICK
        ).executed

    edits = [
        SOURCE,
        SOURCE,
        SOURCE.replace("tanh", "relu"),
        SOURCE.replace("1.0", "2.0"),
        SOURCE.replace("dim=1", "-1"),
    ]
    assert list(map(executed, edits)) == [1, 0, 1, 1, 1]


@pytest.mark.parametrize(("hooks", "name"), [("", "squashed-sum"), (HOOKS, "mine")])
def test_a_file_serves_every_command(cli, hooks, name):
    Path("json.py").write_text(SOURCE + hooks)  # the name of another module does no harm
    plugin, data = ("--plugin", "json.py"), ("--data", saved(arrays()))
    assert name in cli("list", "fusions", *plugin).out
    assert "checks passed" in cli("plugin", "check", name, *plugin).out
    cli("train", name, *plugin, *data, "--epochs", 1, "-o", "run")
    default_catalog.cache_clear()
    assert "json.py. Give its file with --plugin" in cli("predict", "run", *data, fails=True).err
    assert len(cli("predict", "run", *data, *plugin).out.splitlines()) == 61


def test_a_file_reaches_a_studys_workers():
    Path("mine.py").write_text(SOURCE)
    study = [
        "compare",
        "SquashedSum",
        "--plugin",
        "mine.py",
        "--method",
        "shrink",
        "--data",
        saved(arrays()),
    ]
    done = python(
        "-m", "zoo", *study, "--epochs", 1, "--seeds", 2, "--workers", 2, "--no-baselines", "--json"
    )
    assert [run["status"] for run in json.loads(done.stdout)["rows"][0]["runs"]] == ["done", "done"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("def f(:", "SyntaxError"),
        ("x = 1", "defines no component"),
        (SOURCE + HOOKS.replace('"mine"', '"lmf"'), "Rename it"),
    ],
)
def test_a_bad_file_is_named(cli, source, message):
    Path("bad.py").write_text(source)
    assert message in cli("list", "--plugin", "bad.py", fails=True).err
    assert "not a Python file" in cli("list", "--plugin", "gone.py", fails=True).err
