"""The controller for other machines. Both targets are translated from the trace of its one step.

`interpreter` turns the trace into a program (`nodes`), by way of `graph` and the rules in `moves`,
`arithmetic` and `expansions`. `kernels`, `c_loops` and `c_source` write a program as C, and `onnx_graph` as
ONNX.
"""

from dualwire._export.c import export_c
from dualwire._export.footprint import Footprint
from dualwire._export.onnx_model import export_onnx
from dualwire._export.shrinking import Shrunk, shrink

__all__ = ["Footprint", "Shrunk", "export_c", "export_onnx", "shrink"]
