"""Work that follows from a plant alone, kept in this process and in the user's cache folder."""

import functools
import hashlib
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from dualwire import _fingerprint, _store
from dualwire._errors import DualwireError
from dualwire._plant import Plant

_Saved = tuple[Mapping[str, np.ndarray], dict[str, Any]]

_IN_MEMORY = 4
_recent: dict[Path, Any] = {}


def kept[T](plant: Plant, make: Callable[[], _Saved], restore: Callable[..., T]) -> T:
    """`restore(*make())`. `make` runs only if no whole file is kept for this plant and this code."""
    folder = Path(os.environ.get("DUALWIRE_CACHE") or platformdirs.user_cache_path("dualwire"))
    path = folder / f"baselines-{_edition()}-{_store.checksum(*_fingerprint.take(plant))[:32]}"
    found: T = _recent.pop(path, None) or restore(
        *_saved(path.with_name(f"{path.name}.safetensors"), plant, make)
    )
    _recent[path] = found
    for old in list(_recent)[:-_IN_MEMORY]:
        _recent.pop(old, None)
    return found


@functools.cache
def _edition() -> str:
    """A digest of the code, which may change while its version number does not."""
    files = sorted(Path(__file__).parent.glob("_*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:8]


def _saved(path: Path, plant: Plant, make: Callable[[], _Saved]) -> _Saved:
    try:
        return _store.read(path, plant)
    except DualwireError:
        made = make()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        _store.write(path, plant, *made)
    except OSError as error:
        advice = "Set DUALWIRE_CACHE to a folder that can be written."
        warnings.warn(f"The baselines could not be kept for next time ({error}). {advice}", stacklevel=1)
    return made
