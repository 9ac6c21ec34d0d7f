"""A trained network, carried over to go on learning on its own plant or on a changed one."""

import jax
import numpy as np

from dualwire._agent.observer import Observer
from dualwire._agent.q import Start
from dualwire._base.compiling import Compiled
from dualwire._base.errors import InvalidValue
from dualwire._base.numerics import Array
from dualwire._learner.network import Network, Scales, Weights
from dualwire._learner.network_q import NetworkQ, unpack
from dualwire._learner.pilot import Pilot
from dualwire._plant import fingerprint
from dualwire._trials.trial import LONGEST
from dualwire._trials.world import World

_EPISODES, _MOMENTS = 256, 40


def carried_over(
    start: Start, world: World, pilot: Pilot, rng: np.random.Generator
) -> tuple[Network, Weights, Scales, float]:
    """The network for `world`, with weights, scales and a rate that make it act as `start` does.

    Other priors give other coordinates. So both filters follow the same episodes, the old network's inputs
    are regressed on the new one's, and that map is folded into the first layers.
    """
    if not isinstance(start.agent.q, NetworkQ):
        raise InvalidValue(
            "start has learned without a model, so it can go on only from an environment or a log."
        )
    old, (weights, scales, rate) = start.agent.q.network, unpack(start.learned)
    if not fingerprint.differences(world.plant, *fingerprint.take(old.model.plant)):
        return Network(world.features, old.used), weights, scales, rate

    new, fresh = Network(world.features, pilot.used), pilot.scales
    before, after = start.agent.encoder, Observer(world.simulator.model, world.simulator.survey)

    @Compiled
    def follow(theirs: Array, ours: Array, readings: Array) -> tuple[Array, ...]:
        ours = after.overridden(
            after.pack(after.absorb(after.unpack(ours), readings)), before.actions(theirs)
        )
        seen = before.seen(before.unpack(theirs)), after.seen(after.unpack(ours))
        return ours, *(
            network.inputs(own, network.standardise(own, network.features.encode(belief)), t)
            for network, own, (belief, t) in zip((old, new), (scales, fresh), seen, strict=True)
        )

    decisions, pairs = min(world.plant.horizon, LONGEST), []

    def policy(readings: np.ndarray, memories: Array) -> tuple[np.ndarray, Array]:
        theirs, ours = memories or (None, np.tile(after.blank, (len(readings), 1)))
        actions, theirs = start.agent.act(start.learned, readings, theirs)
        ours, *inputs = follow(theirs, ours, readings)
        if rng.random() < _MOMENTS / decisions:
            pairs.append(inputs)
        return actions, (theirs, ours)

    world.simulator.run(policy, _EPISODES, int(rng.integers(2**63)), decisions, lambda *_: None)
    wanted, given = (np.nan_to_num(np.concatenate(side)).clip(-5, 5) for side in zip(*pairs, strict=True))
    count = len(new.used)
    mapping = np.linalg.lstsq(given, wanted, rcond=1e-3)[0]
    linear = np.linalg.lstsq(given[:, : count + 1], wanted[:, : len(old.used)] @ scales.feedback, rcond=1e-3)[
        0
    ]
    weights = {name: mapping @ w if name.endswith("entry") else w for name, w in weights.items()}
    scales = scales._replace(
        centre=fresh.centre,
        spread=fresh.spread,
        action_centre=scales.action_centre + scales.action_spread * linear[count],
        feedback=linear[:count],
        trained=np.stack([given[:, :count].min(axis=0), given[:, :count].max(axis=0)]).astype(
            fresh.trained.dtype
        ),
    )
    return new, jax.tree.map(np.float32, weights), scales, rate
