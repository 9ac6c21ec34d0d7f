"""Controllers that identify their plant while they steer it: wire fitting over beliefs."""

from dualwire import gallery
from dualwire._check import Training
from dualwire._compare import compare
from dualwire._comparison import Comparison, Gap, Verdict
from dualwire._controller import Controller, load
from dualwire._devices import Action, Sensor
from dualwire._distributions import Choice, LogNormal, Normal, Uniform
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
from dualwire._extras import to_gym
from dualwire._plant import Plant
from dualwire._report import plots, report
from dualwire._results import Evaluation, Trajectories
from dualwire._train import train
from dualwire._wires import interpolate

__all__ = [
    "Action",
    "Choice",
    "Comparison",
    "Controller",
    "DualwireError",
    "Estimate",
    "Evaluation",
    "FileError",
    "Gap",
    "InvalidType",
    "InvalidValue",
    "LogNormal",
    "MissingExtra",
    "Normal",
    "Plant",
    "Sensor",
    "Training",
    "TrainingError",
    "TrainingWarning",
    "Trajectories",
    "Uniform",
    "UnknownName",
    "Verdict",
    "compare",
    "evaluate",
    "gallery",
    "interpolate",
    "load",
    "plots",
    "report",
    "to_gym",
    "train",
]
