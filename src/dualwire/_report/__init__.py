"""`report` and `plots`: the evidence about a controller, as a page or as figures."""

from typing import TYPE_CHECKING

from dualwire._base.errors import InvalidType, brief
from dualwire._base.files import StrPath, check_writable, write_whole
from dualwire._base.progress import progress_bar
from dualwire._controller import Controller
from dualwire._judging.comparison import Comparison
from dualwire._plant.plant import Plant
from dualwire._report.evidence import gather

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def report(
    controller: Controller,
    plant: Plant,
    path: StrPath,
    episodes: int = 1000,
    seed: int = 0,
    *,
    title: str = "Controller report",
    progress: bool = True,
) -> Comparison:
    """Write one HTML page on whether to trust `controller` on `plant`, and return the comparison behind it.

    The page needs no other file and no network. A `path` that cannot be written is refused before any work,
    and a failure leaves an old file whole. The other arguments are those of `compare`.
    """
    from dualwire._report.page import render

    if not isinstance(title, str):
        raise InvalidType(f"title must be a string, but got {brief(title)}.")
    check_writable(path)
    evidence = gather(controller, plant, episodes, seed, progress)
    with progress_bar(progress) as show:
        write_whole(path, render(evidence, title, show))
    return evidence.comparison


def plots(
    controller: Controller, plant: Plant, episodes: int = 1000, seed: int = 0, *, progress: bool = True
) -> "dict[str, Figure]":  # noqa: UP037 (inspect.signature would evaluate it)
    """The report's plots as matplotlib figures, by name. One with nothing to show is left out."""
    from dualwire._report.drawing import figure
    from dualwire._report.sections import compose

    evidence = gather(controller, plant, episodes, seed, progress)
    return {chart.name: figure(chart) for section in compose(evidence) for chart in section.charts}
