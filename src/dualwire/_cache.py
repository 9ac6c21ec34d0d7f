"""What is kept in the user's cache folder: work that follows from a plant alone, and compiled code."""

import functools
import hashlib
import os
import tempfile
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
import platformdirs

from dualwire import _store
from dualwire._base.errors import DualwireError
from dualwire._plant import fingerprint
from dualwire._plant.plant import Plant

_Saved = tuple[Mapping[str, np.ndarray], dict[str, Any]]

_IN_MEMORY = 4
_recent: dict[Path, Any] = {}

COMPILED_SETTINGS = {
    # JAX lists the whole folder at each write, so a larger bound would slow every new compilation.
    "jax_compilation_cache_max_size": 50_000_000,
    "jax_persistent_cache_min_compile_time_secs": 0.0,
}


def folder() -> Path:
    """The user's cache folder, which may not exist yet."""
    return Path(os.environ.get("DUALWIRE_CACHE") or platformdirs.user_cache_path("dualwire"))


def keep_compiled() -> None:
    """Turn on JAX's compilation cache for the whole process, unless the user has set it up or turned it off.

    Raises `OSError` if the folder cannot be written.
    """
    if jax.config.jax_compilation_cache_dir is not None or not jax.config.jax_enable_compilation_cache:
        return
    path = folder().absolute() / "compiled"
    # Whoever can write here can run code as this user.
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=path).close()
    jax.config.update("jax_compilation_cache_dir", str(path))
    for name, value in COMPILED_SETTINGS.items():
        if name.upper() not in os.environ:
            jax.config.update(name, value)


def kept[T](plant: Plant, make: Callable[[], _Saved], restore: Callable[..., T]) -> T:
    """`restore(*make())`. `make` runs only if no whole file is kept for this plant and this code."""
    path = folder() / f"baselines-{_edition()}-{_store.checksum(*fingerprint.take(plant))[:32]}"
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
    files = sorted(Path(__file__).parent.rglob("*.py"))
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
