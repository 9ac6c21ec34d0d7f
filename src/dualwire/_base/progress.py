"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Show = Callable[[str, float | None], None]
"""Takes a text, and the share that is done if that is known."""


@contextmanager
def progress_bar(shown: bool) -> Iterator[Show]:
    """The function that updates the bar."""
    console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)
    text = TextColumn("{task.description}", markup=False)
    columns = text, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, disable=not shown, redirect_stdout=False) as bar:
        task = bar.add_task("", total=None)
        yield lambda text, done: bar.update(
            task, description=text, completed=done, total=None if done is None else 1
        )
