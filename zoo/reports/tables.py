"""One table in Markdown or CSV. `latex` and `page` give its other forms."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby


@dataclass(frozen=True)
class Cell:
    """A number as it is shown, with any `spread` and `mark`. `shade`, from 0 to 1, colours it."""

    text: str
    spread: str = ""
    mark: str = ""
    bold: bool = False
    shade: float = 0.0

    def __str__(self) -> str:
        return f"{self.text}{self.mark}" + (f" ± {self.spread}" if self.spread else "")


def number(value: object, decimals: int = 3) -> str:
    """A number as people read it. None is a dash, and anything else its text."""
    if isinstance(value, float):
        plain = 10.0 ** (1 - decimals) <= abs(value) < 1e9 or not value
        return f"{value:.{decimals}f}" if plain else f"{value:.{decimals - 1}g}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return "–" if value is None else str(value)


def cell(value: object) -> str:
    return " ".join(number(value).split())


def markdown_text(value: object) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", cell(value))


def shortened(text: str, most: int) -> str:
    """Its beginning and its end, since names often differ only at one of them."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"


def _plain(value: object) -> str:
    return value.text if isinstance(value, Cell) else "" if value is None else str(value)


@dataclass(frozen=True)
class Table:
    """`groups` has a heading or nothing above each header, which equal neighbours share.
    A rule is drawn above the rows whose numbers are in `rules`."""

    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    groups: Sequence[str] = ()
    rules: Sequence[int] = ()
    caption: str = ""

    @property
    def columns(self) -> list[list[object]]:
        return [[row[k] for row in self.rows] for k in range(len(self.headers))]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it holds numbers."""
        return [
            all(
                isinstance(value, Cell)
                or re.fullmatch(r"[-+–<\d.,e±%/ ]*(to [-\d.e+]+)?", cell(value))
                for value in column
            )
            for column in self.columns
        ]

    @property
    def alignments(self) -> list[str]:
        """`l` or `r` for each column. Means line up on the left, since a spread may follow."""
        spread = (any(getattr(value, "spread", "") for value in own) for own in self.columns)
        return ["lr"[right and not sd] for right, sd in zip(self.numeric, spread, strict=True)]

    @property
    def spans(self) -> list[tuple[str, int]]:
        """Each of the `groups`, and how many columns it covers. Empty if there are none."""
        found = [(group, len(list(own))) for group, own in groupby(self.groups)]
        return found if any(self.groups) else []

    @property
    def full_headers(self) -> list[str]:
        """For the forms that have one line of them."""
        pairs = zip(self.groups or [""] * len(self.headers), self.headers, strict=True)
        return [f"{group} ({header})" if group else header for group, header in pairs]

    def markdown(self) -> str:
        def shown(value: object) -> str:
            text = markdown_text(value)
            return f"**{text}**" if isinstance(value, Cell) and value.bold else text

        lines = [" | ".join(map(shown, row)) for row in (self.full_headers, *self.rows)]
        lines.insert(1, " | ".join("---:" if right else "---" for right in self.numeric))
        return "".join(f"| {line} |\n" for line in lines)

    def csv(self) -> str:
        """Spreads and marks get columns of their own, so that a number stays a number."""
        import numpy as np  # slow to import, and listing shows tables too

        from zoo.io.arrays import to_csv

        columns: dict[str, list[str]] = {}

        def add(name: str, texts: list[str]) -> None:
            while name in columns:  # a class may be called as another column is
                name += "'"
            columns[name] = texts

        for header, values in zip(self.full_headers, self.columns, strict=True):
            add(header, list(map(_plain, values)))
            for part, ending in (("spread", "sd"), ("mark", "mark")):
                if any(texts := [getattr(value, part, "") for value in values]):
                    add(f"{header} {ending}", texts)
        return to_csv({name: np.array(texts, dtype=object) for name, texts in columns.items()})
