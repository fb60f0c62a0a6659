"""From a choice in a config to a validated and built part."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch

from zoo.config import Choice, Config
from zoo.errors import ZooError, listing
from zoo.interfaces import Encoder, Fusion, Head, Method, Part
from zoo.model.heads import Heads, own_assets
from zoo.options import fill_options
from zoo.plugins import Kind
from zoo.plugins.catalog import Catalog
from zoo.tasks import Joint, Target

INTERFACES: dict[str, type[Part]] = {
    "encoder": Encoder,
    "fusion": Fusion,
    "head": Head,
    "method": Method,
}


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block, and leave the caller's random state as it was."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def building(kind: Kind, name: str, catalog: Catalog) -> Iterator[None]:
    """Says which part failed."""
    try:
        yield
    except MemoryError as error:
        advice = catalog.load(kind, name).if_too_large
        raise ZooError(f"The {kind} {name!r} is too large: {error}. {advice}") from error
    except (TypeError, ValueError, LookupError, AttributeError, RuntimeError) as error:
        raise ZooError(
            f"The {kind} {name!r} of the package {catalog.provider(kind, name).package} failed as "
            f"it was built ({type(error).__name__}: {error}). ZOO_TRACEBACK=1 shows where."
        ) from error


def build_part(kind: Kind, choice: Choice, arguments: tuple[Any, ...], catalog: Catalog) -> Any:
    options = dict(choice)
    name = options.pop("name")
    part = catalog.load(kind, name)
    if not (isinstance(part, type) and issubclass(part, INTERFACES[kind])):
        raise ZooError(f"The {kind} {name!r} must subclass zoo.interfaces.{kind.title()}.")
    if issubclass(part, Fusion) and len(arguments[0]) < part.min_modalities:
        raise ZooError(
            f"The fusion {name!r} needs at least {part.min_modalities} modalities, but has "
            f"{listing(arguments[0])}. See `zoo list fusions` for one that takes a single modality."
        )
    with building(kind, name, catalog):
        return part(*arguments, **fill_options(part, options, f"the {kind} {name}"))


def fill_choice(kind: Kind, choice: Choice, where: str, catalog: Catalog) -> Choice:
    options = dict(choice)
    if not isinstance(name := options.pop("name", None), str):
        raise ZooError(f"{where} needs a name, one of: {listing(catalog.names(kind))}.")
    return {"name": name, **fill_options(catalog.load(kind, name), options, where)}


def fill_chosen(
    kind: Kind, chosen: Mapping[str, Mapping[str, Any]], where: str, catalog: Catalog
) -> dict[str, dict[str, Any]]:
    named = {catalog.spelling(kind, name): options for name, options in chosen.items()}
    return {n: fill_options(catalog.load(kind, n), own, f"{where}.{n}") for n, own in named.items()}


def build_head(
    config: Config,
    width: int,
    target: Target,
    catalog: Catalog,
    assets: Mapping[str, str] | None = None,
) -> Head:
    if not isinstance(target, Joint):
        saved = [assets] if assets else []
        head: Head = build_part("head", config.model.head, (width, target, *saved), catalog)
        return head
    heads = [
        build_part(
            "head",
            config.model.heads[name],
            (width, part, *own_assets(assets or {}, name)),
            catalog,
        )
        for name, part in zip(target.names, target.parts, strict=True)
    ]
    return Heads(
        width, target, heads, [config.train.task_weights.get(n, 1.0) for n in target.names]
    )
