"""A self-contained HTML page of sections. It has no scripts, and loads nothing."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from jinja2 import Environment, Template

from zoo.reports.tables import Cell, Table, cell


@dataclass(frozen=True)
class Section:
    """`figures` maps captions to SVG, and `links` texts to the paths of files beside the page."""

    title: str
    text: Sequence[str] = ()
    tables: Sequence[Table] = ()
    figures: Mapping[str, str] = field(default_factory=dict)
    links: Mapping[str, str] = field(default_factory=dict)


@cache
def _template() -> Template:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"cell": cell, "base64": lambda svg: b64encode(svg.encode()).decode()}
    environment.tests["formatted"] = lambda value: isinstance(value, Cell)
    return environment.from_string(files("zoo.reports").joinpath("page.html").read_text("utf-8"))


def render(title: str, lead: str, sections: Sequence[Section]) -> str:
    page = _template().render(title=title, lead=lead, sections=sections)
    return page.encode(errors="replace").decode()  # a text may hold half a surrogate pair
