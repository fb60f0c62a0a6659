"""What a plugin package implements. Importing this module is cheap."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import pluggy

GROUP = "fusion_zoo"

Kind = Literal[
    "encoder", "fusion", "head", "method", "dataset", "extractor", "convention", "logger"
]
KINDS: tuple[Kind, ...] = get_args(Kind)

hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)


@dataclass(frozen=True)
class Component:
    """A light description of a part. `target` is `module:attribute`, imported on first use."""

    kind: Kind
    name: str
    summary: str
    target: str

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise ValueError(f"the kind {self.kind!r} is not one of {', '.join(KINDS)}")
        if self.target.count(":") != 1:
            raise ValueError(f"the target {self.target!r} is not of the form module:attribute")


class Hooks:
    @_hookspec
    def zoo_components(self) -> Iterable[Component] | None:
        """Describe the plugin's components, of any of the `KINDS`."""

    @_hookspec
    def zoo_registry(self) -> Path | None:
        """Locate a YAML file of named models, in the form of `registry.yaml`."""
