"""The conformance kit: the contract of each kind of component, as checks that can be run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from zoo.data.extractor import Extractor
from zoo.data.reader import Reader
from zoo.errors import ZooError, listing, unknown
from zoo.interfaces import Encoder, Fusion, Head, Logger, Method
from zoo.metrics import Convention
from zoo.model.parts import seeded
from zoo.options import fill_options
from zoo.plugins import KINDS
from zoo.plugins.catalog import Catalog, default_catalog
from zoo.testing import conventions, extractors, loggers, methods, parts, readers
from zoo.testing.subject import ConformanceError, Subject

__all__ = ["Check", "ConformanceError", "check_plugin", "checks_for"]

# Each of their checks takes the class with its options filled in, as a `functools.partial`.
_STANDALONE: dict[type, Sequence[Callable[[Any], None]]] = {
    Method: methods.CHECKS,
    Reader: readers.CHECKS,
    Convention: conventions.CHECKS,
    Logger: loggers.CHECKS,
    Extractor: extractors.CHECKS,
}


@dataclass(frozen=True)
class Check:
    """Call it to run it. It raises `ConformanceError` if the component breaks the rule."""

    name: str
    rule: str
    run: Callable[[], None]

    def __str__(self) -> str:
        return self.name

    def __call__(self) -> None:
        try:
            with seeded(0), torch.inference_mode(False):
                self.run()
        except ConformanceError:
            raise
        except Exception as error:
            raise ConformanceError(f"it raised {type(error).__name__}: {error}") from error


def checks_for(component: type, options: Mapping[str, Any] | None = None) -> list[Check]:
    """The checks that apply to a component's class, built with `options`."""
    bases = (Encoder, Fusion, Head, *_STANDALONE)
    if not (isinstance(component, type) and issubclass(component, bases)):
        raise ZooError(f"{component!r} is not a subclass of {listing(b.__name__ for b in bases)}.")
    filled = fill_options(component, options or {}, component.__name__)
    functions: list[Callable[[Any], None]]
    subject: Callable[..., object]
    if base := next((base for base in _STANDALONE if issubclass(component, base)), None):
        functions, subject = list(_STANDALONE[base]), partial(component, **filled)
    else:
        functions = [check for check, kinds in parts.CHECKS if issubclass(component, kinds)]
        subject = partial(Subject, component, filled)
    return [Check(f.__name__, f.__doc__ or "", partial(f, subject)) for f in functions]


def check_plugin(
    name: str, options: Mapping[str, Any] | None = None, *, catalog: Catalog | None = None
) -> list[dict[str, Any]]:
    """Run the kit on the components called `name`, or else on all of the package of that name."""
    catalog = catalog or default_catalog()
    offered = [(kind, row) for kind in KINDS for row in catalog.rows(kind)]
    chosen = [(kind, row["name"]) for kind, row in offered if row["name"] == name] or [
        (kind, row["name"]) for kind, row in offered if row["package"] == name
    ]
    if not chosen:
        known = sorted({row[key] for _, row in offered for key in ("name", "package")})
        note = " ".join(
            ["", "Is its package installed (pip install -e FOLDER)?", *catalog.failures()]
        )
        raise unknown("component", name, known, note)
    results = []
    for kind, component in chosen:
        for check in checks_for(catalog.load(kind, component), options):
            problem = None
            try:
                check()
            except ConformanceError as error:
                problem = str(error)
            outcome = {"passed": problem is None, "rule": check.rule, "problem": problem}
            results.append({"kind": kind, "component": component, "check": check.name, **outcome})
    return results
