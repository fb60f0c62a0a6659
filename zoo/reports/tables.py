"""One table in Markdown or LaTeX."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "–": "--",
}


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


def latex_text(value: object) -> str:
    return "".join(_LATEX.get(c, c) for c in cell(value) if c.isprintable())


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]

    @property
    def numeric(self) -> list[bool]:
        """For each column, whether it is set to the right."""
        columns = [[cell(row[k]) for row in self.rows] for k in range(len(self.headers))]
        return [
            all(re.fullmatch(r"[-+–<\d.,e±%/ ]*(to [-\d.e+]+)?", c) for c in column)
            for column in columns
        ]

    def markdown(self) -> str:
        lines = [" | ".join(map(markdown_text, row)) for row in (self.headers, *self.rows)]
        lines.insert(1, " | ".join("---:" if right else "---" for right in self.numeric))
        return "".join(f"| {line} |\n" for line in lines)

    def latex(self) -> str:
        header, *rows = (
            " & ".join(map(latex_text, row)) + r" \\" for row in (self.headers, *self.rows)
        )
        columns = "".join("r" if right else "l" for right in self.numeric)
        lines = [r"% Needs \usepackage{booktabs}", rf"\begin{{tabular}}{{{columns}}}", r"\toprule"]
        return "\n".join([*lines, header, r"\midrule", *rows, r"\bottomrule", r"\end{tabular}", ""])
