"""Tables and figures that appear on a page, and are also files of their own."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

from zoo.reports import latex
from zoo.reports.canvas import Svg
from zoo.reports.page import Section
from zoo.reports.tables import Table


def stems(names: Iterable[str]) -> dict[str, str]:
    """For each name a part of a file's name, distinct from the others on any file system."""
    found: dict[str, str] = {}
    for name in names:
        stem = base = re.sub(r"[^a-z0-9]+", "-", name.lower())[:60].strip("-") or "unnamed"
        numbers = count(2)
        while stem in found.values():
            stem = f"{base}-{next(numbers)}"
        found[name] = stem
    return found


@dataclass(frozen=True)
class Exhibit:
    """`name` is the stem of its files. If `content` is abridged or a figure, the CSV file holds
    the `whole` table."""

    name: str
    caption: str
    content: Table | Svg
    whole: Table | None = None

    def files(self, pdf: bool) -> dict[str, bytes]:
        found, table = {}, self.whole
        if isinstance(self.content, Svg):
            found = {form: self.content.file(form) for form in ("svg", "pdf")[: 1 + pdf]}
        else:
            table = table or self.content
            found["tex"] = latex.tabular(replace(self.content, caption=self.caption)).encode()
        if table:
            found["csv"] = table.csv().encode(errors="replace")
        return {f"{self.name}.{form}": content for form, content in found.items()}


@dataclass(frozen=True)
class Topic:
    """A section of a page that is made of exhibits."""

    title: str
    exhibits: Sequence[Exhibit]
    text: Sequence[str] = ()

    def section(self, folder: str) -> Section:
        """Each caption says where in `folder` the files are."""
        tables, figures = [], {}
        for exhibit in self.exhibits:
            caption = f"{exhibit.caption} [{folder}/{exhibit.name}]".strip()
            if isinstance(exhibit.content, Svg):
                figures[caption] = exhibit.content
            else:
                tables.append(replace(exhibit.content, caption=caption))
        return Section(self.title, self.text, tables, figures)


def files_of(topics: Iterable[Topic], pdf: bool) -> dict[str, bytes]:
    return {
        name: content
        for topic in topics
        for exhibit in topic.exhibits
        for name, content in exhibit.files(pdf).items()
    }
