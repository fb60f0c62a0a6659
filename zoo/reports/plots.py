"""The few kinds of plot that the reports use, as SVG."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.ticker
import numpy as np
from matplotlib.figure import Figure

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "zoo",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
Series = Mapping[str, tuple[Sequence[float], Sequence[float]]]


@contextmanager
def _axes(svg: io.StringIO, x: str, y: str, height: float = 3.3) -> Iterator[Any]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser draws the text, with its own fonts
        figure = Figure(figsize=(5.4, height), layout="constrained")
        yield figure.add_subplot(xlabel=_label(x), ylabel=_label(y))
        figure.savefig(svg, format="svg", metadata={"Date": None})


def _label(text: str) -> str:
    text = "".join(character for character in text if character.isprintable())
    return text if len(text) <= 44 else f"{text[:20]}…{text[-23:]}"


def _colour(number: int) -> Any:
    return matplotlib.colormaps["tab20"](2 * number % 20 + number // 10 % 2)


def _legend(axes: Any, handles: list[Any], names: Sequence[str]) -> None:
    axes.figure.legend(handles, [f" {_label(name)}" for name in names], loc="outside right upper")


def lines(series: Series, x: str, y: str, markers: bool = False) -> str:
    with _axes(svg := io.StringIO(), x, y) as axes:
        style = "o-" if markers else "-"
        drawn = [
            axes.plot(*xy, style, color=_colour(k), ms=3.5)[0]
            for k, xy in enumerate(series.values())
        ]
        _legend(axes, drawn, list(series))
    return svg.getvalue()


def points(places: Mapping[str, tuple[float, float]], x: str, y: str) -> str:
    """Named points, on a logarithmic x axis."""
    with _axes(svg := io.StringIO(), x, y) as axes:
        drawn = [axes.plot(*xy, "o", color=_colour(k))[0] for k, xy in enumerate(places.values())]
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:,.10g}")
        axes.xaxis.set_minor_formatter("")
        _legend(axes, drawn, list(places))
    return svg.getvalue()


def intervals(
    rows: Mapping[str, tuple[float, Sequence[float] | None, Sequence[float]]], x: str
) -> str:
    """For each name a value, any interval round it, and single observations."""
    with _axes(svg := io.StringIO(), x, "", max(2.2, 0.8 + 0.25 * len(rows))) as axes:
        for k, (value, interval, observations) in enumerate(rows.values()):
            axes.plot(observations, [k] * len(observations), "|", color="0.45", ms=7)
            axes.plot(interval or [], [k, k] if interval else [], color=_colour(k), lw=2)
            axes.plot(value, k, "o", color=_colour(k))
        axes.set_yticks(range(len(rows)), [_label(name) for name in rows])
        axes.set_ylim(len(rows) - 0.5, -0.5)
    return svg.getvalue()


def histograms(samples: Mapping[str, Any], x: str) -> str:
    with _axes(svg := io.StringIO(), x, "samples") as axes:
        edges = np.histogram_bin_edges(
            np.concatenate(list(samples.values())).astype(float), bins=30
        )
        counts = (np.histogram(values, edges)[0] for values in samples.values())
        _legend(
            axes,
            [axes.stairs(c, edges, color=_colour(k)) for k, c in enumerate(counts)],
            list(samples),
        )
    return svg.getvalue()
