"""Controllers that identify their plant while they steer it: wire fitting over beliefs."""

from dualwire import gallery
from dualwire._compare import compare
from dualwire._comparison import Comparison, Gap, Verdict
from dualwire._controller import Controller, load
from dualwire._devices import Action, Sensor
from dualwire._distributions import Bounded, Choice, LogNormal, Normal, Uniform
from dualwire._errors import (
    DualwireError,
    FileError,
    InvalidType,
    InvalidValue,
    MissingExtra,
    TrainingError,
    TrainingWarning,
    UnknownName,
)
from dualwire._estimates import Estimate
from dualwire._evaluate import evaluate
from dualwire._export import Footprint, Shrunk, export_c, export_onnx, shrink
from dualwire._extras import to_gym
from dualwire._identify import Identification, identify
from dualwire._logs import Log, read_log
from dualwire._plant import Plant
from dualwire._python_control import from_control, to_control
from dualwire._report import plots, report
from dualwire._results import Evaluation, Trajectories
from dualwire._train import train
from dualwire._training import Training
from dualwire._wires import interpolate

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
    "InvalidType",
    "InvalidValue",
    "Log",
    "LogNormal",
    "MissingExtra",
    "Normal",
    "Plant",
    "Sensor",
    "Shrunk",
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
    "to_control",
    "to_gym",
    "train",
]
