"""Finding the installed plugins, and looking things up in them by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.metadata import entry_points
from inspect import isabstract
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pluggy

from zoo.errors import ZooError, listing, unknown
from zoo.io.files import PathLike
from zoo.io.yamlio import read_yaml
from zoo.plugins import GROUP, KINDS, Component, Hooks, Kind
from zoo.plugins.prototypes import PluginFile, Prototype, fingerprint, kind_of, name_of

SECTIONS = (*KINDS, "model", "plugin")
UNPACKAGED = "unpackaged"
_ENTRY_KEYS = ("summary", "citation", "config", "search", "published")


@dataclass(frozen=True)
class Plugin:
    name: str
    package: str
    version: str
    error: str | None = None


class Catalog:
    """The components, named models and defaults that a set of plugins provides."""

    def __init__(self) -> None:
        self.plugins: list[Plugin] = []
        self._offers: dict[str, dict[str, list[tuple[Plugin, Any]]]] = defaultdict(dict)
        self._classes: dict[tuple[str, str], type] = {}
        self.prototypes: dict[tuple[str, str], Prototype] = {}
        """The components that have no package, by kind and name."""

    @classmethod
    def discover(cls) -> "Catalog":
        catalog = cls()
        for point in sorted(entry_points(group=GROUP), key=lambda point: point.name):
            package, version = (point.dist.name, point.dist.version) if point.dist else ("", "")
            catalog.register(Plugin(point.name, package, version), point.load)
        return catalog

    def register(self, plugin: Plugin, load: Callable[[], object]) -> None:
        """Add what the hooks of `load()` offer. A plugin that fails is only recorded."""
        try:
            offers = _offers_of(load())
        except (Exception, SystemExit) as error:
            reason = f"{type(error).__name__}: {error}"
            self.plugins.append(Plugin(plugin.name, plugin.package, plugin.version, reason))
            return
        self.plugins.append(plugin)
        for section, name, offer in offers:
            self._offers[section].setdefault(name, []).append((plugin, offer))

    def _offer(self, plugin: Plugin, section: str, name: str, offer: Any, own: Prototype) -> None:
        """A prototype replaces an earlier one of its name, as when a cell is run again."""
        if name in self._offers[section] and (section, name) not in self.prototypes:
            raise ZooError(
                f"The {section} {name!r} of {plugin.package} has the name of one in the package "
                f"{self.provider(section, name).package}. Rename it."
            )
        self._offers[section][name], self.prototypes[section, name] = [(plugin, offer)], own
        self._classes.pop((section, name), None)
        self.plugins += [] if plugin in self.plugins else [plugin]

    def _offer_class(self, plugin: Plugin, component: type, own: Prototype) -> str:
        kind, name = kind_of(component), name_of(component)
        packaged = name in self._offers[kind] and (kind, name) not in self.prototypes
        name = (
            f"my-{name}" if packaged or (kind == "fusion" and name in self.names("model")) else name
        )
        summary = (vars(component).get("__doc__") or "").strip().partition("\n")[0]
        target = f"{component.__module__}:{component.__qualname__}"
        self._offer(plugin, kind, name, Component(kind, name, summary, target), own)
        self._classes[kind, name] = component
        return name

    def adopt(self, component: type, code: str | None = None) -> str:
        """The name of a class: its package's, or else one that it is known by from now on.
        `code` is its fingerprint, if another process has taken that."""
        kind, target = kind_of(component), f"{component.__module__}:{component.__qualname__}"
        for name, ((_, offer), *_) in self._offers[kind].items():
            if offer.target == target and self._classes.get((kind, name), component) is component:
                return name
        plugin = Plugin(component.__name__, f"the class {component.__name__}", UNPACKAGED)
        return self._offer_class(
            plugin, component, Prototype(component, code or fingerprint(component))
        )

    def add_file(self, file: PluginFile) -> list[str]:
        """Add what a file's hooks offer, or without hooks each component that it defines."""
        module, plugin = file.run(), Plugin(file.path.stem, file.path.name, UNPACKAGED)
        own = Prototype(file, sha256(file.source.encode()).hexdigest())
        try:
            offers = _offers_of(module)
        except Exception as error:
            raise ZooError(f"The hooks of {file.path} failed ({error!r:.300}).") from error
        for section, name, offer in offers:
            self._offer(plugin, section, name, offer, own)
        classes = [
            value
            for name, value in vars(module).items()
            if isinstance(value, type) and value.__module__ == module.__name__
            if hasattr(value, "plugin_kind") and not (name.startswith("_") or isabstract(value))
        ]
        names = [name for section, name, _ in offers if section in KINDS]
        if not (names := names or [self._offer_class(plugin, c, own) for c in classes]):
            raise ZooError(f"{file.path} defines no component, such as a subclass of Fusion.")
        return names

    def restore(self, prototypes: Iterable[Prototype]) -> None:
        """Add another process's prototypes."""
        for prototype in prototypes:
            if prototype not in self.prototypes.values():
                if isinstance(prototype.origin, PluginFile):
                    self.add_file(prototype.origin)
                else:
                    self.adopt(prototype.origin, prototype.fingerprint)

    def names(self, section: str) -> list[str]:
        return list(self._offers[section])

    def spelling(self, section: str, name: str) -> str:
        """The name as it is registered, if only its letter case or its dashes differ."""

        def letters(text: str) -> str:
            return re.sub(r"[-_\s]", "", text.lower())

        alike = [known for known in self._offers[section] if letters(known) == letters(name)]
        return alike[0] if len(alike) == 1 else name

    def provider(self, section: str, name: str) -> Plugin:
        return self._only(section, name)[0]

    def component(self, kind: Kind, name: str) -> Component:
        component: Component = self._only(kind, name)[1]
        return component

    def load(self, kind: Kind, name: str) -> Any:
        """Import a component's class."""
        plugin, component = self._only(kind, name)
        try:
            return self._classes.get((kind, name)) or resolve_name(component.target)
        except Exception as error:
            raise ZooError(
                f"The {kind} {name!r} of the package {plugin.package} failed to load "
                f"({type(error).__name__}: {error}). Repair or reinstall that package."
            ) from error

    def entry(self, name: str) -> dict[str, Any]:
        """A named model of the registry."""
        return dict(self._only("model", name)[1])

    def default(self, name: str) -> Any:
        return self._only("default", name)[1]

    def rows(self, section: str) -> list[dict[str, Any]]:
        """Describe everything in one of `SECTIONS`, importing none of it."""
        if section == "plugin":
            return [vars(plugin) for plugin in self.plugins]
        return [
            {
                "name": name,
                "summary": offer.get("summary", "") if section == "model" else offer.summary,
                "package": plugin.package,
            }
            for name, offers in sorted(self._offers[section].items())
            for plugin, offer in offers
        ]

    def failures(self) -> list[str]:
        return [
            f"The plugin {plugin.name!r} of the package {plugin.package} failed to load "
            f"({plugin.error})."
            for plugin in self.plugins
            if plugin.error
        ]

    def _only(self, section: str, name: str) -> tuple[Plugin, Any]:
        offers = self._offers[section].get(name)
        if not offers:
            note = "".join(f" {failure}" for failure in self.failures())
            raise unknown(section, name, sorted(self.names(section)), note)
        if len(offers) > 1:
            packages = listing(plugin.package for plugin, _ in offers)
            raise ZooError(
                f"The {section} {name!r} is provided more than once, by {packages}. "
                "Uninstall one of them, or rename its component."
            )
        return offers[0]


def _offers_of(module: object) -> list[tuple[str, str, Any]]:
    # One manager for each plugin, so that a failing hook is traced to its package.
    manager = pluggy.PluginManager(GROUP)
    manager.add_hookspecs(Hooks)
    manager.register(module)
    manager.check_pending()
    offers: list[tuple[str, str, Any]] = [
        (component.kind, component.name, component)
        for components in manager.hook.zoo_components()
        for component in components
    ]
    for path in manager.hook.zoo_registry():
        registry = read_yaml(path, installed=True)
        for key in registry.keys() - {"defaults", "models"}:
            raise unknown(f"key in {path.name}:", key, ["defaults", "models"])
        offers += [("default", key, value) for key, value in registry.get("defaults", {}).items()]
        for name, entry in registry.get("models", {}).items():
            for key in entry.keys() - set(_ENTRY_KEYS):
                raise unknown(f"key in the model {name}:", key, _ENTRY_KEYS)
            offers.append(("model", name, entry))
    return offers


@cache
def default_catalog() -> Catalog:
    """The catalog of the installed packages."""
    return Catalog.discover()


def add_plugin(plugin: PathLike | type, *, catalog: Catalog | None = None) -> list[str]:
    """Make a class, or the components in a Python file, known by name. Returns the names."""
    catalog = catalog or default_catalog()
    if isinstance(plugin, type):
        return [catalog.adopt(plugin)]
    return catalog.add_file(PluginFile.read(Path(plugin).expanduser()))


def installed(
    section: str | None = None, *, catalog: Catalog | None = None
) -> dict[str, list[dict[str, Any]]]:
    """List one kind of component, such as `fusions`, or the `models` or `plugins`, or them all."""
    catalog = catalog or default_catalog()
    plural = {f"{name}s": name for name in SECTIONS}
    wanted = section.lower().removesuffix("s") + "s" if section else None
    if wanted and wanted not in plural:
        raise unknown("kind", section, plural)
    return {key: catalog.rows(name) for key, name in plural.items() if wanted in (None, key)}
