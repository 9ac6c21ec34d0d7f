# The public names. Both type checkers and __init__.py read this file, and the latter needs relative imports.

from . import gallery
from ._compare import compare
from ._comparison import Comparison, Gap, Verdict
from ._controller import Controller, load
from ._devices import Action, Sensor
from ._distributions import Bounded, Choice, LogNormal, Normal, Uniform
from ._errors import (
    DualwireError,
    FileError,
    Interrupted,
    InvalidType,
    InvalidValue,
    MissingExtra,
    TrainingError,
    TrainingWarning,
    UnknownName,
)
from ._estimates import Estimate
from ._evaluate import evaluate
from ._export import Footprint, Shrunk, export_c, export_onnx, shrink
from ._extras import to_gym
from ._identify import Identification, identify
from ._logs.log import Log
from ._logs.read import read_log
from ._plant import Plant
from ._python_control import from_control, to_control
from ._report import plots, report
from ._results import Evaluation, Trajectories
from ._sweep.result import Run, Score, Sweep
from ._sweep.sweep import sweep
from ._train import train
from ._training import Training
from ._wires import interpolate

__all__ = [
    "Action",
    "Bounded",
    "Choice",
    "Comparison",
    "Controller",
    "DualwireError",
    "Estimate",
    "Evaluation",
    "FileError",
    "Footprint",
    "Gap",
    "Identification",
    "Interrupted",
    "InvalidType",
    "InvalidValue",
    "Log",
    "LogNormal",
    "MissingExtra",
    "Normal",
    "Plant",
    "Run",
    "Score",
    "Sensor",
    "Shrunk",
    "Sweep",
    "Training",
    "TrainingError",
    "TrainingWarning",
    "Trajectories",
    "Uniform",
    "UnknownName",
    "Verdict",
    "compare",
    "evaluate",
    "export_c",
    "export_onnx",
    "from_control",
    "gallery",
    "identify",
    "interpolate",
    "load",
    "plots",
    "read_log",
    "report",
    "shrink",
    "sweep",
    "to_control",
    "to_gym",
    "train",
]
