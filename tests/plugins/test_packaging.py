"""Real installs: the wheel, a git URL, the example plugin, and the packages that zoo creates."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from helpers import ROOT, pip, python
from zoo.plugins import KINDS


def zoo_with(path, *arguments, check=True):
    return python("-m", "zoo", *arguments, path=path, check=check)


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_it_runs_outside_the_checkout(tmp_path, route):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("zoo", "plugins"):
        shutil.copytree(
            ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for file in ("pyproject.toml", "README.md", "registry.yaml"):
        shutil.copy(ROOT / file, source)
    if route == "wheel":
        pip("wheel", source, "-w", "dist")
        (package,) = Path("dist").glob("*.whl")
    else:
        git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for command in (["init"], ["add", "."], ["commit", "-m", "test"]):
            subprocess.run([*git, *command], check=True, capture_output=True)
        manual = (ROOT / "docs/quickstart.md").read_text(encoding="utf-8")
        (form,) = re.findall(r'pip install "(.*git\+.*)"', manual)
        package = form.replace("/path/to/fusion-zoo", source.as_uri().removeprefix("file://"))
    pip("install", package, "--target", site)
    shutil.rmtree(source)
    where = python("-c", "import zoo_plugins; print(zoo_plugins.zoo_registry())", path=site).stdout
    assert Path(where.strip()) == site / "zoo_plugins/registry.yaml"
    assert json.loads(zoo_with(site, "train", "hoidp", "--epochs", 1, "--json").stdout)["test"][
        "mae"
    ]
    assert "Created" in zoo_with(site, "plugin", "new", "fresh").stdout


def test_the_example_plugin_works_through_the_cli(cli):
    site = Path("site").absolute()
    pip("install", ROOT / "plugins/example", "--target", site)
    assert "gated-sum" in zoo_with(site, "list", "fusions").stdout
    assert json.loads(zoo_with(site, "plugin", "check", "gated-sum", "--json").stdout)["passed"]
    zoo_with(site, "train", "gated-sum-cnn", "--epochs", 1, "-o", "run")
    assert len(zoo_with(site, "predict", "run", "--data", "demo").stdout.splitlines()) == 1201
    assert "package zoo-example" in cli("predict", "run", "--data", "demo", fails=True).err


def test_a_new_plugin_of_each_kind_installs_passes_its_test_and_trains(cli):
    site = Path("site").absolute()
    for kind in KINDS:
        cli("plugin", "new", f"my-{kind}", "--kind", kind)
    assert "already exists" in cli("plugin", "new", "my-head", fails=True).err
    folders = [f"./my-{kind}" for kind in KINDS]
    pip("install", *folders, "--target", site)
    assert "failed" not in python("-m", "pytest", "-q", *folders, path=site).stdout
    script = (
        "import pathlib, zoo_my_dataset.dataset as d; print(d.MyDataset.example(pathlib.Path()))"
    )
    data = python("-c", script, path=site).stdout.strip()
    parts = ["--encoder", "audio=my-encoder", "--fusion", "my-fusion", "--head", "my-head"]
    result = zoo_with(site, "train", *parts, "--data", data, "--epochs", 1, "--json")
    assert json.loads(result.stdout)["test"]["samples"] == 4


@pytest.mark.parametrize(
    "code",
    [
        "import a_missing_dependency",
        "raise SystemExit",
        "from zoo.plugins import hookimpl\n@hookimpl\ndef zoo_components(): return 1 / 0",
        "from zoo.plugins import hookimpl\n@hookimpl\ndef zoo_componnets(): return []",
    ],
)
def test_a_broken_plugin_is_named_and_the_rest_works(code):
    info = Path("site/aaa_broken-1.0.dist-info")
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: aaa-broken\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[fusion_zoo]\naaa = aaa_broken\n")
    Path("site/aaa_broken.py").write_text(code)
    result = zoo_with(Path("site").absolute(), "list", "fusions", "--json")
    assert "package aaa-broken failed to load" in result.stderr
    assert "hoidp" in {row["name"] for row in json.loads(result.stdout)["fusions"]}
