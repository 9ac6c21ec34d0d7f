"""A plant on which a controller has to probe."""

import jax.numpy as jnp

import dualwire as dw


def unknown_gain(channels: int = 1) -> dw.Plant:
    """Hold a noisy output at 0 through a gain of unknown size and sign.

    Each channel follows y' = y + gain·u + noise, with a gain of its own, and the cost is the mean over
    the channels. The best estimate of a gain starts at 0, so a controller that trusts its estimate
    never acts and never learns: it pays about 433, where one that probes can reach about 84.
    """
    if not isinstance(channels, int | jnp.integer):
        raise dw.InvalidType(f"channels must be a whole number, not {channels!r}")
    if channels < 1:
        raise dw.InvalidValue(f"channels must be at least 1, not {channels}")

    return dw.Plant(
        states={f"y{i}": 0.0 for i in range(channels)},
        actions={f"u{i}": (-3.0, 3.0) for i in range(channels)},
        params={f"gain{i}": dw.Normal(0.0, 1.0) for i in range(channels)},
        step=lambda y, u, gain: jnp.asarray(y) + jnp.asarray(gain) * jnp.asarray(u),
        process_noise={f"y{i}": 1.0 for i in range(channels)},
        cost=lambda y, u, gain: jnp.mean(jnp.asarray(y) ** 2 + 0.1 * jnp.asarray(u) ** 2),
        horizon=30,
        finite=True,
    )
