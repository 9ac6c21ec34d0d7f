"""Optional packages."""

import importlib.util

from dualwire._base.errors import MissingExtra


def require(package: str) -> None:
    """Name the command that installs `package`, if it is missing."""
    if importlib.util.find_spec(package) is None:
        raise MissingExtra(f"This needs the package {package}. Install it: pip install {package}")
