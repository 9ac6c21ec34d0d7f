"""The `dualwire` command.

So that help is quick, these modules import nothing heavy at the top. They reach the library through `dw`,
whose names are lazy, or import inside a function.
"""

from typing import Annotated

import typer

from dualwire.cli import examples, export, identify, judge, sweep, train
from dualwire.cli.usage import Command

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"dualwire {version('dualwire')}")
        raise typer.Exit


@app.callback()
def main(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train controllers that learn about their plant while they control it."""


for _name, _function in (
    ("train", train.train),
    ("sweep", sweep.sweep),
    ("evaluate", judge.evaluate),
    ("report", judge.report),
    ("export", export.export),
    ("identify", identify.identify),
    ("reproduce", examples.reproduce_paper),
    ("gallery", examples.gallery),
):
    # Without a short help, the list of commands cuts a long line short.
    app.command(_name, cls=Command, short_help=_function.__doc__)(_function)
