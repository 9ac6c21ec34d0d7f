"""Text files that are written whole or not at all."""

from pathlib import Path

from dualwire._store import StrPath, _replace, _reporting, _target


def write_whole(path: StrPath, text: str) -> None:
    """Replace the file at `path` with `text`. A failure leaves an old file as it was."""
    with _reporting("write", Path(path)):
        _replace(_target(Path(path)), text.encode(errors="replace"))
