"""Turn the command's PLANT argument into a plant, an environment or a log."""

from __future__ import annotations  # or dataclass would import dw.Plant

import re
import runpy
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import dualwire as dw
from dualwire._base.errors import DualwireError, FileError, InvalidType, InvalidValue, unknown_name

_DEFAULT_VARIABLE = "plant"
_TEXT_LOGS = (".csv", ".tsv", ".txt", ".dat", ".log")


@dataclass(frozen=True)
class Resolved:
    """What PLANT stands for, a short name for it, and the user's file that holds it, if there is one."""

    subject: dw.Plant | str | Path
    """A plant, the id of an environment, or the place of a log."""
    name: str
    source: Path | None

    @property
    def plant(self) -> dw.Plant:
        if not isinstance(self.subject, dw.Plant):
            raise InvalidValue(f"This needs a declared plant, and {self.name} is an environment or a log.")
        return self.subject


@contextmanager
def resolve(argument: str) -> Iterator[Resolved]:
    """The plant that a gallery name, `file.py` or `file.py:name` stands for, or an environment or a log.

    The file's folder is on the import path until the block ends, since the plant's functions may
    import its siblings when they are called.
    """
    from dualwire._logs.table import PARQUET

    if argument in dw.gallery.PLANTS:
        yield Resolved(dw.gallery.PLANTS[argument](), argument, None)
        return

    kind, _, rest = argument.partition(":")
    if kind in ("gym", "minari") and rest:
        yield Resolved(rest if kind == "gym" else Path(rest), re.sub(r"[^\w.-]", "-", rest), None)
        return
    if Path(argument).suffix.lower() in _TEXT_LOGS + PARQUET:
        yield Resolved(Path(argument), Path(argument).stem, Path(argument))
        return

    path, variable = _split(argument)
    if not path.is_file():
        raise FileError(f"There is no file {path}.")
    folder = path.resolve().parent
    import_path = list(sys.path)
    sys.path.insert(0, str(folder))
    try:
        with _own_siblings(folder):
            plant = _plant_in(path, variable)
        yield Resolved(plant, path.stem if variable == _DEFAULT_VARIABLE else variable, path)
    finally:
        sys.path[:] = import_path


def late_imports(found: Resolved) -> dict[str, ModuleType]:
    """The siblings that the plant's functions import when they are called. Ask inside `resolve`'s block."""
    if found.source is None:
        return {}
    with _own_siblings(found.source.resolve().parent) as siblings:
        found.plant.replace()  # Declaring a plant calls its functions.
    return siblings


def _split(argument: str) -> tuple[Path, str]:
    if argument.endswith(".py"):
        return Path(argument), _DEFAULT_VARIABLE
    file, _, variable = argument.rpartition(":")
    if file.endswith(".py") and variable:
        return Path(file), variable
    gallery = list(dw.gallery.PLANTS)
    if argument.replace("-", "_").isidentifier():
        raise unknown_name("gallery plant", argument, gallery)
    raise InvalidValue(
        f"PLANT must be a gallery name ({', '.join(gallery)}), file.py or file.py:name, not {argument!r}. "
        "It may also be gym:ID, minari:ID, or a log such as file.csv."
    )


def _plant_in(path: Path, variable: str) -> dw.Plant:
    with _located_errors(path):
        variables = runpy.run_path(str(path), run_name="dualwire_plant")

    if variable not in variables:
        plants = [f"{path}:{name}" for name, value in variables.items() if isinstance(value, dw.Plant)]
        advice = f"Try {' or '.join(plants)}" if plants else f"Name a plant or a function, as in {path}:NAME"
        raise InvalidValue(f"{path} does not define {variable!r}. {advice}.")

    value, verb = variables[variable], "is"
    if not isinstance(value, dw.Plant) and callable(value):
        with _located_errors(path, f"calling {variable}() with no arguments"):
            value, verb = value(), "returns"
    if not isinstance(value, dw.Plant):
        raise InvalidType(
            f"{variable!r} in {path} must be a dw.Plant, or a function of no arguments that returns one, "
            f"but it {verb} a value of type {type(value).__name__}."
        )
    return value


@contextmanager
def _located_errors(path: Path, doing: str = "running it") -> Iterator[None]:
    """Report whatever the user's code raises as bad input, at the last line of theirs that ran."""
    try:
        yield
    except (Exception, SystemExit) as error:
        folder = path.resolve().parent
        place, message = f"{path}, {doing}", str(error)
        for frame in traceback.extract_tb(error.__traceback__):
            if Path(frame.filename).resolve().parent == folder and Path(frame.filename).is_file():
                place = f"{frame.filename}, line {frame.lineno}"
        if isinstance(error, SyntaxError) and error.filename:
            place, message = f"{error.filename}, line {error.lineno}", error.msg
        if not isinstance(error, DualwireError):
            message = f"{type(error).__name__}: {message}" if message else type(error).__name__
        raise InvalidValue(f"{place}: {message}") from error


@contextmanager
def _own_siblings(folder: Path) -> Iterator[dict[str, ModuleType]]:
    """Forget the modules imported from `folder`, so that a plant elsewhere gets its own of the same name.

    Once the block has ended, they are in the mapping that it was given.
    """
    before = set(sys.modules)
    forgotten: dict[str, ModuleType] = {}
    try:
        yield forgotten
    finally:
        for name in set(sys.modules) - before:
            top = folder / name.partition(".")[0]
            file = Path(getattr(sys.modules[name], "__file__", None) or "")
            if file == top.with_suffix(".py") or file.is_relative_to(top):
                forgotten[name] = sys.modules.pop(name)
