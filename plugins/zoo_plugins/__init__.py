"""The built-in components. They register through the same hooks as any other plugin."""

from importlib import import_module
from pathlib import Path

from zoo.plugins import KINDS, Component, hookimpl


@hookimpl
def zoo_components() -> list[Component]:
    """Each kind's folder lists its components' names, classes and summaries."""
    return [
        Component(kind, name, summary, f"{__name__}.{kind}s.{target}")
        for kind in KINDS
        for name, target, summary in import_module(f"{__name__}.{kind}s").COMPONENTS
    ]


@hookimpl
def zoo_registry() -> Path:
    # A wheel carries the registry in this package; a checkout keeps it at its root.
    packaged = Path(__file__).with_name("registry.yaml")
    return packaged if packaged.exists() else Path(__file__).parents[2] / "registry.yaml"
