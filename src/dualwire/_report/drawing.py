"""Panels and charts in matplotlib, through its object interface. No global setting is changed."""

import io
import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from dualwire._report.parts import Chart, Layer, Mark, Panel, drawable

PIXELS = (720, 440)
"""Of a panel on the page, which shows it at half this size."""
_DOTS_PER_INCH = 200
_COLUMNS, _TITLE_WIDTH = 3, 42
_FEW = 12
"""A line with at most this many values shows them as points."""
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


class _Figure(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        return _saved(self, format="png")


def figure(chart: Chart) -> Figure:
    """All the panels of `chart`, with their titles and one legend."""
    columns = min(len(chart.panels), _COLUMNS)
    rows = math.ceil(len(chart.panels) / columns)
    canvas = _Figure(figsize=(max(3.8 * columns, 5.5), 2.7 * rows + 0.5), layout="constrained")
    handles: dict[Mark, Any] = {}
    for place, panel in enumerate(chart.panels, 1):
        axes = canvas.add_subplot(rows, columns, place)
        handles |= _draw(axes, panel)
        axes.set_title(textwrap.fill(panel.title, _TITLE_WIDTH), loc="left", fontsize=10, **_LITERAL)
        axes.set_xlabel(panel.xlabel, fontsize=9, **_LITERAL)
    style: dict[str, Any] = {"loc": "outside lower center", "ncols": 2 * columns, "frameon": False}
    canvas.legend(handles.values(), [mark.label for mark in handles], fontsize=9, **style)
    return canvas


def image(panel: Panel) -> bytes:
    """One panel as WebP. The page sets its title, label and legend as text."""
    width, height = (pixels / _DOTS_PER_INCH for pixels in PIXELS)
    canvas = Figure(figsize=(width, height), layout="constrained")
    _draw(canvas.add_subplot(), panel)
    return _saved(canvas, format="webp", dpi=_DOTS_PER_INCH, pil_kwargs={"quality": 80, "method": 2})


def _saved(canvas: Figure, **options: Any) -> bytes:
    file = io.BytesIO()
    canvas.savefig(file, **options)
    return file.getvalue()


def _draw(axes: Axes, panel: Panel) -> dict[Mark, Any]:
    """Fill `axes`, and return an artist for each mark."""
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#E4E4E4", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.tick_params(labelsize=8.5)
    axes.ticklabel_format(useOffset=False, scilimits=(-4, 6))
    axes.locator_params(nbins=6, steps=[1, 2, 5, 10])
    handles = {layer.mark: _layer(axes, layer) for layer in panel.layers}
    for log, axis, name in ((panel.log_x, axes.xaxis, "xscale"), (panel.log_y, axes.yaxis, "yscale")):
        if log:
            axes.set(**{name: "log"})
            low, high = axis.get_view_interval()
            axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,), numticks=7))
            axis.set_major_formatter("{x:g}")
            axis.set_minor_locator(NullLocator())
    if panel.from_zero:
        axes.set_ylim(0, 1.05 * axes.get_ylim()[1])
    bottom, top = axes.get_ylim()
    if top - bottom < panel.least_height:
        axes.set_ylim((bottom + top - panel.least_height) / 2, (bottom + top + panel.least_height) / 2)
    if panel.ticks is not None:
        axes.set_xticks(panel.ticks)
        axes.margins(x=0.15)
    return handles


def _layer(axes: Axes, layer: Layer) -> Any:
    colour, kind = layer.mark.colour, layer.mark.kind
    x, y = (None if values is None else drawable(values) for values in (layer.x, layer.y))
    if y is None:
        assert x is not None
        return axes.axvspan(x[0], x[1], color=colour, linewidth=6 * (x[0] == x[1]), zorder=0)
    if x is None:
        return axes.axhline(float(y), color=colour, linestyle=kind, linewidth=1.1, zorder=1.8)
    match kind:
        case "band":
            return axes.fill_between(
                x, y[0], y[1], color=colour, linewidth=0.5, step="post" if layer.held else None
            )
        case "bars":
            return axes.vlines(x, *y, color=colour, linewidth=10, zorder=1)
        case "dots" | "points":
            size = 2.0 if kind == "dots" else 5.0
            return axes.plot(x, y, "o", color=colour, markersize=size, markeredgewidth=0)[0]
        case _:
            return axes.plot(
                x,
                y,
                color=colour,
                linestyle=kind,
                linewidth=1.6 if kind == "dotted" else 1.3,
                drawstyle="steps-post" if layer.held else "default",
                marker="o" if np.size(x) <= _FEW and not layer.held else "",
                markersize=3.5,
                zorder=3 if layer.mark.above else 2.5 if kind == "solid" else 2,
            )[0]
