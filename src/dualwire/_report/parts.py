"""What a report is made of, as plain data: sections of text, tables and charts."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from dualwire._base.colours import COLOURS

BLUE, ORANGE, GREEN, PURPLE, AMBER = COLOURS[:5]
RED, BLACK, GREY, PALE_BLUE, PALE_GREY = "#B2182B", "#111111", "#666666", "#C6DFF0", "#DCDCDC"
_LARGEST = 1e100
"""Beyond this, a value has run away, and would overflow an axis."""
_WIDE = 50.0


class Mark(NamedTuple):
    """One entry of a legend."""

    label: str
    colour: str
    kind: Literal["solid", "dashed", "dotted", "band", "bars", "dots", "points"] = "solid"
    above: bool = False
    """Whether a broken line goes over the solid one, which it is meant to coincide with."""


CONTENDERS = {
    "controller": Mark("controller", BLUE),
    "fixed": Mark("fixed", GREY, "dashed"),
    "adaptive": Mark("adaptive", ORANGE, "dashed"),
    "oracle": Mark("oracle", GREEN, "dotted"),
    "lqg": Mark("lqg", PURPLE, "dotted"),
}
BAND = Mark("middle 90% of episodes", PALE_BLUE, "band")


class Layer(NamedTuple):
    """Values in one mark. With no `x` it spans the panel's width, and with no `y` its height."""

    mark: Mark
    x: ArrayLike | None
    y: ArrayLike | None
    """For a band or bars, the lower and the upper edge."""
    held: bool = False
    """Whether each value holds until the next, as an action does."""


class Panel(NamedTuple):
    """One pair of axes. The title says what the height is."""

    title: str
    xlabel: str
    layers: Sequence[Layer]
    log_y: bool = False
    log_x: bool = False
    ticks: ArrayLike | None = None
    from_zero: bool = False
    least_height: float = 0.0
    """The least range of the vertical axis."""


class Chart(NamedTuple):
    """Panels with one legend. `name` is its key in what `plots` returns."""

    name: str
    caption: str
    panels: Sequence[Panel]

    @property
    def marks(self) -> list[Mark]:
        return list(dict.fromkeys(layer.mark for panel in self.panels for layer in panel.layers))


class Table(NamedTuple):
    """Rows of text. The first row and the first column hold the headings."""

    rows: Sequence[Sequence[str]]


class Points(NamedTuple):
    """A list of statements."""

    statements: Sequence[str]


class Terms(NamedTuple):
    """Names, and what they stand for."""

    meanings: dict[str, str]


type Block = str | Chart | Table | Points | Terms


class Section:
    """A heading and its blocks, without the charts that have no panel."""

    def __init__(self, name: str, heading: str, *blocks: Block) -> None:
        self.name, self.heading = name, heading
        self.blocks = [block for block in blocks if (block.panels if isinstance(block, Chart) else block)]
        self.charts = [block for block in self.blocks if isinstance(block, Chart)]

    def boxes(self) -> Iterator[Chart | list[Block]]:
        """Each chart, and each run of other blocks between the charts."""
        for charts, run in itertools.groupby(self.blocks, lambda block: isinstance(block, Chart)):
            blocks = list(run)
            yield from [block for block in blocks if isinstance(block, Chart)] if charts else [blocks]


def drawable(values: ArrayLike) -> np.ndarray:
    """The values, with NaN for those that have run away."""
    return np.where(abs(np.asarray(values)) < _LARGEST, values, np.nan)


def quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """Over the first axis, leaving out NaN. Unlike `np.nanquantile`, it is quiet where there is no value."""
    ordered = np.sort(drawable(values), axis=0)
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    return np.take_along_axis(ordered, np.multiply.outer(shares, last).round().astype(int), axis=0)


def middle(values: np.ndarray) -> np.ndarray:
    """The edges of `BAND`."""
    return quantiles(values, 0.05, 0.95)


def extent(*arrays: ArrayLike) -> tuple[float, float]:
    """The least and the greatest of all the values that can be drawn."""
    values = drawable(np.concatenate([np.ravel(array) for array in arrays]))
    return float(np.fmin.reduce(values)), float(np.fmax.reduce(values))


def needs_log(*arrays: ArrayLike) -> bool:
    """Whether the values are positive, and too far apart for a linear axis."""
    low, high = extent(*arrays)
    return 0 < _WIDE * low < high


def figure_text(value: float) -> str:
    """A number for a table or a sentence."""
    return f"{float(f'{value:.4g}') + 0.0:g}" if np.isfinite(value) else "not finite"
