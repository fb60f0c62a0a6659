"""The few kinds of plot that the reports use. Each gives an `Svg`."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import matplotlib.ticker
import numpy as np
from matplotlib.figure import Figure

from zoo.io.arrays import Array, is_text
from zoo.reports.canvas import Canvas, drawn, label, widest

Series = Mapping[str, tuple[Sequence[float], Sequence[float]]]

_MARKERS, _DASHES = "os^DvP*X<>", ("-", "--", ":", "-.")
_MOST_DOTS, _MOST_COLOURS, _MOST_NUMBERED, _MOST_NAMED = 2000, 20, 12, 50


def _colour(number: int) -> Any:
    return matplotlib.colormaps["tab20"](2 * number % 20 + number // 10 % 2)


def _style(number: int, markers: bool = True) -> dict[str, Any]:
    """Series differ in more than colour, for print in grey."""
    marker = _MARKERS[(number + number // 10) % 10] if markers else ""
    return {"color": _colour(number), "marker": marker, "ls": _DASHES[number // 10 % 4], "ms": 3.5}


def _diagonal(axes: Any, low: float, high: float) -> None:
    axes.plot([low, high], [low, high], color="0.4", lw=0.8, ls="--")


@drawn
def lines(series: Series, x: str, y: str, markers: bool = False, diagonal: bool = False) -> Figure:
    """`diagonal` adds the line from 0 to 1."""
    canvas = Canvas(x, y, list(series))
    (axes,) = canvas.panels
    if diagonal:
        _diagonal(axes, 0, 1)
    if all(isinstance(step, int) for steps, _ in series.values() for step in steps):
        axes.xaxis.set_major_locator(matplotlib.ticker.MaxNLocator(integer=True, min_n_ticks=1))
    return canvas.finished(
        [
            axes.plot(*xy, **_style(k, markers or len(xy[0]) == 1))[0]
            for k, xy in enumerate(series.values())
        ]
    )


@drawn
def bands(
    panels: Mapping[str, Mapping[str, Array]], levels: Sequence[float], x: str, y: str
) -> Figure:
    """In each panel, the mean and standard deviation of each name's values [seeds, levels]."""
    names = list(dict.fromkeys(name for series in panels.values() for name in series))
    canvas, handles = Canvas(x, y, names, list(panels), alike=True), {}
    for axes, series in zip(canvas.panels, panels.values(), strict=True):
        for name, values in series.items():
            style, mean = _style(names.index(name)), values.mean(axis=0)
            (handles[name],) = axes.plot(levels, mean, **style)
            if len(values) > 1:
                sd = values.std(axis=0, ddof=1)
                axes.fill_between(levels, mean - sd, mean + sd, fc=style["color"], alpha=0.15)
    return canvas.finished([handles[name] for name in names])


@drawn
def points(places: Mapping[str, tuple[float, float]], x: str, y: str) -> Figure:
    """Named points, on a logarithmic x axis."""
    canvas = Canvas(x, y, list(places), right=0.35)
    (axes,) = canvas.panels
    handles = [
        axes.plot(*xy, **_style(k) | {"ls": "", "ms": 6})[0] for k, xy in enumerate(places.values())
    ]
    axes.set_xscale("log")
    low, high = axes.get_xlim()
    steps = (1,) if high > 200 * low else (1, 2, 5)
    axes.xaxis.set_major_locator(matplotlib.ticker.LogLocator(subs=steps))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.xaxis.set_minor_locator(matplotlib.ticker.NullLocator())
    return canvas.finished(handles)


@drawn
def intervals(
    rows: Mapping[str, tuple[float, Sequence[float] | None, Sequence[float]]], x: str
) -> Figure:
    """For each name a value, any interval round it, and single observations."""
    names = [label(name) for name in rows]
    left = widest(names) + 0.2
    canvas = Canvas(x, "", size=(max(3, 5.2 - left), max(1.5, 0.22 * len(rows))), left=left)
    (axes,) = canvas.panels
    for k, (value, interval, observations) in enumerate(rows.values()):
        axes.plot(observations, [k] * len(observations), "|", color="0.45", ms=7)
        axes.plot(interval or [], [k, k] if interval else [], color=_colour(k), lw=2)
        axes.plot(value, k, "o", color=_colour(k))
    axes.set_yticks(range(len(rows)), names)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.locator_params("x", nbins=6)
    return canvas.finished()


@drawn
def histograms(samples: Mapping[str, Any], x: str) -> Figure:
    canvas = Canvas(x, "samples", list(samples))
    edges = np.histogram_bin_edges(np.concatenate(list(samples.values())).astype(float), bins=30)
    counts = (np.histogram(values, edges)[0] for values in samples.values())
    (axes,) = canvas.panels
    return canvas.finished([axes.stairs(c, edges, color=_colour(k)) for k, c in enumerate(counts)])


@drawn
def matrix(shares: Array, names: Sequence[str], x: str, y: str) -> Figure:
    """Shares [K, K] as colours, and if they fit as percentages. NaN stays blank."""
    count = len(names)
    ticks = [label(name, 22) for name in names] if count <= _MOST_NAMED else []
    side = max(2.6, count * (0.36 if count <= _MOST_NUMBERED else 0.15)) if ticks else 4.5
    width = widest(ticks)
    upright = width > 0.9 * side / count
    left, bottom = max(width + 0.45, 4.0 - side), 0.5 + width * upright
    canvas = Canvas(x, y, size=(side, side), left=left, bottom=bottom, right=1.1)
    (axes,) = canvas.panels
    image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    axes.set_xticks(range(len(ticks)), ticks, rotation=90 * upright)
    axes.set_yticks(range(len(ticks)), ticks)
    axes.grid(False)
    axes.spines[:].set_visible(True)
    if count > _MOST_NUMBERED:
        scale = axes.inset_axes((1 + 0.15 / side, 0, 0.15 / side, 1))
        canvas.figure.colorbar(image, cax=scale, label="%")
        return canvas.finished()
    for (row, column), share in np.ndenumerate(shares):
        if np.isfinite(share):
            colour = "white" if share > 0.55 else "black"
            axes.text(column, row, f"{100 * share:.0f}", ha="center", va="center", color=colour)
    return canvas.finished()


@drawn
def agreement(panels: Mapping[str, tuple[Array, Array]], x: str, y: str) -> Figure:
    """In each panel, pairs of values [N] round the line on which they are equal. Many are shown
    by their density."""
    canvas = Canvas(
        x, y, titles=list(panels), size=(3.2, 3.2), left=0.9, right=0.2 if len(panels) > 1 else 1.3
    )
    for axes, pair in zip(canvas.panels, panels.values(), strict=True):
        low, high = float(np.min(pair)), float(np.max(pair))
        if len(pair[0]) > _MOST_DOTS and high > low:
            counts = np.histogram2d(*pair, bins=50, range=[(low, high)] * 2)[0].T
            look = {"cmap": "viridis_r", "norm": "log", "interpolation": "none", "aspect": "auto"}
            axes.imshow(counts, origin="lower", extent=(low, high, low, high), **look)
        else:
            axes.plot(*pair, "o", color=_colour(0), ms=3, mew=0, alpha=0.5)
        _diagonal(axes, low, high)
        long_ticks = not 1 <= max(-low, high) < 1e3
        axes.locator_params(nbins=(8 if len(panels) == 1 else 5) - 3 * long_ticks)
    return canvas.finished()


@drawn
def maps(panels: Mapping[str, Array], values: Array, meaning: str) -> Figure:
    """In each panel, places [N, 2] in the colours of their `values` [N]: numbers, or names, of
    which the commonest get a colour each. A NaN among the places is left out."""
    groups: list[tuple[str, Array]] = []
    if is_text(values):
        names, counts = np.unique(values, return_counts=True)
        common = names[np.sort(np.argsort(-counts, kind="stable")[:_MOST_COLOURS])]
        groups = [(name, values == name) for name in common]
        groups += [("others", ~np.isin(values, common))] * (len(names) > len(common))
    names_shown, handles = [name for name, _ in groups], []
    canvas = Canvas(
        "",
        "",
        names_shown,
        list(panels),
        (4.2, 3.4),
        left=0.2,
        bottom=0.1,
        right=0.2 if groups else 1,
    )
    for axes, places in zip(canvas.panels, panels.values(), strict=True):
        look = {"s": np.clip(4000 / len(places), 4, 16), "linewidths": 0}
        handles = [
            axes.scatter(*places[rows].T, color=_colour(k), marker=_style(k)["marker"], **look)
            if k < _MOST_COLOURS
            else axes.scatter(*places[rows].T, color="0.85", zorder=0.9, **look)
            for k, (_, rows) in enumerate(groups)
        ]
        if not groups:
            low, high = np.nanquantile(values, [0.01, 0.99])
            dots = axes.scatter(*places.T, c=values, vmin=low, vmax=high, **look)
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="0.7")
    if not groups:
        scale = canvas.panels[-1].inset_axes((1.04, 0, 0.04, 1))
        canvas.figure.colorbar(dots, cax=scale, label=label(meaning, 28))
    canvas.finished(handles)
    for legend in canvas.figure.legends:
        for handle in legend.legend_handles:
            handle.set(sizes=[25])  # type: ignore[union-attr]
    return canvas.figure
