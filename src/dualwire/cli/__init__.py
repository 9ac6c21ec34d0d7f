"""The `dualwire` command.

So that help is quick, these modules import nothing heavy at the top. They reach the library through `dw`,
whose names are lazy, or import inside a function.
"""

from typing import Annotated

import typer

from dualwire.cli import examples, export, identify, judge, sweep, train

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


app.command()(train.train)
app.command()(sweep.sweep)
app.command()(judge.evaluate)
app.command()(judge.report)
app.command()(export.export)
app.command()(identify.identify)
app.command("reproduce")(examples.reproduce_paper)
app.command()(examples.gallery)
