"""The report's sections after the verdict, in their order. Each is a function of the evidence alone."""

import numpy as np

from dualwire._report.evidence import Evidence
from dualwire._report.parts import Section
from dualwire._report.sections.beliefs import beliefs, calibration
from dualwire._report.sections.costs import comparison, hard_cases
from dualwire._report.sections.declared import declared
from dualwire._report.sections.learning import learning, q
from dualwire._report.sections.outside import outside
from dualwire._report.sections.safety import safety
from dualwire._report.sections.signals import signals

_ORDER = (comparison, signals, beliefs, hard_cases, safety, outside, calibration, learning, q, declared)


@np.errstate(all="ignore")
def compose(evidence: Evidence) -> list[Section]:
    """All of them. A plant that runs away gives gaps in the plots, and no warnings."""
    return [section(evidence) for section in _ORDER]
