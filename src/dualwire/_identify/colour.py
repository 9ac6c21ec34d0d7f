"""How much less a log says than it seems to, when the errors of its fit are correlated.

A cosine transform leaves stationary errors nearly independent, each with the variance of its frequency. The
spectrum of each reading is taken to be white, or white plus a low-pass part. It is found by restricted
maximum likelihood, since a fit absorbs just those slow errors that mislead it most.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, special

_BANDS = 60
_CORNERS, _RATIOS = 14, 10.0 ** np.arange(0, 8.5, 0.5)
"""The spectra that are tried: how many corner frequencies, and the heights of the low-pass part."""
_EVIDENCE = 4.0
"""The gain in log likelihood over white errors that shows a correlation."""


class Widened(NamedTuple):
    """A likelihood that is as wide as its errors call for."""

    root: np.ndarray
    """Rows of slopes, with their errors as a last column."""
    power: float
    """The highest variance of any frequency, where that of white errors of the expected size is 1."""
    correlated: np.ndarray
    """For each reading, whether its errors are."""


def widen(rows: np.ndarray, readings: np.ndarray, count: int, prior: np.ndarray) -> Widened:
    """The likelihood of `Problem.rows`, with the sandwich covariance where that is the wider.

    `readings` says which of `count` readings each row belongs to. `prior` is a root of the prior's precision.
    """
    size = np.linalg.norm(np.vstack([*rows[..., :-1], prior]), axis=0)
    basis, strength, axes = np.linalg.svd(np.vstack([*rows[..., :-1]]) / size, full_matrices=False)
    kept = strength > 1e-9 * strength.max()
    basis, slopes = basis[:, kept], strength[kept, None] * axes[kept] * size

    longest = np.bincount(readings).max()
    scores, errors = np.zeros((count, longest, basis.shape[1])), np.zeros((count, longest))
    power, correlated = 1.0, np.zeros(count, bool)
    for at in np.unique(readings):
        # With its gaps closed up, a reading still has its k-th term at k half cycles in the log.
        mine = np.flatnonzero(readings == at)
        terms = fft.dct(rows[0, mine], axis=0, norm="ortho")
        spectrum, correlated[at] = _spectrum(terms / np.append(size, 1), prior / size)
        scores[at, : len(mine)] = np.sqrt(spectrum)[:, None] * fft.dct(basis[mine], axis=0, norm="ortho")
        errors[at, : len(mine)] = terms[:, -1] / (np.linalg.norm(terms[:, -1]) or 1.0)
        power = max(power, spectrum.max())

    alike = errors @ errors.T
    alike = np.where(np.eye(count), 1.0, np.where(abs(alike) > 3 / np.sqrt(longest), alike, 0.0))
    spread = np.tensordot(scores, np.tensordot(alike, scores, 1), ([0, 1], [0, 1]))
    factors, turn = np.linalg.eigh(spread + basis[len(readings) :].T @ basis[len(readings) :])
    shrink = turn.T / np.sqrt(np.maximum(factors, 1.0))[:, None]
    return Widened(shrink @ np.column_stack([slopes, basis.T @ rows[..., -1].ravel()]), power, correlated)


def _spectrum(terms: np.ndarray, prior: np.ndarray) -> tuple[np.ndarray, bool]:
    """The expected variance of the last column at each frequency, and whether that is other than flat."""
    count = len(terms)
    edges = np.unique(np.round(np.geomspace(1, count + 1, _BANDS)).astype(int)) - 1
    widths, frequency = np.diff(edges), (edges[:-1] + edges[1:]) / 2
    # A shorter basis for the same problem keeps the products below well conditioned.
    basis = np.linalg.qr(np.vstack([terms[:, :-1], prior]))[0]
    joint = np.column_stack([basis[:count], terms[:, -1]])
    products = np.array([band.T @ band for band in np.split(joint, edges[1:-1])])
    precision = basis[count:].T @ basis[count:]

    corners = np.geomspace(1, count, _CORNERS)[:, None]
    chord = 2 * count / np.pi * np.sin(np.pi * frequency / (2 * count))
    lowpass = np.concatenate([(1 + (chord / corners) ** 2) ** -order for order in (1, 2)])
    shapes = np.vstack([np.ones(len(widths)), *(1 + _RATIOS[:, None, None] * lowpass)])
    weighted = np.tensordot(1 / shapes, products, 1)
    level = np.maximum(weighted[:, -1, -1] / count, 1e-12)
    for _ in range(3):
        total = weighted[:, :-1, :-1] + level[:, None, None] * precision
        inverse = np.linalg.inv(total)
        shift = np.einsum("sij,sj->si", inverse, weighted[:, :-1, -1])
        left = weighted[:, -1, -1] - (shift * weighted[:, :-1, -1]).sum(axis=1)
        cost = count * np.log(level) + np.log(shapes) @ widths + left / level
        cost += np.linalg.slogdet(total / level[:, None, None])[1]
        freedom = count - np.einsum("sij,sji->s", inverse, weighted[:, :-1, :-1])
        left -= level * np.einsum("si,ij,sj->s", shift, precision, shift)
        level = np.maximum(left / np.maximum(freedom, 1), 1e-12)

    # The mean of a variance that is estimated from few errors is above its estimate.
    spectra = shapes * (level * np.maximum(freedom, 3) / np.maximum(freedom - 2, 1))[:, None]
    correlated = bool(cost[0] - cost.min() > 2 * _EVIDENCE)
    return np.repeat(special.softmax(-cost / 2) @ spectra if correlated else spectra[0], widths), correlated
