"""A table as LaTeX that needs only `booktabs`, and compiles whatever its text."""

import re
import textwrap
import unicodedata
from itertools import accumulate, groupby

from zoo.reports.tables import Cell, Table, cell

_SYMBOLS = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "–": "--{}",
    "²": "$^2$",
    "†": r"$^\dagger$",
    "‡": r"$^\ddagger$",
    "↑": r"$\uparrow$",
    "↓": r"$\downarrow$",
    "≥": r"$\geq$",
    "≤": r"$\leq$",
}
_MARKS = {"†": r"\dagger", "‡": r"\ddagger"}
_ACCENTS = set("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327")
_OTHER_LATIN = set("ßæÆøØœŒłŁı‘’“”—…£€°×µ¿¡§©")
_FOREIGN = r"\providecommand{\unicodetext}[1]{\ifdefined\Umathchar#1\else[?]\fi}"
_WRAPPED = 40


def _is_latin(character: str) -> bool:
    """Whether pdfLaTeX can set it with its default fonts."""
    if character.isascii() or character in _OTHER_LATIN or character in _SYMBOLS:
        return True
    parts = unicodedata.normalize("NFD", character)
    return character < "\u0180" and parts[0].isascii() and parts[1:] in _ACCENTS


def text(value: object) -> str:
    """Other scripts are wrapped in `\\unicodetext`, which XeLaTeX and LuaLaTeX show."""
    printable = filter(str.isprintable, unicodedata.normalize("NFC", cell(value)))
    pieces = (
        "".join(_SYMBOLS.get(c, c) for c in re.sub("-(?=-)", "-\0", "".join(run)))
        if latin
        else rf"\unicodetext{{{''.join(run)}}}"
        for latin, run in groupby(printable, _is_latin)
    )
    return "".join(pieces).replace("\0", "{}")  # two hyphens would become a dash


def _cell(value: object, numeric: bool, width: float | None) -> str:
    if not isinstance(value, Cell):
        if width:
            return rf"\parbox[t]{{{width:.2f}\linewidth}}{{\raggedright {text(value)}\strut}}"
        return re.sub("^-(?=[0-9])", "$-$", text(value)) if numeric else text(value)
    shown = _cell(value.text, True, None)
    above = f"^{{{_MARKS[value.mark]}}}" if value.mark else ""
    below = rf"_{{\pm {text(value.spread)}}}" if value.spread else ""
    shown = rf"\textbf{{{shown}}}" if value.bold else shown
    return f"{shown}${above}{below}$" if above or below else shown


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _groups(table: Table) -> list[str]:
    spans = table.spans
    ends = accumulate(width for _, width in spans)
    headings = [rf"\multicolumn{{{width}}}{{c}}{{{text(group)}}}" for group, width in spans]
    rules = (
        rf"\cmidrule(lr){{{end - width + 1}-{end}}}"
        for (group, width), end in zip(spans, ends, strict=True)
        if group
    )
    return [_line(headings), " ".join(rules)] if spans else []


def tabular(table: Table) -> str:
    """Its caption is a comment, since the author's own `table` environment goes round it."""
    numeric = table.numeric
    long = [any(len(cell(value)) > _WRAPPED for value in column) for column in table.columns]
    widths = [0.4 / sum(long) if wraps else None for wraps in long]
    body = [*_groups(table), _line(list(map(text, table.headers))), r"\midrule"]
    for number, row in enumerate(table.rows):
        body += [r"\midrule"] * (number in table.rules)
        body.append(_line(list(map(_cell, row, numeric, widths))))
    caption = textwrap.wrap(text(table.caption), 96, break_long_words=False, break_on_hyphens=False)
    lines = [
        r"% Needs \usepackage{booktabs}",
        *(f"% {line}" for line in caption),
        *[_FOREIGN] * any(r"\unicodetext" in line for line in body),
        r"\begingroup\footnotesize\setlength{\tabcolsep}{2.5pt}%",
        rf"\begin{{tabular}}{{@{{}}{''.join(table.alignments)}@{{}}}}",
        r"\toprule",
        *body,
        r"\bottomrule",
        r"\end{tabular}\endgroup",
    ]
    return "".join(f"{line}\n" for line in lines)
