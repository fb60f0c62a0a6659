"""A self-contained HTML page of sections. It has no scripts, and loads nothing."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib.resources import files

from jinja2 import Environment

from zoo.reports.tables import Table, cell


@dataclass(frozen=True)
class Section:
    """`figures` maps captions to SVG."""

    title: str
    text: Sequence[str] = ()
    tables: Sequence[Table] = ()
    figures: Mapping[str, str] = field(default_factory=dict)


def render(title: str, lead: str, sections: Sequence[Section]) -> str:
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"cell": cell, "base64": lambda svg: b64encode(svg.encode()).decode()}
    template = environment.from_string(
        files("zoo.reports").joinpath("page.html").read_text("utf-8")
    )
    return template.render(title=title, lead=lead, sections=sections)
