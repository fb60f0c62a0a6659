"""YAML as people expect it: `1e-3` is a number, `no` is a word, a repeated key is an error."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml

from zoo.errors import ZooError

MAX_BYTES = 1_000_000
MAX_DEPTH = 32
MAX_NODES = 100_000

_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9][0-9_]{0,40})",
    "float": r"[-+]?(([0-9]+\.[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": r"<<",
}


class _Checked(yaml.constructor.SafeConstructor):
    def construct_document(self, node: yaml.Node) -> Any:
        _check_tree(node)
        return super().construct_document(node)


class _Loader(_Checked, yaml.SafeLoader):
    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MAX_DEPTH} levels deep")
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


class _QuickLoader(_Checked, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Several times as fast, but it checks the depth only after parsing."""


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


_Loader.yaml_implicit_resolvers, _QuickLoader.yaml_implicit_resolvers = {}, {}
for _tag, _pattern in _SCALARS.items():
    for _side in (_Loader, _QuickLoader, _Dumper):
        _side.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"({_pattern})$"), None)


def _check_tree(root: yaml.Node) -> None:
    """Walk the document with its aliases expanded."""
    pending = [(root, 1)]
    for node, depth in pending:
        if depth > MAX_DEPTH or len(pending) > MAX_NODES:
            raise yaml.YAMLError(f"it expands past {MAX_NODES} values or {MAX_DEPTH} levels")
        if isinstance(node, yaml.SequenceNode):
            pending += [(child, depth + 1) for child in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, child in node.value:
                if not isinstance(key.value, Hashable):
                    raise yaml.YAMLError(f"the key on line {key.start_mark.line + 1} is not a name")
                if key.value in seen:
                    line = key.start_mark.line + 1
                    raise yaml.YAMLError(f"the key {key.value!r} is repeated on line {line}")
                seen.add(key.value)
                pending.append((child, depth + 1))


def parse_yaml(text: str | bytes, origin: str, installed: bool = False) -> Any:
    try:
        return yaml.load(text, _QuickLoader if installed else _Loader)
    except (yaml.YAMLError, ValueError) as error:
        raise ZooError(f"{origin} is not valid YAML: {error}") from error


def read_yaml(path: Path, installed: bool = False) -> dict[str, Any]:
    """Read a file that holds one mapping. An `installed` one is part of a package."""
    if path.stat().st_size > MAX_BYTES:
        raise ZooError(f"{path} is larger than {MAX_BYTES:,} bytes, the limit for a YAML file.")
    # Text pasted from a page has no-break spaces where YAML needs plain ones.
    text = re.sub(rb"(?<=[:\n \xa0])\xc2\xa0", b" ", path.read_bytes())
    content = parse_yaml(text, str(path), installed)
    if not isinstance(content, dict):
        raise ZooError(f"{path} must hold a YAML mapping, with lines such as `key: value`.")
    return content


def dump_yaml(value: object) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=10**6)
