"""Logged runs. pandas, pyarrow and Minari are imported only when a source needs them."""

from dualwire._logs.log import Log
from dualwire._logs.read import read_log

__all__ = ["Log", "read_log"]
