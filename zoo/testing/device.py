"""`zoo.check_device`: does this machine's fast path give the results of the plain one?"""

import json
import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from zoo.data.sources import DataSource
from zoo.errors import ZooError, listing, unknown
from zoo.interfaces import FittedFusion
from zoo.model.devices import choose_device
from zoo.model.evaluation import predict
from zoo.model.experiment import prepare
from zoo.options import fill_options
from zoo.plugins.catalog import default_catalog
from zoo.studies.comparison import compare
from zoo.testing.extractors import same_features_on
from zoo.testing.subject import TEXTS, require
from zoo.training.folder import HISTORY, PROVENANCE
from zoo.training.loop import Record, Trainer
from zoo.training.run import Run, train

log = logging.getLogger("zoo")

EPOCHS = 3
# Some kernels add in no fixed order. At a usual rate, training can magnify that to a tenth of the
# loss; at this one it stays well below the tolerance, which other dropout masks would exceed.
GENTLE_RATE, LOSS_TOLERANCE, PREDICTION_TOLERANCE = 2e-5, 2e-4, 1e-3
_SLACK_BYTES = 2**24

Histories = dict[tuple[str, int], list[Record]]
"""By model and seed."""


class _Interrupted(Exception):
    pass


def _interrupt(trainer: Trainer) -> None:
    if len(trainer.history) == EPOCHS - 1:
        raise _Interrupted


def _require_near(gaps: Mapping[str, float], tolerance: float) -> str:
    far = [f"{name} by {gap:.0e}" for name, gap in gaps.items() if not gap <= tolerance]
    require(not far, f"{len(far)} of {len(gaps)} differ: {listing(far)}")
    exact, worst = sum(gap == 0 for gap in gaps.values()), max(gaps.values())
    return f"{exact} of {len(gaps)} exactly" + f", all within {worst:.0e}" * bool(worst)


def _require_same_training(ones: Histories, others: Histories) -> str:
    def losses(history: list[Record]) -> Any:
        return np.array([record["train_loss"] for record in history])

    gaps = {
        f"{name} with seed {seed}": np.abs(losses(own) / losses(others[name, seed]) - 1).max()
        for (name, seed), own in ones.items()
    }
    return _require_near(gaps, LOSS_TOLERANCE)


class _Trial:
    """Each public method is a check: its docstring is the rule, and it returns what it saw."""

    def __init__(
        self, device: str, models: Sequence[str], data: DataSource, seeds: int, folder: Path
    ) -> None:
        self.device, self.models, self.data = device, models, data
        self.seeds, self.folder = seeds, folder
        settings = {"epochs": EPOCHS, "lr": GENTLE_RATE, "patience": 0, "device": device}
        self.settings = {f"train.{key}": value for key, value in settings.items()}
        self.refusals: set[str] = set()
        self.seconds: dict[bool, float] = {}

    def _study(self, graphs: bool) -> Histories:
        started, histories = time.perf_counter(), {}
        study = compare(
            self.models,
            data=self.data,
            seeds=self.seeds,
            baselines=False,
            overrides=self.settings | {"train.graphs": graphs},
            output=self.folder / f"study-{graphs}",
        )
        self.seconds[graphs] = time.perf_counter() - started
        for name, row in zip(self.models, study.results["rows"], strict=True):
            for run in row["runs"]:
                require(run["status"] == "done", f"a run of {name} failed: {run['error']}")
                history, facts = (
                    json.loads((study.folder / run["folder"] / file).read_bytes())
                    for file in (HISTORY, PROVENANCE)
                )
                histories[name, facts["seed"]] = history
                if isinstance(refusal := facts["cost"]["graphs"], str):
                    self.refusals.add(f"{name} ({refusal})")
        return histories

    @cached_property
    def _fast(self) -> Histories:
        return self._study(graphs=True)

    def _resumed(self, name: str, output: Path) -> Run:
        start = partial(train, name, data=self.data, overrides=self.settings, output=output)
        with suppress(_Interrupted):
            start(on_epoch=_interrupt)
        return start(resume=True)

    @cached_property
    def _alone(self) -> dict[str, Run]:
        return {m: self._resumed(m, self.folder / f"alone-{k}") for k, m in enumerate(self.models)}

    def _prediction_gap(self, run: Run, data: DataSource) -> float:
        here, there = (predict(run.folder, data, device=d).scores for d in ("cpu", self.device))
        return float(np.abs(here - there).max() / np.abs(here).max())

    def study(self) -> str:
        """A study finishes, and no run has to give up its CUDA graphs."""
        runs = len(self._fast)
        require(not self.refusals, f"these gave them up: {', '.join(sorted(self.refusals))}")
        return f"{runs} runs in {self.seconds[True]:.0f} s"

    def graphs(self) -> str:
        """Every run trains alike without graphs."""
        found = _require_same_training(self._study(graphs=False), self._fast)
        return f"{found}; {self.seconds[False]:.0f} s without"

    def repeats(self) -> str:
        """A run that is interrupted and resumed alone repeats the one in the study."""
        alone = {(name, run.provenance["seed"]): run.history for name, run in self._alone.items()}
        return _require_same_training(alone, self._fast)

    def predictions(self) -> str:
        """A saved model predicts as it does on the CPU."""
        gaps = {name: self._prediction_gap(run, self.data) for name, run in self._alone.items()}
        return _require_near(gaps, PREDICTION_TOLERANCE)

    def memory(self) -> str:
        """Finished runs give their memory on the GPU back."""
        held = []
        for number in range(3):
            self._resumed(self.models[0], self.folder / f"again-{number}")
            held.append(torch.cuda.memory_reserved(self.device))
        require(held[-1] <= held[0] + _SLACK_BYTES, f"it grew by {held[-1] - held[0]:,} bytes")
        return f"{held[-1] / 1e9:.2f} GB stay reserved"

    def text_encoder(self, name: str, options: Mapping[str, Any]) -> str:
        """It learns, and then predicts as it does on the CPU."""
        kinds = np.arange(40 * len(TEXTS)) % len(TEXTS)
        data = {"text": np.array(TEXTS)[kinds], "label": kinds + np.linspace(0, 0.1, len(kinds))}
        data["split"] = np.resize(["train", "valid", "train"], len(kinds))
        run = train(
            encoders={"text": {"name": name, **options}},
            data=data,
            overrides=self.settings | {"train.lr": 1e-3},
            output=self.folder / f"text-{name}",
        )
        first, *_, last = (record["train_loss"] for record in run.history)
        require(last < first, f"its loss went from {first:.3f} to {last:.3f}")
        return _require_near({name: self._prediction_gap(run, data)}, PREDICTION_TOLERANCE)

    def extractor(self, name: str, options: Mapping[str, Any]) -> str:
        """It gives the features that it gives on the CPU."""
        kind = default_catalog().load("extractor", name)
        same_features_on(kind(**fill_options(kind, options, name)), self.device)
        return ""


def _on_raw_data(trial: _Trial, options: Mapping[str, Any]) -> Iterator[tuple[str, partial[str]]]:
    catalog = default_catalog()
    texts = [n for n in catalog.names("encoder") if "raw_text" in catalog.load("encoder", n).reads]
    checks = dict.fromkeys(texts, trial.text_encoder)
    checks |= dict.fromkeys(catalog.names("extractor"), trial.extractor)
    own: dict[str, dict[str, Any]] = {name: {} for name in checks}
    for key, value in options.items():
        name, _, option = key.partition(".")
        if name not in own:
            raise unknown("text encoder or extractor", name, own)
        own[name][option] = value
    return ((name, partial(check, name, own[name])) for name, check in checks.items())


def _trained_fusions() -> list[str]:
    names, load = default_catalog().names("fusion"), default_catalog().load
    return [name for name in names if not issubclass(load("fusion", name), FittedFusion)]


def _outcome(name: str, check: partial[str]) -> dict[str, Any]:
    log.info("Checking: %s", name)
    try:
        passed, found = True, check()
    except Exception as error:
        passed, found = False, str(error).strip().partition("\n")[0] or repr(error)
    return {"check": name, "passed": passed, "rule": check.func.__doc__, "found": found}


def check_device(
    models: Sequence[str] = (),
    *,
    device: str | None = None,
    data: DataSource | None = None,
    seeds: int = 3,
    pretrained: bool = False,
    options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Train `models`, by default every fusion, in the fast way and the plain ways, and compare.

    `pretrained` also checks the text encoders and extractors, which may download their models.
    `options` are theirs, by keys such as `NAME.model`. Nothing is left on disk but those models.
    """
    if options and not pretrained:
        raise ZooError("--set gives options to text encoders and extractors. Add --pretrained.")
    catalog, place = default_catalog(), choose_device(device or "auto")
    models = [models] if isinstance(models, str) else list(models) or _trained_fusions()
    data, on_gpu = catalog.default("data") if data is None else data, place.type == "cuda"
    for model in models:  # a mistake in the arguments is no fault of the device
        prepare(model, data, {}, catalog)
    with TemporaryDirectory() as folder:
        trial = _Trial(str(place), models, data, seeds, Path(folder))
        methods: list[Callable[[], str]] = [trial.study, trial.graphs, trial.repeats]
        methods += [trial.predictions, *[trial.memory] * on_gpu]
        checks = [(method.__name__, partial(method)) for method in methods]
        checks += _on_raw_data(trial, options or {}) if pretrained else []
        outcomes = [_outcome(*check) for check in checks]
    return {
        "device": torch.cuda.get_device_name(place) if on_gpu else place.type,
        "torch": str(torch.__version__),
        "passed": all(outcome["passed"] for outcome in outcomes),
        "checks": outcomes,
    }
