"""JSON and JSON Lines: records, objects keyed by id, columns, and the forms of pandas."""

import json
import re
from pathlib import Path
from typing import Any

from zoo.data import names_a_label
from zoo.errors import ZooError
from zoo.memory import require_memory
from zoo_plugins.datasets.table.formats.delimited import decoded
from zoo_plugins.datasets.table.formats.values import column_of, sheet_of
from zoo_plugins.datasets.table.layout import has_role
from zoo_plugins.datasets.table.sheet import Dialect, NoTable, Sheet
from zoo_plugins.datasets.table.split_codes import splits_of

SUFFIXES = (".json", ".jsonl", ".ndjson")

Columns = dict[str, list[Any]]

_START = re.compile(rb"(\xef\xbb\xbf)?\s*[{\[]")
_SPACE = re.compile(r"\s*")


def recognises(head: bytes, suffix: str) -> bool:
    return suffix in SUFFIXES and bool(_START.match(head))


def _documents(text: str, path: Path) -> list[Any]:
    decoder, documents, position = json.JSONDecoder(), [], 0
    try:
        while (space := _SPACE.match(text, position)) and space.end() < len(text):
            document, position = decoder.raw_decode(text, space.end())
            documents.append(document)
    except (ValueError, RecursionError) as error:
        raise ZooError(f"{path.name} is damaged or incomplete JSON ({error}).") from error
    return documents


def _all(values: Any, kind: Any) -> bool:
    return bool(values) and all(isinstance(value, kind) for value in values)


def _from_records(records: list[dict[str, Any]]) -> Columns:
    names = dict.fromkeys(name for record in records for name in record)
    require_memory(16 * len(names) * len(records), "The table")
    return {name: [record.get(name) for record in records] for name in names}


def _from_rows(header: list[Any], rows: list[Any]) -> Columns | None:
    fits = _all(rows, list) and {len(row) for row in rows} == {len(set(map(str, header)))}
    return {str(name): [row[k] for row in rows] for k, name in enumerate(header)} if fits else None


def _keyed(keys: list[Any], columns: Columns) -> Columns:
    """Keys that only count the rows are a frame's index, which has no name."""
    counting = sorted(map(str, keys)) == sorted(map(str, range(len(keys))))
    has_id = any(name.lower() == "id" for name in columns)
    return {"" if counting or has_id else "id": keys} | columns


def _from_objects(content: dict[str, dict[str, Any]], dialect: Dialect) -> Columns | None:
    """Rows by id, or columns by name: the names are where the roles are, or else they are fewer."""
    inner = _from_records(list(content.values()))
    if 2 * sum(map(len, content.values())) <= len(inner) * len(content) and len(content) < 10:
        return None
    outside, inside = (sum(has_role(k, dialect.names) for k in keys) for keys in (content, inner))
    if outside == inside:  # a column holds one type, and a row several
        outside, inside = (
            sum(len({type(v) for v in line if v is not None} - {int}) > 1 for line in lines)
            for lines in (inner.values(), (record.values() for record in content.values()))
        )
    if outside > inside or (outside == inside and len(content) < len(inner)):
        turned = {name: [column.get(key) for key in inner] for name, column in content.items()}
        return _keyed(list(inner), turned)
    return _keyed(list(content), inner)


def _from_lists(content: Columns, stem: str, dialect: Dialect) -> Columns | None:
    """Columns by name, or else features by id."""
    if splits_of(content):
        return None
    numbers = all(not values or _all(values, int | float | list) for values in content.values())
    if numbers and not any(has_role(name, dialect.names) for name in content):
        return {"id": list(content), stem: list(content.values())}
    return content if len(set(map(len, content.values()))) == 1 else None


def _columns(content: Any, stem: str, dialect: Dialect) -> Columns | None:
    if isinstance(content, list):
        if _all(content, dict):
            return _from_records(content)
        headed = _all(content, list) and _all(content[0], str)
        return _from_rows(content[0], content[1:]) if headed else None
    if not isinstance(content, dict):
        return None
    if isinstance(content.get("columns"), list) and isinstance(content.get("data"), list):
        columns, index = _from_rows(content["columns"], content["data"]), content.get("index")
        indexed = columns and isinstance(index, list) and len(index) == len(content["data"])
        return _keyed(content["index"], columns or {}) if indexed else columns
    wrapped = [value for value in content.values() if isinstance(value, list)]
    if len(wrapped) == 1 and _all(wrapped[0], dict):
        columns, schema = _from_records(wrapped[0]), content.get("schema")
        keys = schema.get("primaryKey") if isinstance(schema, dict) else None
        indexed = keys == ["index"] and "index" in columns
        return _keyed(columns.pop("index"), columns) if indexed else columns
    if _all(content.values(), dict):
        return _from_objects(content, dialect)
    if _all(content.values(), list):
        return _from_lists(content, stem, dialect)
    if names_a_label(stem) and _all(content.values(), str | int | float):
        return {"id": list(content), "label": list(content.values())}
    return None


def read(content: bytes, path: Path, dialect: Dialect) -> dict[str, Sheet]:
    require_memory(10 * len(content), str(path))
    documents = _documents(decoded(content, path, dialect), path)
    lines = len(documents) != 1 or {".jsonl", ".ndjson"} & set(path.suffixes)
    whole, stem = documents if lines else documents[0], path.name.partition(".")[0]
    parts = whole if isinstance(whole, dict) and splits_of(whole) else {"": whole}
    tables = {}
    for name, part in parts.items():
        if columns := _columns(part, stem, dialect):
            tables[name] = sheet_of(path, list(columns), list(map(column_of, columns.values())))
        elif part:
            tables.clear()
            break
    if not tables:
        raise NoTable(
            f"{path.name} holds no table. Write a list of records, or an object of them by id."
        )
    return tables
