"""`dualwire reproduce` and `dualwire gallery`."""

import inspect
from pathlib import Path
from typing import Annotated

import typer

import dualwire as dw
from dualwire.cli.common import (
    JsonOption,
    SeedOption,
    print_json,
    working,
)
from dualwire.reproduce import PAPERS, reproduce
from dualwire.reproduce._output import markdown, plain


def reproduce_paper(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help=f"{' or '.join(PAPERS)}.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Where to write. [default: PAPER]")
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Repeat a paper's experiments, and write its figures and table."""
    folder = output or Path(paper)
    with working():
        table = reproduce(paper, folder, seed)

    if as_json:
        print_json({"paper": paper, "folder": str(folder), "seed": seed, "results": plain(table)})
    else:
        typer.echo(markdown(table))
        typer.echo(f"The figures and the table are in {folder}")


def gallery(as_json: JsonOption = False) -> None:
    """List the built-in plants."""
    plants = dw.gallery.PLANTS
    about = {name: (inspect.getdoc(declare) or "").partition("\n")[0] for name, declare in plants.items()}
    if as_json:
        print_json([{"name": name, "description": text} for name, text in about.items()])
    else:
        width = max(map(len, about))
        for name, text in about.items():
            typer.echo(f"{name:{width}}  {text}")
