"""Files that are written whole or not at all."""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from dualwire._base.errors import FileError, InvalidType, InvalidValue, brief

type StrPath = str | os.PathLike[str]


def write_whole(path: StrPath, content: str | bytes) -> None:
    """Replace the file at `path` with `content`. A failure leaves an old file as it was."""
    write_together({as_path(path): content})


def write_together(contents: Mapping[Path, str | bytes]) -> None:
    """Replace files that belong together. None is replaced until all the new ones are on the disk."""
    staged: list[tuple[Path, Path, Path]] = []
    try:
        for path, content in contents.items():
            with reporting("write", path):
                target = _target(path)
                # tempfile would make a file that only its owner can read.
                temporary = target.with_name(f".dualwire-{secrets.token_hex(8)}.tmp")
                staged.append((path, temporary, target))
                _fill(
                    temporary,
                    target,
                    content.encode(errors="replace") if isinstance(content, str) else content,
                )
        for path, temporary, target in staged:
            with reporting("write", path):
                temporary.replace(target)
    finally:
        for _, temporary, _ in staged:
            with suppress(OSError):
                temporary.unlink()


def make_folder(folder: Path) -> None:
    """Make `folder` and its parents, unless they are there."""
    with reporting("make the folder", folder):
        folder.mkdir(parents=True, exist_ok=True)


def check_writable(path: StrPath) -> None:
    """Raise now what `write_whole` would raise later for this path. Nothing is changed or left behind."""
    path = as_path(path)
    with reporting("write", path):
        tempfile.TemporaryFile(dir=_target(path).parent).close()


def check_folder(folder: Path) -> None:
    """Raise unless `folder` can be written into, or made. Nothing is changed or left behind."""
    with reporting("write into", folder):
        for nearest in (folder, *folder.parents):
            with suppress(FileNotFoundError, NotADirectoryError):
                nearest.lstat()
                break
        if not nearest.is_dir():
            raise OSError(f"{'it' if nearest == folder else nearest} is not a folder")
        tempfile.TemporaryFile(dir=nearest).close()


def check_regular(path: Path) -> None:
    """Refuse what is there but is no file. Opening a pipe would wait for ever."""
    if path.exists() and not path.is_file():
        raise OSError("it is a folder" if path.is_dir() else "it is not a regular file")


def as_path(path: StrPath) -> Path:
    """`path`, if it is one."""
    if not isinstance(path, str | os.PathLike):
        raise InvalidType(f"path must be a string or a Path, but got {brief(path)}.")
    if "\0" in str(path):
        raise InvalidValue(f"A path cannot hold a null character, but got {brief(path)}.")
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
    check_regular(target)
    if not os.access(target, os.W_OK):
        raise OSError(os.strerror(errno.EACCES))
    return target


def _fill(temporary: Path, target: Path, data: bytes) -> None:
    with temporary.open("xb") as file:
        if target.exists():
            shutil.copymode(target, temporary)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
