# The public names. Both type checkers and __init__.py read this file, and the latter needs relative imports.

from . import gallery
from ._base.errors import (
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
from ._base.wires import interpolate
from ._belief.estimates import Estimate
from ._compare import compare
from ._controller import Controller, load
from ._distributions import Bounded, Choice, LogNormal, Normal, Uniform
from ._evaluate import evaluate
from ._export import Footprint, Shrunk, export_c, export_onnx, shrink
from ._gym import to_gym
from ._identify import Identification, identify
from ._judging.comparison import Comparison, Gap, Verdict
from ._logs.log import Log
from ._logs.read import read_log
from ._plant.devices import Action, Sensor
from ._plant.plant import Plant
from ._python_control import from_control, to_control
from ._report import plots, report
from ._sweep.result import Run, Score, Sweep
from ._sweep.sweep import sweep
from ._train import train
from ._trials.results import Evaluation, Trajectories
from ._trials.training import Training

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
