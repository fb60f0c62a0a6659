"""Choosing the reader for a source, and its options."""

from typing import Any

from zoo.config import DataConfig
from zoo.data.reader import Reader, Source
from zoo.data.roles import ROLE_KEYS
from zoo.errors import ZooError, listing, unknown, warn
from zoo.options import fill_options, options_schema
from zoo.plugins.catalog import Catalog


def installed_readers(catalog: Catalog) -> dict[str, type[Reader]]:
    readers = {}
    for name in catalog.names("dataset"):
        try:
            readers[name] = catalog.load("dataset", name)
        except ZooError as error:
            warn(str(error))
    return readers


def _describe(source: Source) -> str:
    if source.description:
        return source.description
    if source.content is not None:
        return f"a {type(source.content).__name__}"
    if source.path.is_dir():
        return f"a folder with these files: {listing((p.name for p in source.files), 8)}"
    return f"a file that starts with {source.head[:16]!r}" if source.head else "an empty file"


def recognise(source: Source, preferred: str | None, insist: bool, catalog: Catalog) -> str:
    if preferred and insist:
        return preferred
    if preferred in catalog.names("dataset") and catalog.load("dataset", preferred).recognises(
        source
    ):
        return str(preferred)
    readers, claims, failures = installed_readers(catalog), [], []
    for name, reader in readers.items():
        try:
            claims += [name] if reader.recognises(source) else []
        except ZooError as error:
            failures.append(str(error))
        except Exception as error:
            warn(f"The data set plugin {name} failed on {source}: {error!r}")
    claims = [name for name in claims if not any(name in readers[c].refines for c in claims)]
    if len(claims) > 1:
        raise ZooError(
            f"{source} could be read as {listing(claims)}. Choose with --set data.reader=NAME."
        )
    if claims:
        return claims[0]
    accepted = "".join(
        f"\n  {name}: {catalog.component('dataset', name).summary}"
        for name, reader in readers.items()
        if not reader.generated
    )
    found = failures[0] if failures else f"{source} is {_describe(source)}."
    raise ZooError(f"{found} No reader can open it. These layouts are accepted:{accepted}")


def reader_options(config: DataConfig, name: str, catalog: Catalog) -> dict[str, Any]:
    """The filled options of the reader `name`, less those meant for the source it replaces."""

    def keys(reader: str) -> list[str]:
        return _option_names(catalog.load("dataset", reader))

    options = config.reader_options
    if config.reader not in (None, name):
        stale = set(keys(str(config.reader))) - set(ROLE_KEYS)
        options = {key: value for key, value in options.items() if key not in stale}
    for key in options.keys() - {*keys(name), *ROLE_KEYS}:
        raise unknown("key in data:", key, [*DataConfig.model_fields, *keys(name), *ROLE_KEYS])
    own, roles = split_options(options, reader := catalog.load("dataset", name))
    return fill_options(reader, own, "data") | {key: v for key, v in roles.items() if v}


def split_options(options: dict[str, Any], reader: type) -> tuple[dict[str, Any], dict[str, Any]]:
    """The reader's own options, and the `ROLE_KEYS` that it leaves to the core."""
    left = set(ROLE_KEYS) - set(_option_names(reader))
    own = {key: value for key, value in options.items() if key not in left}
    return own, {key: value for key, value in options.items() if key in left}


def _option_names(reader: type) -> list[str]:
    return [str(field.alias) for field in options_schema(reader).model_fields.values()]
