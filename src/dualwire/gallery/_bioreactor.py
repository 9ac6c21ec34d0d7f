"""A fed-batch bioreactor, with the constants of do-mpc's example (Fiedler and others, 2023)."""

from typing import Any

import jax.numpy as jnp

import dualwire as dw


def bioreactor() -> dw.Plant:
    """Make the most product in one batch, with an unknown yield and feed, under three constraints."""

    def ode(x: Any, u: Any, p: Any) -> dict[str, Any]:
        # The growth rate has a pole just below 0.
        food = jnp.maximum(x.substrate, 0.0)
        growth = 0.02 * food / (0.05 + food + food**2 / 5) * x.biomass
        production, dilution = 0.004 * x.biomass, u.feed / x.volume
        return {
            "biomass": growth - dilution * x.biomass,
            "substrate": dilution * (p.richness - x.substrate) - growth / p.efficiency - production / 1.2,
            "product": production - dilution * x.product,
            "volume": u.feed,
        }

    return dw.Plant(
        states={"biomass": 1.0, "substrate": 0.5, "product": 0.0, "volume": 120.0},
        actions={"feed": (0.0, 0.2)},
        params={"efficiency": dw.Choice([0.3, 0.4, 0.5]), "richness": dw.Choice([180.0, 200.0, 220.0])},
        ode=ode,
        dt=1.0,
        cost=lambda x, u, p: (u.feed - p.last.feed) ** 2 - x.product,
        constraints=lambda x, u, p: {
            "biomass": x.biomass - 3.7,
            "substrate": -0.01 - x.substrate,
            "product": x.product - 3.0,
        },
        horizon=150,
        finite=True,
    )
