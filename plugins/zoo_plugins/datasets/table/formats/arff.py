"""ARFF, as Weka and openSMILE write it. Its rows are rewritten as CSV."""

import re
from pathlib import Path

from zoo.errors import ZooError
from zoo.memory import require_memory
from zoo_plugins.datasets.table.formats import delimited
from zoo_plugins.datasets.table.layout import Layout, has_role
from zoo_plugins.datasets.table.sheet import Dialect, Sheet, named

SUFFIXES = (".arff",)

_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_VALUE = re.compile(rf"{_QUOTED}|[^,\s][^,]*")
_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*@attribute[ \t]+({_QUOTED}|[^\s{{]+)[ \t]*(.*)$")
_ENTRY = re.compile(rf"(\d+)\s+({_QUOTED}|[^,}}]+)")
_QUOTED_CELL = re.compile(rf"(?:^|(?<=,))[ \t]*({_QUOTED})[ \t]*")


def recognises(head: bytes, suffix: str) -> bool:
    return bool(re.match(rb"(?i)(\xef\xbb\xbf)?(\s|%[^\n]*+)*+@relation", head))


def _unquoted(value: str) -> str:
    if not re.fullmatch(_QUOTED, value := value.strip()):
        return value
    return re.sub(r"\\(.)", lambda pair: " " if pair[1] in "nrt" else pair[1], value[1:-1])


def _default(kind: str) -> str:
    """What a sparse row means by leaving a value out."""
    first = _VALUE.search(kind.strip("{} ")) if kind.startswith("{") else None
    return first[0] if first else "?" if kind.lower() == "string" else "0"


def _as_csv(line: str, defaults: list[str]) -> str:
    if line.startswith("{"):
        given = {int(number): value for number, value in _ENTRY.findall(line)}
        line = ",".join(given.get(number, value) for number, value in enumerate(defaults))
    if "'" not in line and '"' not in line:
        return line
    return _QUOTED_CELL.sub(lambda cell: '"' + _unquoted(cell[1]).replace('"', '""') + '"', line)


def _with_roles(table: Sheet, nominal: bool, dialect: Dialect) -> Sheet:
    """openSMILE's `name` is the id. Weka's last attribute is the label if it lists classes, of
    which openSMILE's placeholder uses only one."""
    first, last = next(iter(table.columns)), next(reversed(table.columns))
    if first == "name" and "id" not in table.columns:
        table = table.rekeyed(first, "id")
    is_label = nominal and last == "class" and len(set(table.strings(last)) - {""}) > 1
    taken = has_role(last, dialect.names) or "label" in table.columns
    return table.rekeyed(last, "label") if is_label and not taken else table


def read(content: bytes, path: Path, dialect: Dialect) -> dict[str, Sheet]:
    from pyarrow import compute

    top, *rest = re.split(r"(?im)^[ \t]*@data\b.*", delimited.decoded(content, path, dialect))
    attributes = [(_unquoted(name), kind.strip()) for name, kind in _ATTRIBUTE.findall(top)]
    if len(rest) != 1 or not attributes:
        raise ZooError(f"{path.name} is damaged: it needs @attribute lines and one @data line.")
    if any(kind.lower() == "relational" for _, kind in attributes):
        raise ZooError(f"{path.name} has a relational attribute. Give each step its own row.")
    header, defaults = [name for name, _ in attributes], [_default(k) for _, k in attributes]
    lines = [line.strip() for line in rest[0].split("\n")]
    require_memory(16 * len(lines) * len(header), str(path))
    body = "\n".join("" if line.startswith("%") else _as_csv(line, defaults) for line in lines)
    if not body.strip():
        raise ZooError(f"{path.name} has no rows under @data.")
    start = top.count("\n")
    columns, skipped = delimited.parse(body, Layout(",", header, start, start, 0, 0, 0), path)
    columns = [compute.if_else(compute.equal(column, "?"), "", column) for column in columns]
    nominal = attributes[-1][1].startswith("{")
    return {"": _with_roles(named(path, header, columns, skipped), nominal, dialect)}
