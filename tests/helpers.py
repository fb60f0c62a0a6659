"""Synthetic data and small tools that several test files use."""

import csv
import os
import subprocess
import sys
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

from zoo.errors import ZooWarning
from zoo.interfaces import FittedFusion, Stream
from zoo.plugins import Component, hookimpl
from zoo.plugins.catalog import Catalog, Plugin, default_catalog

ROOT = Path(__file__).parents[1]
WIDTHS = {"text": 5, "audio": 3, "vision": 4}


def arrays(count=60, seed=0, split=True, widths=WIDTHS, steps=6):
    """A small learnable set in the .npz layout, padded and with lengths."""
    rng, data = np.random.default_rng(seed), {}
    label = rng.normal(size=count).astype(np.float32)
    for name, width in widths.items():
        lengths = rng.integers(1, steps + 1, count)
        values = rng.normal(size=(count, steps, width)) + label[:, None, None]
        data[name] = (values * (np.arange(steps) < lengths[:, None])[:, :, None]).astype(np.float32)
        data[f"{name}_lengths"] = lengths
    data["label"] = label
    if split:
        data["split"] = np.resize(["train", "train", "train", "valid", "test"], count)
    return data


def saved(data, name="data.npz"):
    np.savez(name, **data)
    return name


def stream(lengths, width, steps=None):
    """Float64 noise, in the padding too."""
    values = torch.randn(len(lengths), steps or max(1, *lengths), width, dtype=torch.float64)
    return Stream(values, torch.tensor(lengths))


def read_csv(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_table(path, columns, delimiter=","):
    """Cells as they print, with no quoting."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    Path(path).write_text("".join(delimiter.join(map(str, row)) + "\n" for row in rows), "utf-8")
    return str(path)


def numbered(name, values):
    """[N, D] → the columns name_0, name_1, ..."""
    return {f"{name}_{k}": column for k, column in enumerate(np.transpose(values))}


def said(function, *arguments, **options):
    """All of zoo's warnings during a call, as one text."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        function(*arguments, **options)
    return "\n".join(str(w.message) for w in caught if w.category is ZooWarning)


def catalog_with(*components, package="test-package"):
    """The installed catalog, plus (kind, name, class) triples."""

    @hookimpl
    def zoo_components():
        return [Component(k, n, "", f"{c.__module__}:{c.__qualname__}") for k, n, c in components]

    catalog = Catalog.discover()
    catalog.register(
        Plugin("test", package, "1"), lambda: SimpleNamespace(zoo_components=zoo_components)
    )
    return catalog


def by_gradient(section):
    """The names of the models or fusions that are trained step by step."""
    catalog = default_catalog()
    fusions = catalog.names("fusion")
    fitted = [name for name in fusions if issubclass(catalog.load("fusion", name), FittedFusion)]
    return [name for name in catalog.names(section) if name not in fitted]


def python(*arguments, path=None, check=True):
    """Run a new interpreter, with `path` ahead of the installed packages."""
    env = os.environ | ({"PYTHONPATH": str(path)} if path else {})
    done = subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, env=env
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done


def pip(command, *arguments):
    return python(
        "-m", "pip", command, "--no-deps", "--no-build-isolation", "--no-index", *arguments
    )


def assert_matches_plain(fusion, plain, streams):
    """`plain(fusion, [steps of each modality])` must give a fusion's values and gradients."""
    fusion = fusion.double().eval()
    rows = range(len(next(iter(streams.values())).lengths))
    slow = torch.stack(
        [plain(fusion, [s.values[r, : s.lengths[r]] for s in streams.values()]) for r in rows]
    )
    fast, direction = fusion(streams), torch.randn_like(slow)
    torch.testing.assert_close(fast, slow)
    weights = list(fusion.parameters())
    gradients = (
        torch.autograd.grad((y * direction).sum(), weights, materialize_grads=True)
        for y in (fast, slow)
    )
    torch.testing.assert_close(*gradients, rtol=1e-6, atol=1e-6)
