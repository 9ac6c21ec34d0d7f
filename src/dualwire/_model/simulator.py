"""Episodes of the true plant, in closed loop with any policy."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from dualwire._base.compiling import Compiled, held
from dualwire._base.numerics import Array
from dualwire._model.chance import Chance
from dualwire._model.survey import Survey

Policy = Callable[[np.ndarray, Any], tuple[np.ndarray, Any]]
"""From readings (episode, reading) and a memory, None at first, to actions (episode, action) and a memory."""


class Outcome(NamedTuple):
    """What one decision leads to. The last axis is the episode."""

    z: Array
    picks: Array
    action: Array
    """Within its bounds and slew limits."""
    cost: Array
    """With the failure cost or the final cost, if it fell due."""
    constraints: Array
    failing: Array


class Decision(NamedTuple):
    """One decision of every episode. The last axis is the episode."""

    z: np.ndarray
    picks: np.ndarray
    reading: np.ndarray
    """With the setpoints."""
    action: np.ndarray
    cost: np.ndarray
    """It is 0 once the episode has failed."""
    constraints: np.ndarray
    """They are NaN once the episode has failed."""
    running: np.ndarray
    """Whether the episode had not failed before this decision."""
    failed: np.ndarray
    """Whether it has failed by the end of it."""


class Simulator:
    """Runs one plant. The draws depend on the seed alone, so policies can be compared on equal terms."""

    def __init__(self, chance: Chance, survey: Survey) -> None:
        self.model, self.chance, self.survey = chance.model, chance, survey
        self.noises = self.model.size + chance.switches
        """How many normals `advance` takes."""
        self._advance, self._measure = Compiled(self.advance), Compiled(chance.measure)

    def advance(self, z: Array, picks: Array, action: Array, normals: Array, t: Array) -> Outcome:
        """Decision `t`."""
        model = self.model
        action = model.known.allowed(z[model.count :], action)
        moved = self.chance.disturb(model.move(z, picks, action, self.survey.substeps), normals[: model.size])
        failing = model.outside(moved)
        final = jnp.where(t + 1 == model.plant.horizon, model.final_cost(moved, picks), 0.0)
        cost = model.cost(z, picks, action) + jnp.where(failing, held(self.survey.failure_cost), final)
        after = self.chance.switch(moved, jnp.asarray(picks), normals[model.size :])
        return Outcome(*after, action, cost, model.constraints(z, picks, action), failing)

    def run(
        self,
        policy: Policy,
        episodes: int,
        seed: Any,
        decisions: int,
        watch: Callable[[int, Decision], None],
        tell: Callable[[Array, Array], Array] | None = None,
    ) -> np.ndarray:
        """The episodes' total costs. `watch` sees each decision; `tell(z, picks)` adds readings."""
        rng = np.random.default_rng(seed)
        z, picks = self.chance.draw(rng, episodes)
        total, running, memory = np.zeros(episodes), np.ones(episodes, bool), None
        for t in range(decisions):
            reading = self._measure(z, picks, rng.standard_normal((self.chance.sensing, episodes)))
            actions, memory = policy((np.vstack([reading, tell(z, picks)]) if tell else reading).T, memory)
            after = self._advance(z, picks, actions.T, rng.standard_normal((self.noises, episodes)), t)
            cost, constraints = (
                np.where(running, after.cost, 0.0),
                np.where(running, after.constraints, np.nan),
            )
            with np.errstate(all="ignore"):
                total += cost
            failed = after.failing | ~running
            watch(t, Decision(z, picks, reading, after.action, cost, constraints, running, failed))
            running = ~failed
            z, picks = np.where(running, after.z, z), after.picks
        return total
