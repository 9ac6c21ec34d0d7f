"""A sweep's folder: VARIANT/seed-N.safetensors for each finished run, and VARIANT/settings.json."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import filelock

from dualwire import _store
from dualwire._base.errors import FileError, InvalidValue
from dualwire._base.files import check_writable, make_folder, reporting, write_whole
from dualwire._sweep.parcel import Variant, importable

_ADVICE = "To sweep afresh, choose another folder or delete {}."


def file_of(folder: Path, name: str, seed: int) -> Path:
    """Where a run is kept."""
    return folder / name / f"seed-{seed}.safetensors"


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and keep other sweeps out of it."""
    make_folder(folder)
    with ExitStack() as stack:
        with reporting("write in", folder):
            try:
                stack.enter_context(filelock.FileLock(folder / ".lock", blocking=False))
            except filelock.Timeout:
                raise OSError("another sweep is using it") from None
        yield


def resume(
    folder: Path, name: str, variant: Variant, settings: Mapping[str, Any], seeds: int
) -> dict[int, bytes]:
    """The runs that are kept, by seed, if they are of this plant and settings, and the rest can be kept."""
    own, record = folder / name, {**settings, "dualwire": version("dualwire")}
    make_folder(own)
    # Runs beyond `seeds` count too, or the folder would come to hold runs of two kinds.
    if found := sorted(own.glob("seed-*.safetensors")):
        _require_settings(own, record)
    else:
        write_whole(own / "settings.json", json.dumps(record, indent=2) + "\n")
    for path in found:
        try:
            with importable(variant.modules):
                _store.read(path, variant.plant)
        except InvalidValue as error:
            raise InvalidValue(f"{error} {_ADVICE.format(own)}") from error

    kept = {}
    for seed in range(seeds):
        if (path := file_of(folder, name, seed)) in found:
            kept[seed] = path.read_bytes()
        else:
            check_writable(path)
    return kept


def _require_settings(own: Path, record: Mapping[str, Any]) -> None:
    path = own / "settings.json"
    try:
        earlier = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        problem = (
            f"{own} holds runs, but {path.name}, which says how they were trained, is missing or damaged"
        )
        raise FileError(f"{problem}. {_ADVICE.format(own)}") from error
    if changes := [
        f"{key} was {_shown(earlier, key)} and is now {_shown(record, key)}"
        for key in {**earlier, **record}
        if earlier.get(key) != record.get(key)
    ]:
        raise InvalidValue(
            f"{own} holds runs with other settings: {'; '.join(changes)}. {_ADVICE.format(own)}"
        )


def _shown(settings: Mapping[str, Any], key: str) -> str:
    return "left out" if settings.get(key) is None else repr(settings[key])
