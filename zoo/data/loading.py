"""From what the user gave as data to a `Dataset`, through whichever reader recognises it."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from zoo.config import DataConfig
from zoo.config.layering import with_names
from zoo.data import cache
from zoo.data.dataset import Dataset
from zoo.data.extraction import extracted
from zoo.data.ledger import Entry, merged
from zoo.data.names import name_key
from zoo.data.reader import Reader, Source
from zoo.data.recognition import installed_readers, reader_options, recognise, split_options
from zoo.data.roles import with_roles
from zoo.data.schema import DataSchema
from zoo.data.sources import DataSource, keys_and_content
from zoo.errors import ZooError, unknown
from zoo.options import validate
from zoo.plugins.catalog import Catalog, default_catalog

SPLIT_KEYS = {
    "split_seed",
    "valid_fraction",
    "test_fraction",
    "cv_folds",
    "cv_fold",
    "whole_conversations",
}


def _asked(source: Source, schema: DataSchema | None) -> str:
    """What a saved model asks of the reading."""
    return json.dumps(schema and [asdict(schema), source.every_row])


def _names_labels(config: DataConfig) -> bool:
    roles = getattr(config, "columns", None)
    return isinstance(roles, Mapping) and "label" in roles


def _recall(
    source: Source, config: DataConfig, schema: DataSchema | None, catalog: Catalog
) -> tuple[Dataset, str] | None:
    if not (found := cache.recall(source, _names_labels(config))):
        return None
    dataset, origin = found
    name, own = origin["reader"], DataSchema.of(dataset)
    # The training data itself need not be read again by the schema that came from it.
    as_in_training = (
        schema is not None
        and origin["schema"] == _asked(source, None)
        and schema.readings == own.readings
        and schema.padding(name).items() <= own.padding(name).items()
        and not (source.every_row and dataset.dropped)
    )
    same = (
        name in catalog.names("dataset")
        and config.reader in (name, origin["preferred"])
        and config.aligned in (origin["aligned"], own.aligned)
        and (config.aligned is not None or origin["aligned"] is None)
        and json.dumps(reader_options(config, name, catalog)) == origin["options"]
        and (as_in_training or origin["schema"] == _asked(source, schema))
    )
    return (dataset, name) if same else None


def _passed_over(source: Source) -> list[Entry]:
    """What a source folder holds besides the files that its reader has accounted for."""
    said = {Path(n).parts[0] for e in source.ledger if e.kind == "file" for n in e.names if n}
    inside = sorted(source.path.glob("[!.]*")) if said and source.files else []
    rest = tuple(path.name for path in inside if path.name not in said)
    return [Entry("file", rest, "unused", "the reader has no use for it")] if rest else []


def _reading(schema: DataSchema | None, reader: str | None) -> dict[str, Any]:
    readings = schema.readings if schema else {}
    return deepcopy(readings.get(str(reader), readings.get("*", {})))


def _read(
    source: Source, config: DataConfig, schema: DataSchema | None, name: str, catalog: Catalog
) -> Dataset:
    options = reader_options(config, name, catalog)
    own, roles = split_options(options, catalog.load("dataset", name))
    reader: Reader = catalog.load("dataset", name)(**own)
    source.padding, source.reading = schema.padding(name) if schema else {}, _reading(schema, name)
    source.raw_inputs = schema.raw_inputs if schema else {}
    try:
        dataset = reader.read(source)
    except ZooError as error:
        raise ZooError(f"Cannot read {source} as {name}. {error}") from error
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        MemoryError,
    ) as error:
        raise ZooError(
            f"The reader {name}, of the package {catalog.provider('dataset', name).package}, "
            f"failed on {source} ({type(error).__name__}: {error}). Either its content does not "
            f"fit what `zoo show {name}` describes, or the reader has a fault."
        ) from error
    decided = {name: json.loads(json.dumps(source.reading))}
    dataset = replace(
        dataset,
        layout=dataset.layout or name,
        ledger=merged([*dataset.ledger, *source.ledger, *_passed_over(source)]),
        readings=dataset.readings or decided,
    )
    dataset = with_roles(dataset, roles, new=schema is not None)
    if source.content is not None or not (reader.slow and source.stamps):
        return dataset
    settings = {"reader": name, "preferred": config.reader, "aligned": config.aligned}
    settings |= {"options": json.dumps(options), "schema": _asked(source, schema)}
    return cache.remember(source, reader, dataset, _names_labels(config), **settings)


def open_data(
    config: DataConfig,
    content: Any,
    catalog: Catalog,
    schema: DataSchema | None = None,
    every_row: bool = False,
    insist: bool = True,
) -> tuple[Dataset, DataConfig]:
    """Read all of a source, by a saved model's `schema` if there is one. Also fills in its
    absolute path, its reader and that one's options. `every_row` is as in `Source`. Unless
    `insist`, another reader stands in for one that does not recognise the source."""
    if isinstance(content, Dataset):
        return content, config
    location = config.source
    if content is not None:
        source = Source(content=content, aligned=config.aligned)
        source.every_row, source.reading = every_row, _reading(schema, config.reader)
        name = recognise(source, config.reader, insist, catalog)
        dataset = _read(source, config, schema, name, catalog)
    elif location is None:
        raise ZooError("No data is given. Pass --data with a file or a folder.")
    elif location in catalog.names("dataset") and catalog.load("dataset", location).generated:
        name = location
        dataset = _read(Source(), config, schema, name, catalog)
    elif location and (path := Path(location).expanduser()).exists():
        source = Source(path.resolve(), aligned=config.aligned)
        source.every_row, source.reading = every_row, _reading(schema, config.reader)
        location, cached = str(source.path), _recall(source, config, schema, catalog)
        if cached and not (insist and config.reader not in (None, cached[1])):
            dataset, name = cached
        else:
            name = recognise(source, config.reader, insist, catalog)
            dataset = _read(source, config, schema, name, catalog)
    else:
        path = Path(location).expanduser()
        nearby = [str(p) for p in sorted(path.parent.glob("[!.]*"))[:500]]
        generated = [
            name for name, reader in installed_readers(catalog).items() if reader.generated
        ]
        raise unknown("data: there is no file, folder or set", location, [*generated, *nearby])
    own = {key: getattr(config, key) for key in DataConfig.model_fields}
    filled = own | {"source": location, "reader": name} | reader_options(config, name, catalog)
    return dataset, validate(DataConfig, filled, "data")


def _as_labels(config: DataConfig, dataset: Dataset, filled: DataConfig) -> DataConfig | None:
    """The config that gives a table's reader the targets as its labels, if it has found none or
    has taken a target for an input."""
    taken = {
        name_key(name)
        for entry in dataset.ledger
        if entry.kind == "column" and (entry.fate == "input" or not dataset.label_sets)
        for name in entry.names
    }
    roles = getattr(filled, "columns", None) or {}
    if _names_labels(filled) or not taken.intersection(map(name_key, config.targets or ())):
        return None
    return config.model_copy(update={"columns": {**roles, "label": config.targets}})


class OpenSources:
    """Holds each source once, for the many experiments of a study."""

    def __init__(self, schema: DataSchema | None = None) -> None:
        self.schema = schema
        self.datasets: dict[str, Dataset] = {}
        self._filled: dict[str, DataConfig] = {}

    @staticmethod
    def key(config: DataConfig) -> str:
        return config.model_dump_json(
            exclude={
                *SPLIT_KEYS,
                "duplicates",
                "outliers",
                "extractors",
                "transcribe",
                "label_map",
                "missing_labels",
                "modalities",
                "targets",
                "metrics",
            }
        )

    def open(
        self, config: DataConfig, content: Any, catalog: Catalog, insist: bool
    ) -> tuple[Dataset, DataConfig]:
        if (key := self.key(config)) not in self._filled:
            dataset, filled = open_data(config, content, catalog, self.schema, insist=insist)
            self._filled[key] = self._filled[self.key(filled)] = filled
            self.datasets.setdefault(self.key(filled), dataset)
        filled = self._filled[key]
        if as_labels := _as_labels(config, self.datasets[self.key(filled)], filled):
            return self.open(as_labels, content, catalog, insist)
        own = {
            name: getattr(config, name)
            for name in DataConfig.model_fields.keys() - {"source", "reader"}
        }
        return self.datasets[self.key(filled)], filled.model_copy(update=own)


def load_data(
    data: DataSource, *, extract: bool = True, catalog: Catalog | None = None, **options: Any
) -> Dataset:
    """Read a file, a folder, a generated set such as `demo`, a data frame or a dict of arrays.

    `options` are the keys of a config's `data` section that concern reading. Unless `extract` is
    false, media files become features.
    """
    (keys, content), catalog = keys_and_content(data), catalog or default_catalog()
    config = validate(DataConfig, with_names(keys | options, catalog), "data")
    for key in config.model_fields_set & SPLIT_KEYS:
        raise ZooError(f"data.{key} applies when training draws a split. Set it there.")
    dataset, config = OpenSources().open(config, content, catalog, insist=True)
    dataset = extracted(dataset, config, catalog) if extract else dataset
    if config.targets or config.metrics:
        chosen = dataset.label_set(config.targets, config.metrics)
        dataset = replace(dataset, label_sets=[chosen, *dataset.label_sets])
    return dataset.relabelled(config.label_map, config.targets).with_inputs(config.modalities)
