"""A third-party plugin with one fusion and one named model."""

from pathlib import Path

from zoo.plugins import Component, hookimpl


@hookimpl
def zoo_components() -> list[Component]:
    summary = "A weighted sum of the modalities, with weights chosen for each sample"
    return [Component("fusion", "gated-sum", summary, "zoo_example.gated_sum:GatedSum")]


@hookimpl
def zoo_registry() -> Path:
    return Path(__file__).with_name("registry.yaml")
