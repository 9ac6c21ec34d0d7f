"""`dualwire identify`."""

from pathlib import Path
from typing import Annotated

import typer

import dualwire as dw
from dualwire._base.errors import FileError, InvalidValue
from dualwire.cli.common import (
    JsonOption,
    check_output,
    column_of,
    finite,
    print_json,
    working,
)
from dualwire.cli.resolve import resolve


def identify(
    plant: Annotated[
        str,
        typer.Argument(
            metavar="PLANT", help="A gallery name, file.py (its variable `plant`) or file.py:name."
        ),
    ],
    log: Annotated[Path, typer.Argument(metavar="LOG", help="A CSV or Parquet file of one run.")],
    column: Annotated[
        list[str] | None,
        typer.Option(
            "--column",
            "-c",
            metavar="NAME=COLUMN",
            help="Where one of the plant's signals is, unless under its own name. With no header, a number "
            "from 0. Nothing, for a reading that was not logged.",
        ),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="The times, in the units of dt. [default: one row a decision]"),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the fit, as .png, .svg or .pdf.")
    ] = None,
    code: Annotated[bool, typer.Option("--code", help="Also print the narrowed priors, as Python.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Fit a plant's unknown params to a logged run."""
    from dualwire._identify.result import plot_format
    from dualwire._logs.table import column_names

    with working(), resolve(plant) as resolved:
        if plot:
            plot_format(plot)
            check_output(plot, [resolved])
            if plot.exists() and log.exists() and plot.samefile(log):
                raise FileError(f"{plot} is the log itself. Choose another output.")
        header = column_names(log)
        columns = {name: column_of(text, header) for name, text in _pairs(column or []).items()}
        fit = dw.identify(resolved.plant, log, columns, column_of(time, header))
        if plot:
            fit.plot(plot)
            typer.echo(f"The plot is in {plot}", err=True)

    if not as_json:
        typer.echo(f"{fit}\n\n{fit.code()}" if code else fit)
        return
    params = {
        name: {"mean": e.mean, "sd": e.sd, **({} if e.probs is None else {"probs": e.probs.tolist()})}
        for name, e in fit.params.items()
    }
    print_json(
        {
            "plant": plant,
            "log": str(log),
            "plot": plot and str(plot),
            "params": params,
            "correlations": [[*pair, value] for pair, value in fit.plant.correlations.items()],
            "rms": finite(**fit.rms),
            "rms_ahead": finite(**fit.rms_ahead),
            "confounded": fit.confounded,
            "contradicted": fit.contradicted,
            "widening": fit.widening,
            "notes": fit.notes,
            "code": fit.code(),
        }
    )


def _pairs(options: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for option in options:
        name, equals, text = (part.strip() for part in option.partition("="))
        if not equals:
            raise InvalidValue(
                f"--column takes NAME=COLUMN, with the plant's name first, but got {option!r}."
            )
        if name in pairs:
            raise InvalidValue(f"--column is given twice for {name!r}.")
        pairs[name] = text
    return pairs
