"""Descriptions of components and named models, derived from their code and registry entries."""

import inspect
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from zoo.errors import ZooError, unknown
from zoo.metrics import DEFINITIONS
from zoo.options import options_schema
from zoo.plugins import KINDS, Kind
from zoo.plugins.catalog import Catalog, default_catalog


def _type_name(schema: dict[str, Any]) -> str:
    if "anyOf" in schema:
        return " or ".join(map(_type_name, schema["anyOf"]))
    if "enum" in schema or "const" in schema:
        return " or ".join(map(str, schema.get("enum") or [schema["const"]]))
    kind = schema.get("type", "object")
    return str({"object": "mapping", "array": "list", "string": "text"}.get(kind, kind))


def describe_options(schema: type[BaseModel]) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "type": _type_name(field),
            "default": field.get("default", "required"),
            "description": field.get("description", ""),
        }
        for name, field in schema.model_json_schema().get("properties", {}).items()
    ]


def describe_component(kind: Kind, name: str, catalog: Catalog) -> dict[str, Any]:
    component = catalog.load(kind, name)
    traits = ("takes", "min_modalities", "reads", "task", "tasks", "monitor")
    return {
        "summary": catalog.component(kind, name).summary,
        "package": catalog.provider(kind, name).package,
        "description": inspect.cleandoc(component.__doc__ or ""),
        **{trait: getattr(component, trait) for trait in traits if hasattr(component, trait)},
        "options": describe_options(options_schema(component)),
    }


def all_definitions(catalog: Catalog) -> dict[str, str]:
    """Of the usual scores, and of every installed convention's."""
    definitions = dict(DEFINITIONS)
    for name in catalog.names("convention"):
        with suppress(ZooError):
            definitions |= catalog.load("convention", name).definitions
    return definitions


def show(name: str, *, catalog: Catalog | None = None) -> dict[str, Any]:
    """Everything that goes by `name`, by kind: a component's equation and options, and a named
    model's config, citation and published scores."""
    catalog = catalog or default_catalog()
    found: dict[str, Any] = {
        kind: describe_component(kind, name, catalog)
        for kind in KINDS
        if name in catalog.names(kind)
    }
    if name in catalog.names("model"):
        found["model"] = catalog.entry(name) | {"package": catalog.provider("model", name).package}
    if not found:
        known = sorted({known for kind in (*KINDS, "model") for known in catalog.names(kind)})
        raise unknown("name", name, known, "".join(f" {failure}" for failure in catalog.failures()))
    return {"name": name, **found}
