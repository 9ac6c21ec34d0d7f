"""A plant on which a controller has to make a detour."""

import dualwire as dw


def beacon() -> dw.Plant:
    """Reach a goal that can be read well only near a beacon, away from the start.

    The hint is the goal plus noise, which grows with the square of the distance from the beacon at
    position 3. Heading for the running estimate costs about 146. Going to the beacon first can reach
    about 44, and knowing the goal 6.66.
    """
    return dw.Plant(
        states={"position": 0.0},
        actions={"move": (-1.0, 1.0)},
        params={"goal": dw.Normal(0.0, 2.0)},
        step=lambda x, u, p: {"position": x.position + u.move},
        sensors=lambda x, p: {"position": x.position, "hint": p.goal},
        sensor_noise=lambda x, p: {"position": 0.0, "hint": 0.2 + 2 * (x.position - 3) ** 2},
        cost=lambda x, u, p: (x.position - p.goal) ** 2 + 0.1 * u.move**2,
        horizon=50,
        finite=True,
    )
