"""A plant, packed for a process that may have none of the user's files."""

import dataclasses
import pickle
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle
import jax
import numpy as np

from dualwire._base.errors import InvalidValue
from dualwire._plant import fingerprint
from dualwire._plant.plant import Plant


@dataclasses.dataclass(frozen=True)
class Variant:
    """A plant, and the user's modules that its functions import when they are called."""

    plant: Plant
    modules: Mapping[str, ModuleType] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Parcel:
    """Only plain values, so that what is wrong with a plant shows when it is opened, under its name."""

    name: str
    pickles: tuple[bytes, bytes]
    x64: bool
    fingerprint: tuple[dict[str, Any], dict[str, np.ndarray]]

    @contextmanager
    def open(self) -> Iterator[Plant]:
        """The plant, if it computes here what it computed where it was packed."""
        modules, declaration = self.pickles
        with ExitStack() as stack:
            try:
                with jax.enable_x64(self.x64):
                    stack.enter_context(importable(pickle.loads(modules)))
                    plant = pickle.loads(declaration)
            except Exception as error:
                raise InvalidValue(
                    f"A worker cannot rebuild {self.name!r}: {error}. It needs the packages that the plant "
                    "uses, and your own modules must be imported at the top of the file."
                ) from error
            if found := fingerprint.differences(plant, *self.fingerprint):
                raise InvalidValue(f"On a worker, {self.name!r} is a different plant: {found[0]}.")
            yield plant


def pack(name: str, variant: Variant) -> Parcel:
    """The plant with the code of the user's own modules. Installed packages are only named."""
    with ExitStack() as stack:
        for module in _own_modules():
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            pickles = cloudpickle.dumps(dict(variant.modules)), cloudpickle.dumps(variant.plant)
        except Exception as error:
            raise InvalidValue(
                f"{name!r} cannot be sent to a worker, since its functions refer to something that cannot be "
                f"copied: {error}"
            ) from error
    with importable(variant.modules):
        return Parcel(name, pickles, jax.config.jax_enable_x64, fingerprint.take(variant.plant))


@contextmanager
def importable(modules: Mapping[str, ModuleType]) -> Iterator[None]:
    """Let `import` find `modules` until the block ends. Another variant may have others of the same names."""
    hidden = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(hidden)


def _own_modules() -> Iterator[ModuleType]:
    """The imported modules that are not installed, and that the user has not told cloudpickle about."""
    registered = cloudpickle.list_registry_pickle_by_value()
    for name, module in list(sys.modules.items()):
        top = name.partition(".")[0]
        if type(module) is not ModuleType or top == "dualwire" or top in sys.stdlib_module_names:
            continue
        file = Path(vars(module).get("__file__") or "")
        installed = {"site-packages", "dist-packages"} & set(file.parts)
        if file.suffix == ".py" and not installed and module.__name__ == name and name not in registered:
            yield module
