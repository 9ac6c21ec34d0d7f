"""Equations 4 to 10 of Baird and Klopf (1993), and the decorrelation that their section 4 ends with.

As in the report, an estimate E is a reward to go, so higher is better. Each function handles one query.
"""

from typing import NamedTuple

import jax.numpy as jnp

from dualwire._base.numerics import Array

_CONSTANT = 1e-7
"""A signal that varies by less than this share of its mean is constant, but for rounding."""
_COLLINEAR = 1e-2
"""The least eigenvalue that the correlations count as having, so that no direction grows over tenfold."""


def weights(state: Array, wire_actions: Array, states: Array, actions: Array, beta: Array) -> Array:
    """Equation 4: d (wire, point), of each stored point for each wire's own action projected to `state`."""
    apart = jnp.sum((states - state) ** 2, axis=-1)
    return 1 / (apart + jnp.sum((wire_actions[:, None] - actions) ** 2, axis=-1) + beta)


class Regression(NamedTuple):
    """A weighted line through the estimates for each wire, fitted along each action on its own."""

    estimate: Array
    """Equation 5, (wire,)."""
    action: Array
    """Equation 6, (wire, action)."""
    slope: Array
    """Equation 8, (wire, action)."""


def regress(d: Array, actions: Array, estimates: Array, ridge: Array) -> Regression:
    """Equations 5 to 8. Equation 7 is taken about the means, which spares a difference of large numbers."""
    share = d / d.sum(axis=1, keepdims=True)
    estimate, action = share @ estimates, share @ actions
    offset = actions.T - action[..., None]
    covariance = jnp.sum((share * (estimates - estimate[:, None]))[:, None] * offset, axis=-1)
    variance = jnp.sum(share[:, None] * offset**2, axis=-1)
    return Regression(estimate, action, covariance / (variance + ridge))


def uphill(line: Regression, alpha: Array) -> Array:
    """Equation 9: the wires' actions (wire, action)."""
    return line.action + alpha * line.slope


def height(line: Regression, wire_actions: Array) -> Array:
    """The lines' heights (wire,) at these actions. At those of equation 9, this is equation 10."""
    return line.estimate + jnp.sum(line.slope * (wire_actions - line.action), axis=1)


class Frame(NamedTuple):
    """An affine map under which the stored states and actions have unit variance and no covariance.

    States never mix with actions on their way in, so a query needs only its state. An action becomes its
    departure from the linear feedback that best explains the data.
    """

    state_mean: Array
    state_map: Array
    action_mean: Array
    feedback: Array
    action_map: Array
    action_unmap: Array

    def state(self, x: Array) -> Array:
        """States in the frame."""
        return (x - self.state_mean) @ self.state_map

    def action(self, state: Array, u: Array) -> Array:
        """Actions in the frame, at a `state` that is in it already."""
        return (u - self.action_mean - state @ self.feedback) @ self.action_map

    def plant_action(self, state: Array, action: Array) -> Array:
        """The inverse of `action`."""
        return action @ self.action_unmap + self.action_mean + state @ self.feedback


def fit_frame(x: Array, u: Array, share: Array, decorrelate: bool) -> Frame:
    """The frame of points (point, signal) whose `share`s sum to 1. Without `decorrelate` it only scales."""
    state_mean, action_mean = share @ x, share @ u
    state_map, _ = _whitening(x - state_mean, state_mean, share, decorrelate)
    z, departure = (x - state_mean) @ state_map, u - action_mean
    feedback = jnp.zeros((x.shape[1], u.shape[1]))
    if decorrelate:
        feedback = jnp.linalg.solve((z.T * share) @ z + 1e-9 * jnp.eye(len(z.T)), (z.T * share) @ departure)
    maps = _whitening(departure - z @ feedback, action_mean, share, decorrelate)
    return Frame(state_mean, state_map, action_mean, feedback, *maps)


def _whitening(centred: Array, mean: Array, share: Array, decorrelate: bool) -> tuple[Array, Array]:
    """The map to unit variance, and its inverse. Constant signals map to 0."""
    sd = jnp.sqrt(share @ centred**2)
    scale = jnp.where(sd > _CONSTANT * jnp.abs(mean), 1 / sd, 0.0)
    if not decorrelate:
        return jnp.diag(scale), jnp.diag(sd)
    scaled = centred * scale
    variances, axes = jnp.linalg.eigh((scaled.T * share) @ scaled)
    roots = jnp.sqrt(jnp.maximum(variances, _COLLINEAR))
    return scale[:, None] * (axes / roots) @ axes.T, (axes * roots) @ axes.T * sd
