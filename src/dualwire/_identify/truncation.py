"""The moments of a Gaussian within a box, by expectation propagation (Minka, 2001)."""

from typing import NamedTuple

import numpy as np
from scipy import linalg

_SWEEPS = 40
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)
_DEPTH = 30.0
"""A density counts down to this far below its peak, in its logarithm."""
_LEAST = 1e-9


class Gaussian(NamedTuple):
    """A mean and a covariance."""

    mean: np.ndarray
    covariance: np.ndarray

    @property
    def sd(self) -> np.ndarray:
        return np.asarray(np.sqrt(np.diag(self.covariance)))


def solve(rows: np.ndarray) -> Gaussian:
    """The Gaussian of least squares on these rows of slopes, with their errors as a last column."""
    root = np.linalg.qr(rows, mode="r")[: rows.shape[1] - 1]
    inverse = linalg.solve_triangular(root[:, :-1], np.eye(len(root)))
    return Gaussian(-inverse @ root[:, -1], inverse @ inverse.T)


def truncated(rows: np.ndarray, low: np.ndarray, high: np.ndarray) -> Gaussian:
    """`solve` within bounds. The rows need say nothing of a variable that is bounded on both sides."""
    bounded = np.flatnonzero(np.isfinite(low) | np.isfinite(high))
    precision = np.maximum(12 / (high - low)[bounded] ** 2, _LEAST)
    pull = precision * np.nan_to_num((low + high)[bounded] / 2, posinf=0.0, neginf=0.0)

    def current() -> Gaussian:
        root = np.sqrt(precision)
        return solve(
            np.vstack([rows, np.column_stack([root[:, None] * np.eye(len(low))[bounded], -pull / root])])
        )

    for _ in range(_SWEEPS if len(bounded) else 0):
        found = current()
        mean, variance = found.mean[bounded], found.sd[bounded] ** 2
        # About the present mean, so that nothing large is subtracted.
        rest, slope = np.maximum(1 / variance - precision, _LEAST), precision * mean - pull
        shift, spread = _moments(rest, slope, low[bounded] - mean, high[bounded] - mean)
        wanted = np.maximum(1 / spread - rest, _LEAST)
        precision, pull = (
            (precision + wanted) / 2,
            (pull + wanted * mean + shift * (rest + wanted) - slope) / 2,
        )
    return current()


def _moments(
    precision: np.ndarray, slope: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The means and variances of the densities exp(slope x - precision x² / 2) between the bounds."""
    peak = np.clip(slope / precision, low, high)
    tilt = slope - precision * peak
    reach = 2 * _DEPTH / (abs(tilt) + np.sqrt(tilt**2 + 2 * _DEPTH * precision))
    first, last = np.maximum(low - peak, -reach), np.minimum(high - peak, reach)
    x = first + (last - first) * (_NODES[:, None] + 1) / 2
    weights = _WEIGHTS[:, None] * np.exp(tilt * x - precision * x**2 / 2)
    mean = np.average(x, axis=0, weights=weights)
    return peak + mean, np.average((x - mean) ** 2, axis=0, weights=weights)
