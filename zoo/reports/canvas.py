"""Laying out a figure, and its SVG, PDF and PNG forms.

Margins follow from the widths of the texts. matplotlib's own layout engines would draw every figure
three times, and give up on long legends.
"""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import wraps
from math import ceil
from typing import Any, ParamSpec

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from zoo.errors import warn
from zoo.reports.tables import shortened

P = ParamSpec("P")

FORMATS = ("svg", "pdf", "png")
_POINTS = 9
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "zoo",
    "pdf.fonttype": 42,  # publishers refuse Type 3
    "font.size": _POINTS,
    "axes.titlesize": _POINTS,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
_MAKER = "fusion-zoo"
_METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Creator": _MAKER, "Date": None},
    "pdf": {"Creator": _MAKER, "CreationDate": None},
    "png": {"Software": _MAKER},
}
# In inches.
_WIDTH, _SINGLE_HEIGHT, _PANEL, _LEGEND_LINE, _LEGEND_HANDLE = 5.4, 2.6, (1.8, 1.7), 0.19, 0.6
_GAP, _MOST_COLUMNS = 0.25, 4


@contextmanager
def _styled() -> Iterator[list[warnings.WarningMessage]]:
    """Whatever the user's own matplotlibrc says. Yields the warnings of missing glyphs."""
    with matplotlib.rc_context(), warnings.catch_warnings(record=True, action="ignore") as missing:
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        warnings.filterwarnings("always", "Glyph")
        yield missing


def _saved(figure: Figure, form: str) -> bytes:
    figure.savefig(file := io.BytesIO(), format=form, dpi=200, metadata=_METADATA[form])
    return file.getvalue()


class Svg(str):
    """The text of an SVG file, in which a browser draws the letters with its own fonts."""

    figure: Figure

    @property
    def inches(self) -> float:
        return self.figure.get_figwidth()

    @property
    def wide(self) -> bool:
        return self.inches > 1.2 * _WIDTH

    def file(self, form: str) -> bytes:
        """In one of the `FORMATS`."""
        if form == "svg":
            return self.encode()
        with _styled() as missing:
            content = _saved(self.figure, form)
        if missing:
            warn(f"The font of {form.upper()} figures lacks some letters. The SVG form has them.")
        return content


def drawn(draw: Callable[P, Figure]) -> Callable[P, Svg]:
    @wraps(draw)
    def as_svg(*args: P.args, **kwargs: P.kwargs) -> Svg:
        with _styled():
            figure = draw(*args, **kwargs)
            svg = Svg(_saved(figure, "svg").decode())
        svg.figure = figure
        return svg

    return as_svg


def label(text: str, most: int = 44) -> str:
    return shortened("".join(filter(str.isprintable, " ".join(text.split()))), most)


def widest(labels: Iterable[str]) -> float:
    """In inches."""
    font = FontProperties(size=_POINTS)
    widths = (text_to_path.get_text_width_height_descent(text, font, False)[0] for text in labels)
    return max(widths, default=0.0) / 72


class Canvas:
    """One panel, or one for each of several `titles`, above a legend of `names`. `size` is that of
    a single panel, and the margins are each panel's, in inches. Panels that are `alike` share
    their y axis, and so stand closer."""

    def __init__(
        self,
        x: str,
        y: str,
        names: Sequence[str] = (),
        titles: Sequence[str] = ("",),
        size: tuple[float, float] | None = None,
        left: float = 0.8,
        bottom: float = 0.5,
        right: float = 0.2,
        alike: bool = False,
    ) -> None:
        several, top = len(titles) > 1, 0.3 if any(titles) else 0.2
        width, height = _PANEL if several else size or (_WIDTH - left - right, _SINGLE_HEIGHT)
        rows = ceil(len(titles) / _MOST_COLUMNS)
        columns = ceil(len(titles) / rows)
        across, down = width + (_GAP if alike else left), bottom + height + top
        whole_width = left + (columns - 1) * across + width + right
        # The space keeps matplotlib from hiding a name that begins with an underscore.
        self._names = [f" {label(name)}" for name in names]
        self._columns = max(1, int(whole_width / (widest(self._names) + _LEGEND_HANDLE)))
        legend = ceil(len(names) / self._columns) * _LEGEND_LINE + 0.15 * bool(names)
        whole_height = rows * down + legend
        self.figure, self.panels = Figure(figsize=(whole_width, whole_height)), list[Any]()
        for number, title in enumerate(titles):
            row, column = divmod(number, columns)
            place = (
                (column * across + left) / whole_width,
                (whole_height - (row + 1) * down + bottom) / whole_height,
                width / whole_width,
                height / whole_height,
            )
            axes = self.figure.add_axes(place, sharey=self.panels[0] if alike and number else None)
            axes.tick_params(labelleft=not (alike and column))
            axes.set_xlabel(label(x, 36 if several else 60))
            axes.set_ylabel("" if column else label(y, 28 if several else 44))
            axes.set_title(label(title, 24 if several else 60), y=1)
            self.panels.append(axes)

    def finished(self, handles: Sequence[Any] = ()) -> Figure:
        """With a legend, whose `handles` are in the order of the names."""
        if handles:
            self.figure.legend(
                handles, self._names, loc="lower center", ncols=self._columns, columnspacing=1.2
            )
        return self.figure
