"""What a column holds, judged by its name and cells."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from zoo.data import Array, MediaKind, media_kind
from zoo_plugins.datasets.table import clips
from zoo_plugins.datasets.table.cells import Cells, is_missing
from zoo_plugins.datasets.table.locator import is_url
from zoo_plugins.datasets.table.vectors import parse_vector

ColumnType = Literal["number", "category", "text", "vector", "features", "image", "sound", "video"]
AskedType = ColumnType | Literal["path"]


@dataclass(frozen=True)
class Untyped:
    """A column that has none of the types, and why."""

    reason: str


DATES = Untyped("it holds dates or times")
FILE_NAMES = Untyped("it names files that are not there or cannot be read")

_SAMPLE, _FEW_LEVELS, _FEWEST_IDS = 200, 20, 20
_CODE_NAME = re.compile(
    r"((^|_)(zip|(zip|post|postal|area|pin)?_?code|plz|fips|cd|type|category)|"
    r"^(breed|colou?r|brand|city|district|region|state|country|department))[1-9]?$"
)
_TEXT_NAME = re.compile(
    r"(^|_)(text|title|review|comment|description|caption|summary|message|tweet|headline)s?$"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(\d\d)?|(19|20)\d\d-[01]\d|"
    rf"([a-z]{{3,9}},? )?(\d\d?[ -]{_MONTH}|{_MONTH} \d\d?(st|nd|rd|th)?),?[ -]\d\d(\d\d)?"
)
_CLOCK = r"\d\d?:\d\d(:\d\d)?([.,]\d+)? ?([ap]m)? ?(z|utc|gmt|[-+]\d\d:?(\d\d)?)?"
_DATE = re.compile(rf"(?i)({_DAY})([t, ]+{_CLOCK})?|{_CLOCK}")
_FILE_NAME = re.compile(r"(\S*[/\\][^.]*|\S+)\.[A-Za-z]\w{1,6}")
# Scripts without spaces have about one word in two characters.
_WORD = re.compile(r"[\u0e00-\u0e7f\u3040-\u9fff]{1,2}|(?<!\S)\W*[^\W\d_]{2}\S*|\b[Ia](?= )")


def sample_of(cells: Array) -> list[str]:
    """Some of the distinct filled cells, whatever the order of the rows."""
    distinct = sorted(set(cells))
    return [cell for cell in distinct[:: 1 + len(distinct) // _SAMPLE] if not is_missing(cell)]


def _mostly(test: Callable[[str], object], sample: Sequence[str]) -> bool:
    return 2 * sum(bool(test(cell)) for cell in sample) > len(sample)


def file_type(sample: Sequence[str]) -> MediaKind | Literal["features"] | None:
    """The type of the files that most cells name, by their suffixes. A URL names none."""
    local = [cell for cell in sample if not is_url(cell)]
    if _mostly(lambda cell: cell.lower().endswith(clips.SUFFIXES), local):
        return "features"
    kinds = Counter(kind for cell in local if (kind := media_kind(cell)))
    return kinds.most_common(1)[0][0] if 2 * kinds.total() > len(local) else None


def _number_or_code(cells: Cells, name: str, numbers: Array) -> ColumnType:
    """`zipcode` and `007` are codes."""
    whole = not (numbers[np.isfinite(numbers)] % 1).any()
    coded = whole and (_CODE_NAME.search(name.lower()) or cells.is_zero_padded(name))
    return "category" if coded else "number"


def _type_of_lists(cells: Cells, name: str) -> ColumnType | Untyped:
    from pyarrow import types

    inner = cells.table.columns[name].type
    while hasattr(inner, "value_type"):
        inner = inner.value_type
    numeric = types.is_integer(inner) or types.is_floating(inner) or types.is_boolean(inner)
    return "vector" if numeric else Untyped("it holds neither numbers nor text")


def _type_of_vectors(sample: Sequence[str]) -> ColumnType | Untyped | None:
    arrays = [a for cell in sample if (a := parse_vector(cell)) is not None]
    widths = {array.shape[-1] for array in arrays} - {0}
    if 2 * len(arrays) <= len(sample) or widths <= {1}:
        cut = _mostly(lambda cell: re.match(r"\[+ *-?\d.*\.\.\.", cell, re.DOTALL), sample)
        return Untyped("its lists were cut short with ... when it was saved") if cut else None
    return "vector" if len(widths) == 1 else Untyped("its lists differ in length")


def _type_of_words(name: str, filled: Array, sample: Sequence[str]) -> ColumnType | Untyped:
    """Categories recur, and text has several words. What does neither is an id."""
    words = np.mean([len(_WORD.findall(cell)) for cell in sample])
    distinct = len(set(filled))
    recurs = 2 * distinct <= len(filled)
    if not recurs or _TEXT_NAME.search(name.lower()):
        fewest_words = 1.5
    else:
        fewest_words = 3 if distinct > 2 * _FEW_LEVELS else 5
    if words >= fewest_words:
        return "text"
    if recurs or distinct < _FEWEST_IDS:
        return "category"
    if distinct > 0.9 * len(filled) or _mostly(re.compile(r"\d").search, sample):
        return Untyped("its values hardly recur, like ids")
    return "category"


def infer_type(cells: Cells, name: str) -> ColumnType | Untyped:
    from pyarrow import types

    table = cells.table
    if not cells.is_flat(name):
        return _type_of_lists(cells, name)
    if types.is_temporal(table.columns[name].type):
        return DATES
    if (numbers := cells.plain_numbers(name)) is not None:
        return _number_or_code(cells, name, numbers)
    strings = table.strings(name)
    if not (sample := sample_of(strings)):
        return "number"
    if found := file_type(sample):
        return found
    if _mostly(is_url, sample):
        return Untyped("it holds URLs, which are never opened")
    if _mostly(_DATE.fullmatch, sample):
        return DATES
    filled = strings[strings != ""]
    few = len(set(filled)) <= min(_FEW_LEVELS, len(filled) / 2)
    if not few and _mostly(_FILE_NAME.fullmatch, sample):
        return FILE_NAMES
    strays = len(filled)
    if cells.holds_numbers(name):
        numbers, other = cells.parse(name)
        if not (strays := int(other.sum())):
            return _number_or_code(cells, name, numbers)
    if vectors := _type_of_vectors(sample):
        return vectors
    # A few slips do not turn measurements into categories. Reading them names the cell.
    if not few and (strays <= 0.1 * len(filled) or cells.unit(name)):
        return "number"
    return _type_of_words(name, filled, sample)
