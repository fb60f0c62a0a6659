"""From a table's cells to numbers and labels, as people and spreadsheets write them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from zoo.data import Array, as_float32, without_missing_marks
from zoo.errors import ZooError
from zoo_plugins.datasets.table.files import Sheet

_MISSING = r"(?i)^(|na|n/a|#n/a|<na>|nan|null|none|-|--|–|—|\?|\.|#(div/0|value|num|ref)!)$"
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_PLAIN = {
    "−": "-",
    r"^\((.*\d)\)$|^([^-]*\d)-$": r"-\1\2",
    r"^([-+]?)[$€£¥] ?|^\+| ?[$€£¥%]$": r"\1",
    r"(\d)[ '’](\d{3})\b": r"\1\2",
    r"(\d{4})[ '’](\d{3})\b": r"\1\2",
    "(?i)^true$": "1",
    "(?i)^false$": "0",
}
_MEASURE = r"(?i)^[-+−($€£¥ ]*[\d.,]*\d[^:/a-df-z]*( [a-z°μ/]{1,4})?$|^(true|false|-?inf)$"
_UNIT = r"^[-+−]?[\d.,]*\d ?([^\W\d_][\w/²³]{0,9}|°[CF]?)$"
_MARKS = {"comma": ",", "point": r"\."}
_OTHER = {"comma": "point", "point": "comma"}
_FEW_CLASSES, _MOST_SPELLINGS = 20, 1000


def is_missing(cell: str) -> bool:
    """Whether it is empty, or a mark such as `NA` or `?`."""
    return len(cell) < 9 and bool(re.match(_MISSING, cell))


def _grouped(decimal: str) -> str:
    """A number with marks between its thousands, such as 1,200.5 if `decimal` is the point."""
    return rf"^[-+]?[1-9]\d{{0,2}}({_MARKS[_OTHER[decimal]]}\d{{3}})+({_MARKS[decimal]}\d+)?$"


def _two_ways(mark: str) -> str:
    return rf"^[-+]?[1-9]\d{{0,2}}{_MARKS[mark]}\d{{3}}$"


def _matches(column: Any, pattern: str) -> Array:
    from pyarrow import compute

    return np.asarray(compute.match_substring_regex(column, pattern))


def _replaced(column: Any, spellings: dict[str, str]) -> Any:
    from pyarrow import compute

    for pattern, replacement in spellings.items():
        column = compute.replace_substring_regex(column, pattern, replacement)
    return column


def _cast(column: Any) -> Array | None:
    import pyarrow as pa

    try:
        return np.asarray(column.cast("float64", safe=False).to_numpy(zero_copy_only=False))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None


def _with_nulls(column: Any) -> Any:
    """In place of the commonest marks for a missing value, which spares the slow parser."""
    import pyarrow as pa
    from pyarrow import compute

    return compute.if_else(compute.is_in(column, pa.array(["", "NA", "?"])), pa.NULL, column)


def _merged(words: Array, key: Callable[[str], str]) -> Array:
    """Each word in the commonest spelling of those with one `key`."""
    usual = {key(w): w for w, _ in sorted(Counter(words).items(), key=lambda pair: pair[::-1])}
    return np.array([usual[key(word)] for word in words], dtype=object)


def _class_key(word: str) -> str:
    """`Positive` and `positive.` are one class, as are `2` and `2.0`. `Ab` and `AB` are two."""
    word = re.sub(r"(?<=[^\W\d]{3})\.$", "", unicodedata.normalize("NFKC", word))
    short = len(word) <= 2 and word.lower() not in ("no", "ok", "up")
    return word if short else re.sub(r"^(-?\d+)\.0+$", r"\1", word.casefold())


class Cells:
    """Converts the columns of one table. Errors name a row by its entry in `ids`.

    `decimal` is the user's decimal mark. `usual` is the training data's, for a table whose own
    numbers do not show it. `units` holds, by column, what may follow its numbers.
    """

    def __init__(
        self, table: Sheet, ids: Array, decimal: str | None, usual: str | None = None
    ) -> None:
        self.table, self.ids, self._decimal, self._usual = table, ids, decimal, usual
        self._plain: dict[str, Array | None] = {}
        self.units: dict[str, str] = {}

    def fault(self, name: str, row: int, problem: str) -> ZooError:
        cell = self.table.strings(name)[row]
        return ZooError(
            f"In {self.table.name}, row {row + 1} (id {self.ids[row]}) has {cell!r:.60} "
            f"under {self.table.typed[name]}, {problem}"
        )

    def plain_numbers(self, name: str) -> Array | None:
        """The numbers of a column that holds nothing else, in the plainest spelling."""
        if name not in self._plain:
            numbers = _cast(column := self.table.columns[name])
            if numbers is None and self._is_text(name):
                numbers = _cast(_with_nulls(column))
            self._plain[name] = numbers
        return self._plain[name]

    def _text(self, name: str) -> Any:
        from pyarrow import compute

        text = self.table.columns[name].cast("string").fill_null("")
        if unit := self.units.get(name):
            text = _replaced(text, {rf" ?\Q{unit}\E$": ""})
        return compute.utf8_normalize(text, "NFKC")

    def _is_text(self, name: str) -> bool:
        from pyarrow import types

        kind = self.table.columns[name].type
        return bool(types.is_string(kind) or types.is_large_string(kind))

    def is_flat(self, name: str) -> bool:
        """Whether its cells are single values, and neither lists nor bytes."""
        return not self.table.is_nested(name) and "binary" not in str(self.table.columns[name].type)

    def is_constant(self, name: str) -> bool:
        """Whether there are several rows, and all have the same cell."""
        numbers = self.plain_numbers(name)
        if not self.is_flat(name) or (numbers is not None and numbers.min() < numbers.max()):
            return False
        return len(self.table) > 1 and len(self.table.columns[name].unique()) == 1

    def is_zero_padded(self, name: str) -> bool:
        """Whether some of its numbers are written as `007`."""
        return self._is_text(name) and bool(_matches(self._text(name), r"^0\d+$").any())

    def unit(self, name: str) -> str:
        """The one unit after most of its numbers, as in `12 kg`, if it has no other."""
        if self.plain_numbers(name) is not None:
            return ""
        cells = [cell for cell in set(self.table.strings(name)) if not is_missing(cell)]
        units = [found[1] for cell in cells if (found := re.match(_UNIT, cell))]
        return units[0] if len(set(units)) == 1 and 2 * len(units) > len(cells) else ""

    @cached_property
    def style(self) -> tuple[str | None, bool]:
        """The decimal mark, if some number can only be read one way, and whether the other mark
        is known to part thousands."""
        import pyarrow as pa

        if self._decimal:
            return self._decimal, True
        texts = filter(self._is_text, self.table.columns)
        odd = [self._text(name) for name in texts if self.plain_numbers(name) is None]
        cells = pa.chunked_array(odd, pa.string())
        cells = _replaced(cells.filter(_matches(cells, r"^\W*\d[^a-df-zA-DF-Z]*$|^\W*,\d")), _PLAIN)
        for decimal in _MARKS:
            grouped = _matches(cells, _grouped(decimal))
            if (grouped & ~_matches(cells, _two_ways(_OTHER[decimal]))).any():
                return decimal, True
        commas = _matches(cells, r"(?i)^[-+]?\d*,\d+(e[-+]?\d+)?$")
        if (commas & ~_matches(cells, _two_ways("comma"))).any():
            return "comma", False
        return (self._usual, True) if _matches(cells, _two_ways("comma")).any() else (None, False)

    def parse(self, name: str) -> tuple[Array, Array]:
        """The numbers [N], NaN where there is none, and the rows that hold something else."""
        from pyarrow import compute

        (decimal, grouping), numbers = self.style, self.plain_numbers(name)
        if numbers is not None and (decimal != "comma" or not self._is_text(name)):
            return numbers, np.zeros(len(numbers), dtype=bool)
        column = _replaced(self._text(name), _PLAIN)
        if not (decimal and grouping):
            mark = "point" if decimal == "comma" else "comma"
            if (unclear := _matches(column, _two_ways(mark))).any():
                raise self.fault(
                    name,
                    int(unclear.argmax()),
                    f"where the {mark} may mark decimals or thousands. Say which is the decimal "
                    "mark with --set data.decimal=comma or --set data.decimal=point.",
                )
        if decimal:
            ungrouped = _replaced(column, {_MARKS[_OTHER[decimal]]: ""})
            column = compute.if_else(_matches(column, _grouped(decimal)), ungrouped, column)
            column = _replaced(column, {",": "."} if decimal == "comma" else {})
        numeric = _matches(column, _NUMBER)
        numbers = compute.if_else(numeric, column, "nan").cast("float64").to_numpy()
        numbers = np.where(_matches(self._text(name), "%$"), numbers / 100, numbers)
        return numbers, ~numeric & ~_matches(self._text(name), _MISSING)

    def holds_numbers(self, name: str) -> bool:
        """Whether most of its filled cells do, be it with a unit or a slip."""
        if not self.is_flat(name):
            return False
        if self.plain_numbers(name) is not None:
            return True
        column = self._text(name)
        filled = ~_matches(column, _MISSING)
        numeric = _matches(column, _MEASURE)
        numeric &= ~_matches(column, r"^\d{4}-\d\d")
        return bool(2 * (numeric & filled).sum() >= filled.sum())

    def numbers(self, name: str) -> Array:
        if self.table.is_nested(name):
            raise ZooError(f"{self.table.typed[name]} holds lists, so it is a modality by itself.")
        numbers, other = self.parse(name)
        if other.any():
            raise self.fault(name, int(other.argmax()), "which is not a plain number. Correct it.")
        return numbers

    def categories(self, name: str) -> Array:
        """[N] strings, empty where there is none."""
        words = self.table.strings(name)
        return np.where(np.isin(words, ("nan", "NaN")), "", words)

    def matrix(self, names: list[str]) -> Array:
        """[N, len(names)] float32"""
        return np.stack([as_float32(self.numbers(name)) for name in names], axis=1)

    def metadata(self, name: str) -> Array:
        """Numbers if all cells clearly are, and else the text as it stands."""
        try:
            return self.numbers(name)
        except ZooError:
            return self.table.strings(name)

    def label(self, name: str) -> Array:
        """Class names, or numbers. A stray word among numbers must not turn them into classes."""
        numbers, other = self.parse(name)
        if not other.any():
            return numbers
        words, known = self.table.strings(name), numbers[np.isfinite(numbers)]
        graded = len(set(known)) <= _FEW_CLASSES and not (known % 1).any()
        recurring = graded and 2 * len(set(words[other])) <= other.sum()  # as in 1, 2 and 3+
        measured = sum(bool(re.match(r"[-+−]?[\d.,]*\d[.,]\d", word)) for word in words[other])
        if 2 * measured > other.sum() or not (recurring or other.sum() > len(known)):
            return self.numbers(name)
        return without_missing_marks(_merged(words, _class_key))

    def spellings(self, name: str, numbers: Array) -> Array | None:
        """A column of few `numbers` as it was typed, for the names of classes."""
        column = self.table.columns[name]
        if numbers.dtype == object or column.type not in ("string", "large_string", "bool"):
            return None
        if len(column.unique()) > min(_MOST_SPELLINGS, max(2, len(column) / 2)):
            return None
        words = np.where(np.isfinite(numbers), self.table.strings(name), "")
        pairs = zip(words, numbers, strict=True)
        plain = all(word in (f"{value:.15g}", "") for word, value in dict(pairs).items())
        return None if plain else _merged(words, _class_key)
