"""Optional packages."""

import importlib.util
import sys

from dualwire._base.errors import MissingExtra

# The package is named, not our extra: installing that takes the clone or the wheel, which may be gone.
_REQUIREMENTS = {"minari": '"minari[hdf5]"'}
_ON_PYTHON_3_15 = {
    "minari": "On Python 3.15 that compiles h5py, which needs HDF5's headers. On 3.14 it does not.",
    "ray": "Ray has no build for Python 3.15 yet, so use 3.14.",
}


def require(package: str) -> None:
    """Name the command that installs `package`, if it is missing."""
    if importlib.util.find_spec(package) is None:
        message = f"This needs the package {package}. Install it: pip install "
        message += _REQUIREMENTS.get(package, package)
        if sys.version_info >= (3, 15) and package in _ON_PYTHON_3_15:
            message += f"\n{_ON_PYTHON_3_15[package]}"
        raise MissingExtra(message)
