"""What a run depends on: its config, its data and the code of its components."""

import ast
import json
from contextlib import suppress
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path
from typing import Any

from zoo.config import Config
from zoo.model.experiment import Experiment
from zoo.plugins.catalog import Catalog
from zoo.training import folder as files
from zoo.training.methods import modality_label_columns


@cache
def _imports(source: bytes, package: str | None) -> tuple[str, ...]:
    """Every name that a module's import statements may stand for. Components share most modules."""
    names: list[str] = []
    nodes: list[ast.AST] = [ast.parse(source)]
    for node in nodes:
        nodes += (own for own in ast.iter_child_nodes(node) if not isinstance(own, ast.expr))
        if isinstance(node, ast.Import):
            names += (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            home = resolve_name("." * node.level + (node.module or ""), package)
            names += (home, *(f"{home}.{alias.name}" for alias in node.names))
    return tuple(names)


@cache
def _source_hash(module: str) -> str:
    """Of a module, and of all that it imports from its own package or from zoo's modules."""
    sources: dict[str, bytes] = {}
    pending, package = [module], module.partition(".")[0]
    for name in pending:
        if name not in sources and f"{name}.".startswith((f"{package}.", "zoo.")) and name != "zoo":
            sources[name] = b""
            with suppress(ImportError, ValueError):  # not every imported name is a module
                if (spec := find_spec(name)) and spec.origin and spec.origin.endswith(".py"):
                    sources[name] = Path(spec.origin).read_bytes()
                    pending += _imports(sources[name], spec.parent)
    return sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()


def code_hash(config: Config, catalog: Catalog) -> str:
    hashes = set()
    for key in config.components:
        classes = catalog.load(*key).__mro__
        if key in catalog.prototypes:  # its own code, and that of any packaged class beneath it
            hashes.add(catalog.prototypes[key].fingerprint)
            classes = [c for c in classes if c.__module__.startswith("zoo")]
        hashes.add(_source_hash(classes[0].__module__))
    return sha256(json.dumps([version("fusion-zoo"), sorted(hashes)]).encode()).hexdigest()


def _description(experiment: Experiment) -> list[Any]:
    """What a run's files say of its data, beyond the values that it trains and is scored on."""
    dataset, target = experiment.dataset, experiment.target
    labels = [dataset.labels_for(target, rows) for rows in experiment.rows.values()]
    by_row = [dataset.ids, dataset.groups, dataset.digests, experiment.split]
    by_row += [column for columns in labels for column in columns.values()]
    by_row += [dataset.columns[name] for name in modality_label_columns(dataset, target).values()]
    return [
        Path(experiment.config.data.source or "").name,
        [dataset.layout, dataset.whole.aligned, dataset.readings, repr(target)],
        [
            [m.kind, m.width, m.columns, m.padding, m.non_finite]
            for m in dataset.modalities.values()
        ],
        [None if column is None else column.tolist() for column in by_row],
    ]


def run_name(experiment: Experiment, code: str) -> str:
    config = experiment.config
    settings = config.model_dump(
        mode="json", exclude={"train": {"device", "log", "init"}, "data": {"source"}}
    )
    facts = [settings, experiment.data_hash, _description(experiment), code]
    key = sha256(json.dumps(facts, sort_keys=True, default=str).encode())
    return f"{files.safe_name(config.model.fusion['name'])}-{key.hexdigest()[:16]}"
