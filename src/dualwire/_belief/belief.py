"""What a filter knows."""

from typing import NamedTuple

from dualwire._base.numerics import Array


class Belief(NamedTuple):
    """A mixture of Gaussians over the variables, which are laid out in independent blocks."""

    mean: Array
    """(row, block, hypothesis, *batch)"""
    root: Array
    """(row, block, column, hypothesis, *batch), lower triangular"""
    log_weight: Array
    """(hypothesis, *batch)"""
    known: Array
    """(row, *batch): the setpoints, past actions and clock."""
