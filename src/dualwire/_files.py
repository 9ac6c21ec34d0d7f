"""Files that are written whole or not at all."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dualwire._errors import FileError, InvalidType, brief

type StrPath = str | os.PathLike[str]


def write_whole(path: StrPath, content: str | bytes) -> None:
    """Replace the file at `path` with `content`. A failure leaves an old file as it was."""
    path = as_path(path)
    with reporting("write", path):
        _replace(_target(path), content.encode(errors="replace") if isinstance(content, str) else content)


def check_writable(path: StrPath) -> None:
    """Raise now what `write_whole` would raise later for this path. Nothing is changed or left behind."""
    path = as_path(path)
    with reporting("write", path):
        tempfile.TemporaryFile(dir=_target(path).parent).close()


def as_path(path: StrPath) -> Path:
    """`path`, if it is one."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidType(f"path must be a string or a Path, but got {brief(path)}.")
    return Path(path)


@contextmanager
def reporting(verb: str, path: Path) -> Iterator[None]:
    """Turn an `OSError` into a `FileError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise FileError(f"Cannot {verb} {path}: {error.strerror or error}.") from error


def _target(path: Path) -> Path:
    """The file that `path` leads to through any links, if a new one may take its place."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise OSError(f"there is no folder {target.parent}")
    try:
        target.stat()
    except FileNotFoundError:
        return target
    if not target.is_file():
        raise OSError("it is a folder" if target.is_dir() else "it is not a regular file")
    if not os.access(target, os.W_OK):
        raise OSError(os.strerror(errno.EACCES))
    return target


def _replace(target: Path, data: bytes) -> None:
    # tempfile would make a file that only its owner can read.
    temporary = target.with_name(f".dualwire-{secrets.token_hex(8)}.tmp")
    try:
        with temporary.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
