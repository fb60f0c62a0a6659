"""Components without a package: a class in Python, or those in a file."""

import inspect
import re
import sys
from dataclasses import dataclass
from hashlib import sha256
from importlib.machinery import ModuleSpec
from importlib.util import decode_source, find_spec, module_from_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from zoo.errors import ZooError
from zoo.plugins import KINDS, Kind

_MARK = "__zoo_plugin_file__"


def kind_of(component: type) -> Kind:
    if (kind := getattr(component, "plugin_kind", None)) not in KINDS:
        raise ZooError(
            f"The class {component.__name__} is no component. Subclass one of zoo's interfaces, "
            "such as zoo.interfaces.Fusion."
        )
    found: Kind = kind
    return found


def name_of(component: type) -> str:
    """`MyFusion` is `my-fusion`."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|_", "-", component.__name__.strip("_")).lower()


def _described(value: Any) -> str:
    """A member of a class, in terms that are the same whenever its source is."""
    if isinstance(value, CodeType):
        return repr([value.co_code, value.co_names, [_described(c) for c in value.co_consts]])
    if code := getattr(
        value := getattr(value, "fget", getattr(value, "__func__", value)), "__code__", None
    ):
        return repr([_described(code), value.__defaults__, value.__kwdefaults__])
    plain = isinstance(value, str | int | float | tuple | None)
    return (
        repr(value)
        if plain
        else repr(sorted(map(repr, value)))
        if isinstance(value, frozenset)
        else ""
    )


def fingerprint(component: type) -> str:
    """Changes when a class is edited, also in a notebook: its members, and the functions and
    classes of its module that they name."""
    texts: dict[str, str] = {}
    pending: list[Any] = [c for c in component.__mro__ if c.__module__ == component.__module__]
    home = vars(sys.modules[component.__module__]) if component.__module__ in sys.modules else {}
    for item in pending:
        members = vars(item) if isinstance(item, type) else {"": item}
        text = repr(
            {key: _described(value) for key, value in members.items() if key != "__firstlineno__"}
        )
        if texts.setdefault(item.__qualname__, text) is text:
            for name in sorted(set(re.findall(r"\w+", text)) & home.keys()):
                if getattr(home[name], "__module__", None) == component.__module__:
                    pending += (
                        [home[name]]
                        if inspect.isroutine(home[name]) or inspect.isclass(home[name])
                        else []
                    )
                elif not name.startswith("__"):
                    texts[name] = _described(home[name])
    return sha256(repr(sorted(texts.items())).encode()).hexdigest()


@dataclass(frozen=True)
class PluginFile:
    """Its source travels to a study's workers, so that they need no shared disk."""

    path: Path
    source: str

    @classmethod
    def read(cls, path: Path) -> "PluginFile":
        if path.suffix != ".py" or not path.is_file():
            raise ZooError(f"{path} is not a Python file. --plugin takes a file that ends in .py.")
        return cls(path.absolute(), decode_source(path.read_bytes()))

    def run(self) -> ModuleType:
        """Import it under its own name, unless another module has that. The modules beside it can
        be imported meanwhile."""
        name = re.sub(r"\W", "_", self.path.stem)
        known = sys.modules.get(name)
        spec = None if known else find_spec(name)
        origin = getattr(known, "__file__", "") if known else spec and spec.origin
        if (known or spec) and not hasattr(known, _MARK) and origin != str(self.path):
            name = f"zoo_plugin_{name}"
        module = sys.modules[name] = module_from_spec(ModuleSpec(name, None, origin=str(self.path)))
        vars(module).update({"__file__": str(self.path), _MARK: True})
        sys.path.append(str(self.path.parent))
        try:
            exec(compile(self.source, self.path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            raise ZooError(
                f"{self.path} failed to load ({type(error).__name__}: {error}). "
                "ZOO_TRACEBACK=1 shows where."
            ) from error
        finally:
            sys.path.remove(str(self.path.parent))
        return module


@dataclass(frozen=True)
class Prototype:
    """Where a component without a package came from, with the `fingerprint` of its code."""

    origin: type | PluginFile
    fingerprint: str

    @property
    def portable(self) -> bool:
        """Whether a new process can have it. One cannot import a script's or a notebook's class."""
        if isinstance(self.origin, PluginFile):
            return True
        module = sys.modules.get(self.origin.__module__)
        named = getattr(module, self.origin.__qualname__, None) is self.origin
        return named and self.origin.__module__ != "__main__" and hasattr(module, "__file__")
