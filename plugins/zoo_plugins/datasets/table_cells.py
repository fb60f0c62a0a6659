"""From a table's cells to numbers, as people and spreadsheets write them."""

from collections import Counter
from typing import Any

import numpy as np

from zoo.data import Array
from zoo.errors import ZooError
from zoo_plugins.datasets.table_files import Table

_MISSING = r"(?i)^(|na|n/a|#n/a|nan|null|none|-|\?|\.)$"
_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_WITH_COMMA = r"(?i)^[-+−]?\d*,\d+(e[-+]?\d+)?$"
_MAYBE_THOUSANDS = r"^[-+−]?[1-9]\d{0,2},\d{3}$"


def _is_text(column: Any) -> bool:
    import pyarrow as pa

    return not any(
        test(column.type)
        for test in (
            pa.types.is_integer,
            pa.types.is_floating,
            pa.types.is_boolean,
            pa.types.is_decimal,
        )
    )


def _matches(column: Any, pattern: str) -> Array:
    from pyarrow import compute

    return np.asarray(compute.match_substring_regex(column, pattern))


class Cells:
    """Converts the columns of one table. Errors name a row by its entry in `ids`."""

    def __init__(self, table: Table, ids: Array, decimal: str | None) -> None:
        self.table, self.ids, self.decimal = table, ids, decimal

    def _fault(self, name: str, row: int, problem: str) -> ZooError:
        cell = self.table.strings(name)[row]
        return ZooError(
            f"In {self.table.path.name}, row {row + 1} (id {self.ids[row]}) has {cell!r:.60} "
            f"under {name}, {problem}"
        )

    def _settle_decimal(self, name: str, row: int) -> None:
        """A comma is the decimal mark if some number in the table can only be read that way."""
        texts = (c for c in self.table.columns.values() if c.type == "string" and not c.null_count)
        if not any(
            (_matches(c, _WITH_COMMA) & ~_matches(c, _MAYBE_THOUSANDS)).any() for c in texts
        ):
            raise self._fault(
                name,
                row,
                "where the comma may mark decimals or thousands. Say which is the decimal mark "
                "with --set data.decimal=comma or --set data.decimal=point.",
            )
        self.decimal = "comma"

    def _parse(self, name: str) -> tuple[Array, Array]:
        """The numbers [N], NaN where there is none, and the rows that hold something else."""
        import pyarrow as pa
        from pyarrow import compute

        column = self.table.columns[name]
        if not _is_text(column):
            return column.cast("float64", safe=False).to_numpy(zero_copy_only=False), np.zeros(
                len(column), bool
            )
        column = column.cast("string").fill_null("")
        if self.decimal != "comma":
            try:
                return column.cast("float64").to_numpy(), np.zeros(len(column), dtype=bool)
            except pa.ArrowInvalid:
                pass
        if self.decimal is None and (commas := _matches(column, _WITH_COMMA)).any():
            self._settle_decimal(name, int(commas.argmax()))
        if (
            self.decimal == "comma"
            and (points := _matches(column, r"^[-+−]?[1-9]\d{0,2}\.\d{3}$")).any()
        ):
            problem = (
                "though the table's decimal mark is the comma. Save it without thousands marks."
            )
            raise self._fault(name, int(points.argmax()), problem)
        spellings = {"−": "-", r"^\+": "", "(?i)^true$": "1", "(?i)^false$": "0"}
        spellings |= (
            {",": "."}
            if self.decimal == "comma"
            else {r",(\d{3})\b": r"\1"}
            if self.decimal
            else {}
        )
        for pattern, replacement in spellings.items():
            column = compute.replace_substring_regex(column, pattern, replacement)
        numeric = _matches(column, _NUMBER)
        numbers = compute.if_else(numeric, column, "nan").cast("float64").to_numpy()
        return numbers, ~numeric & ~_matches(column, _MISSING)

    def numbers(self, name: str) -> Array:
        numbers, other = self._parse(name)
        if other.any():
            raise self._fault(name, int(other.argmax()), "which is not a plain number. Correct it.")
        return numbers

    def metadata(self, name: str) -> Array:
        """Numbers if all cells clearly are, and else the text as it stands."""
        try:
            return self.numbers(name)
        except ZooError:
            return self.table.strings(name)

    def label(self, name: str) -> Array:
        """Class names, or numbers. A stray word among numbers must not turn them into classes."""
        numbers, other = self._parse(name)
        if not other.any():
            return numbers
        words = self.table.strings(name)
        wordy = [any(letter.isalpha() for letter in word) for word in words[other]]
        if sum(wordy) < max(np.isfinite(numbers).sum(), other.sum() / 2):
            return self.numbers(name)
        # `Positive` and `positive` are one class, spelled as it mostly is. `A` and `a` are two.
        spelling = {word.casefold(): word for word, _ in reversed(Counter(words).most_common())}
        spelling |= dict.fromkeys(("n/a", "#n/a", "nan", "null"), "")
        return np.array([spelling[w.casefold()] if len(w) > 1 else w for w in words], dtype=object)
