"""A component's options are the keyword-only parameters of its constructor.

Annotate each with a type and a description, as in `hidden: Annotated[Width, "state size"] = 64`.
"""

import inspect
import json
import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from zoo.errors import ZooError, listing, unknown

Width = Annotated[int, Field(ge=1, le=65_536)]
Layers = Annotated[int, Field(ge=1, le=64)]
Rate = Annotated[float, Field(ge=0, lt=1)]
InputRate = Rate | Literal["auto"]
Pooling = Literal["mean", "max", "last", "ends"]
Resampling = Literal["mean", "nearest"]

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_MOST_MENDS = 100


class Schema(BaseModel):
    """Validated settings, with no unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        frozen=True,
        protected_namespaces=(),
        defer_build=True,
    )


S = TypeVar("S", bound=BaseModel)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise ZooError(f"A config holds names, numbers, lists and mappings, not {type(value)}.")


def _as_meant(problem: Mapping[str, Any]) -> Any:
    """A refused value in the type or letter case that was asked for, if that is plain."""
    value, kind = problem["input"], problem["type"]
    text = str(value).strip().lower() if isinstance(value, str | float) else ""
    if kind in ("int_type", "float_type") and re.fullmatch(r"[-+]?[\d.]*\d(e[-+]?\d{1,2})?", text):
        with suppress(ValueError):
            number = float(text) if "." in text or "e" in text else int(text)
            return int(number) if kind == "int_type" and number % 1 == 0 else number
    if kind == "literal_error" and f"'{text}'" in problem["ctx"]["expected"]:
        return text
    return _TRUTHS.get(text, value) if kind == "bool_type" else value


def _mend(values: Any, problem: Mapping[str, Any]) -> bool:
    """Rewrite what people type, such as `"40"`, `Cosine` or `Batch-Size`, in place."""
    holder: Any = None
    key: Any = None
    for step in problem["loc"]:  # a union adds steps that are no keys
        inside = values if holder is None else holder[key]
        places = range(len(inside)) if isinstance(inside, list) else inside
        if isinstance(inside, dict | list) and step in places:
            holder, key = inside, step
    if holder is None:
        return False
    if problem["type"] == "extra_forbidden" or problem["loc"][-1] == "[key]":
        plain = re.sub(r"[- ]", "_", str(key).strip().lower())
        if isinstance(holder, dict) and plain not in holder:
            holder[plain] = holder.pop(key)
            return True
        return False
    before, holder[key] = holder[key], _as_meant({**problem, "input": holder[key]})
    return repr(before) != repr(holder[key])


def validate(schema: type[S], values: object, where: str = "") -> S:
    """Check plain data against a schema. An error names the key, its value and the choices."""
    text = json.dumps(values, default=_plain)
    for _ in range(_MOST_MENDS):
        try:
            return schema.model_validate_json(text)
        except ValidationError as error:
            problems = error.errors()
        values = json.loads(text)
        if not any(_mend(values, problem) for problem in problems):
            break
        text = json.dumps(values)
    path = problems[0]["loc"]
    if problems[0]["type"] == "extra_forbidden":
        owner: Any = schema
        for step in path[:-1]:
            owner = owner.model_fields[step].annotation
        place = ".".join(filter(None, [where, *map(str, path[:-1])])) or "the config"
        keys = [field.alias or name for name, field in owner.model_fields.items()]
        raise unknown(f"key in {place}:", path[-1], keys)
    # A union reports each of its members under a name that is no key of the config.
    keys, inside = [where], values
    for step in path:
        if isinstance(inside, Mapping) and step in inside:
            keys.append(str(step))
            inside = inside[step]
        elif problems[0]["type"] == "missing" and isinstance(inside, Mapping):
            raise ZooError(f"{'.'.join(filter(None, [*keys, str(step)]))} is required.")
    depth = len(keys) - 1
    reasons = dict.fromkeys(p["msg"] for p in problems if p["loc"][:depth] == path[:depth])
    place = ".".join(filter(None, keys)) or "the config"
    raise ZooError(f"Bad value {inside!r:.80} for {place}. {', or: '.join(reasons)}.")


@cache
def options_schema(component: type) -> type[Schema]:
    """Derive a schema from the keyword-only parameters of a class's constructor."""
    constructor = component.__init__  # type: ignore[misc]
    hints = get_type_hints(constructor, include_extras=True)
    fields: dict[str, Any] = {}
    for name, parameter in inspect.signature(constructor).parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY:
            hint = hints.get(name, Any)
            notes = get_args(hint)[1:] if get_origin(hint) is Annotated else ()
            description = next((note for note in notes if isinstance(note, str)), "")
            default = ... if parameter.default is parameter.empty else parameter.default
            # The alias lets an option share its name with a method of pydantic's models.
            fields[f"option_{name}"] = (hint, Field(default, alias=name, description=description))
    return create_model(component.__name__, __base__=Schema, **fields)


def fill_options(component: type, options: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Validate a component's options and add the defaults of those left out."""
    return validate(options_schema(component), options, where).model_dump(by_alias=True)


def per_modality(option: int | Mapping[str, int], names: Collection[str], key: str) -> list[int]:
    """Expand an option that is one number for all modalities, or a mapping with one for each.
    With the key `others`, the mapping fits any modalities."""
    if isinstance(option, int):
        return [option] * len(names)
    if "others" in option:
        return [option.get(name, option["others"]) for name in names]
    for name in option.keys() - set(names):
        raise unknown(f"modality in `{key}`:", name, names)
    if missing := [name for name in names if name not in option]:
        raise ZooError(f"`{key}` lacks {listing(missing)}. Add it, or a value for `others`.")
    return [option[name] for name in names]
