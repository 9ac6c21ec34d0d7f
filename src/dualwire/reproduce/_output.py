"""What an experiment leaves in its folder: figures in one style, and tables."""

import csv
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dualwire._base.colours import COLOURS
from dualwire._base.files import check_writable, make_folder, reporting

Cell = str | int | float | None
Table = list[dict[str, Cell]]
"""Rows of values by column name. A row may leave out a column."""

GREY = "#666666"
"""For references, such as an optimum or a limit."""
_PANEL = (4.2, 3.2)
_DOTS_PER_INCH = 110


def prepare_folder(folder: Path) -> None:
    """Make `folder`, and refuse it now if the results could not be written there."""
    make_folder(folder)
    for suffix in (".md", ".csv"):
        check_writable(folder / f"results{suffix}")


def announce(step: str) -> None:
    """Say on standard error what the experiment is about to do."""
    print(step, file=sys.stderr, flush=True)


@contextmanager
def figure(path: Path, title: str, columns: int = 1, rows: int = 1, **shared: Any) -> Iterator[list[Any]]:
    """Styled axes, row by row, which are saved to `path` as a PNG when the block ends.

    `shared` goes to `Figure.subplots`, as in `sharey=True`. No setting of matplotlib is changed.
    """
    from matplotlib.figure import Figure

    width = _PANEL[0] * max(columns, 1.4)
    canvas = Figure(figsize=(width, _PANEL[1] * rows + 0.3), dpi=_DOTS_PER_INCH, layout="constrained")
    canvas.suptitle(title, fontsize=11)
    panels = list(canvas.subplots(rows, columns, squeeze=False, **shared).flat)
    for axes in panels:
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(color="#E8E8E8", linewidth=0.6)
        axes.set_axisbelow(True)
        axes.tick_params(labelsize=9)
    yield panels
    for axes in panels:
        axes.title.set_fontsize(10)
    with reporting("write", path):
        canvas.savefig(path, format="png")


def write_table(table: Table, stem: Path) -> None:
    """Write STEM.md for reading, and STEM.csv with every digit."""
    text, data = (stem.with_name(stem.name + suffix) for suffix in (".md", ".csv"))
    with reporting("write", text):
        text.write_text(markdown(table), encoding="utf-8")
    with reporting("write", data), data.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, _columns(table))
        writer.writeheader()
        writer.writerows(plain(table))


def markdown(table: Table) -> str:
    """The table with its columns lined up, so that it also reads well as plain text."""
    names = _columns(table)
    rows = [names, *([_text(row.get(name)) for name in names] for row in plain(table))]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "".join(f"| {' | '.join(map(str.ljust, row, widths, strict=True))} |\n" for row in rows)


def plain(table: Table) -> Table:
    """The table with Python's numbers in place of NumPy's, and None in place of NaN or infinity."""

    def cell(value: Any) -> Any:
        value = value.item() if hasattr(value, "item") else value
        return None if isinstance(value, float) and not math.isfinite(value) else value

    return [{name: cell(value) for name, value in row.items()} for row in table]


def _columns(table: Table) -> list[str]:
    return list(dict.fromkeys(name for row in table for name in row))


def _text(value: Cell) -> str:
    if isinstance(value, float):
        return f"{value:.5g}"
    return "" if value is None else str(value).replace("|", r"\|")
