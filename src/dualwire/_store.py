"""The saved controller: one safetensors file, written whole or not at all, and checked when it is read."""

import hashlib
import json
import math
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from dualwire._base.errors import DualwireError, FileError, InvalidType, InvalidValue, brief
from dualwire._base.files import StrPath, as_path, check_regular, reporting, write_whole
from dualwire._plant import fingerprint
from dualwire._plant.plant import Plant

FORMAT = 1

_KEY = "dualwire"
_CONTROLLER, _PROBE = "controller/", "probe/"
_MOST_DIFFERENCES_SHOWN = 6
_MOST_BYTES = 2_000_000_000

type Contents = tuple[dict[str, np.ndarray], dict[str, Any]]
"""A controller's arrays and its JSON settings."""


def write(
    path: StrPath, plant: Plant | None, arrays: Mapping[str, np.ndarray], settings: Mapping[str, Any]
) -> None:
    """Save what `encode` gives."""
    path, content = as_path(path), encode(plant, arrays, settings)
    _check_size(path, len(content))
    write_whole(path, content)


def read(path: StrPath, plant: Plant | None) -> Contents:
    """What `write` was given, if the file is whole and `plant` is the same."""
    path = as_path(path)
    if not isinstance(plant, Plant | None):
        raise InvalidType(f"plant must be the dw.Plant that was trained on, but got {brief(plant)}.")
    with reporting("read", path):
        check_regular(path)
        with path.open("rb") as file:
            start, size = file.read(64), path.stat().st_size
    # The metadata comes first, so even a file that was cut short shows whether it is one of ours.
    if f'"__metadata__":{{"{_KEY}"'.encode() not in start:
        reason = "dualwire did not write it, or its first bytes are damaged" if start else "it is empty"
        raise FileError(f"{path} is not a saved controller: {reason}.")
    _check_size(path, size)
    with reporting("read", path):
        content = path.read_bytes()
    return decode(content, plant, path)


def encode(plant: Plant | None, arrays: Mapping[str, np.ndarray], settings: Mapping[str, Any]) -> bytes:
    """The file of a controller's arrays and JSON settings, with the fingerprint of its plant."""
    declared, probes = (None, {}) if plant is None else fingerprint.take(plant)
    # safetensors copies an array's memory as it lies, whatever the strides.
    tensors = {
        prefix + name: np.asarray(array, order="C")
        for prefix, group in ((_CONTROLLER, arrays), (_PROBE, probes))
        for name, array in group.items()
    }
    # The checksum is of the values as they will be read back.
    header = json.loads(_json({"format": FORMAT, "plant": declared, "settings": dict(settings)}))
    header["checksum"] = checksum(header, tensors)
    return safetensors.numpy.save(tensors, metadata={_KEY: _json(header)})


def decode(content: bytes, plant: Plant | None, path: StrPath) -> Contents:
    """What `encode` was given, if `content` is whole and `plant` is the same. Messages call it `path`."""
    header, tensors = _parse(content, path)
    with interpreting(path):
        declared, settings = header["plant"], header["settings"]
        if plant is None and declared is not None:
            raise InvalidType(
                f"{path} was trained on a plant, and a file holds no code. Give that plant too."
            )
        if plant is not None and declared is None:
            raise InvalidValue(f"{path} was trained on an environment or a log. Load it without a plant.")
        found = [] if plant is None else fingerprint.differences(plant, declared, under(_PROBE, tensors))
    if found:
        hidden = len(found) - _MOST_DIFFERENCES_SHOWN
        shown = found[:_MOST_DIFFERENCES_SHOWN] + [f"and {hidden} more"] * (hidden > 0)
        raise InvalidValue(
            f"{path} was trained on a different plant: {'; '.join(shown)}. Train again, or load it with the "
            "original plant and try it on this one with dw.evaluate (--on in the command)."
        )
    return under(_CONTROLLER, tensors), settings


@contextmanager
def interpreting(path: StrPath) -> Iterator[None]:
    """Report whatever fails inside under the file's name, as its fault unless the error says otherwise."""
    try:
        yield
    except DualwireError as error:
        if str(path) in str(error):
            raise
        raise type(error)(f"Cannot load {path}: {error}") from error
    except Exception as error:
        cause = textwrap.shorten(f"{type(error).__name__}: {error}", 200)
        raise FileError(
            f"{path} does not hold a controller that this version of dualwire can run ({cause}). If it was "
            "edited, or written by another program, save it again from dualwire."
        ) from error


def _parse(content: bytes, path: StrPath) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        # safetensors gives the metadata only of a file on the disk. It is JSON, after its own length.
        end = 8 + int.from_bytes(content[:8], "little")
        header = json.loads(json.loads(content[8:end])["__metadata__"][_KEY])
        newer = header["format"] > FORMAT
        tensors = {} if newer else dict(sorted(safetensors.numpy.load(content).items()))
        whole = newer or header.pop("checksum", None) == checksum(header, tensors)
    except Exception as error:
        raise FileError(f"{path} is truncated or damaged. Copy it or save it again.") from error

    if newer:
        raise FileError(
            f"{path} is in format {header['format']}, and this version of dualwire reads up to format "
            f"{FORMAT}. Upgrade dualwire to load it."
        )
    if not whole:
        raise FileError(f"{path} is damaged: it does not match its checksum. Copy it or save it again.")
    with interpreting(path):
        for name, array in tensors.items():
            # An empty array takes no room in the file, however long its other axes are.
            if array.dtype.kind not in "biuf" or math.prod(filter(None, array.shape)) > len(content):
                raise ValueError(f"{name} has the type {array.dtype} and the shape {array.shape}")
    return header, tensors


def _check_size(path: Path, size: int) -> None:
    if size > _MOST_BYTES:
        raise FileError(
            f"A saved controller may have {_MOST_BYTES / 1e9:g} GB, but {path} takes {size:,} bytes."
        )


def under(prefix: str, tensors: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The arrays whose names begin with `prefix`, without it."""
    return {name.removeprefix(prefix): array for name, array in tensors.items() if name.startswith(prefix)}


def _json(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), default=lambda array: array.tolist())


def checksum(header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> str:
    """A digest of JSON values and arrays."""
    digest = hashlib.sha256(_json(header).encode())
    for name, array in sorted(tensors.items()):
        digest.update(_json([name, array.dtype.name, array.shape]).encode())
        digest.update(array.astype(array.dtype.newbyteorder("<")).tobytes())
    return digest.hexdigest()
