"""The arguments, the error handling and the printing that the commands share."""

import itertools
import json
import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

import dualwire as dw
from dualwire._base.errors import DualwireError, FileError, TrainingError
from dualwire._base.figures import Figures
from dualwire._base.files import check_writable
from dualwire.cli.resolve import Resolved, resolve

INTERRUPTED = 130
"""The exit status after Ctrl-C."""

PlantArgument = Annotated[
    str,
    typer.Argument(
        metavar="PLANT",
        help="A gallery name, file.py (its variable `plant`), file.py:name, gym:ID, minari:ID or a log.",
    ),
]
FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A controller trained on PLANT.")]
OnOption = Annotated[str | None, typer.Option(metavar="PLANT", help="Try it on a changed plant.")]
EpisodesOption = Annotated[int, typer.Option(min=1, metavar="N", help="How many episodes to run.")]
SeedOption = Annotated[int, typer.Option(min=0, metavar="N", help="The seed of all random draws.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result alone, as JSON.")]


@contextmanager
def working() -> Iterator[None]:
    """Keep standard output for the result, and turn the library's errors into a message and a status."""
    _keep_compiled()
    try:
        with redirect_stdout(sys.stderr):
            yield
    except DualwireError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1 if isinstance(error, TrainingError) else 2) from None


def _keep_compiled() -> None:
    from dualwire._cache import keep_compiled

    try:
        keep_compiled()
    except OSError as error:
        advice = "Set DUALWIRE_CACHE to a folder that can be written."
        typer.echo(f"Compiled code cannot be kept for next time ({error}). {advice}", err=True)


@contextmanager
def loaded(
    plant: str, file: Path, on: str | None, output: Path | None
) -> Iterator[tuple[dw.Controller, Resolved]]:
    """The saved controller and the plant to try it on, if `output` may be written."""
    with ExitStack() as stack:
        plants = [stack.enter_context(resolve(each)) for each in (plant, on) if each is not None]
        if output:
            check_output(output, plants, file)
        yield load(file, plants[0]), plants[-1]


def load(file: Path, trained_on: Resolved) -> dw.Controller:
    """The saved controller. One from an environment or a log has no plant."""
    return dw.load(file, trained_on.subject if isinstance(trained_on.subject, dw.Plant) else None)


def check_output(output: Path, plants: list[Resolved], controller: Path | None = None) -> None:
    """Refuse an output that cannot be written, or that would replace an input."""
    check_writable(output)
    inputs = {each.source: "the plant's own source file" for each in plants}
    for path, what in {**inputs, controller: "the controller's own file"}.items():
        if path and path.exists() and output.exists() and output.samefile(path):
            raise FileError(f"{output} is {what}. Choose another output.")


def unused(path: Path) -> Path:
    """`path`, or the first of NAME-2, NAME-3, ... beside it that does not exist."""
    numbered = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not os.path.lexists(each))


def score(found: Figures) -> Mapping[str, object]:
    """The figures for JSON."""
    figures = finite(cost=found.cost, stderr=found.stderr, failure_rate=found.failure_rate)
    return {**figures, "violations": found.violations}


def finite(**figures: float) -> Mapping[str, float | None]:
    """Numbers for JSON, which has no NaN or infinity."""
    return {name: float(value) if math.isfinite(value) else None for name, value in figures.items()}


def print_json(result: object) -> None:
    typer.echo(json.dumps(result, allow_nan=False))


def column_of(text: str | None, header: tuple[str, ...]) -> str | int | None:
    """Digits are a column's number, unless a column has them as its name."""
    return int(text) if text and text.isdecimal() and text not in header else text or None
