"""The weights and scales of one `CriticQ`, over the course of a training."""

import functools

import jax
import numpy as np

from dualwire._agent.q import Learned
from dualwire._base import soap
from dualwire._base.compiling import Compiled
from dualwire._base.errors import TrainingError
from dualwire._base.numerics import Array
from dualwire._learner.network import Weights
from dualwire._methods.critic.fit import UPDATES, Pace, State, fit, imitate
from dualwire._methods.critic.q import CRITICS, CriticQ, layers
from dualwire._methods.critic.stretches import Stretch
from dualwire._methods.replay import Replay
from dualwire._methods.scales import Scales, measure

SAMPLE = 128 * UPDATES
"""The stretches in a round."""
_STEP, _REFRESH = 1e-2, 4
_FOLLOWING = 250
"""How many times the lagging critics catch up in a training, which is how far a value can travel."""
_TETHER = 0.3
"""How hard a correction to a base controller is pulled back to 0."""
_FARTHEST = 30.0
"""A least value that is this many units off has no effect, and a farther one would only cost precision."""


class Trainer:
    """Goes on from `kept`, if that holds anything. The `fixed` arrays stay as they are."""

    def __init__(
        self, q: CriticQ, rounds: int, kept: Learned, fixed: Learned, rng: np.random.Generator
    ) -> None:
        size = len(q.view.names) + len(q.view.low)
        self._q, self._rounds, self._fixed, self._settled = q, rounds, dict(fixed), bool(kept)
        self._width = 64 if size <= 8 else 128 if size <= 48 else 256
        weights = {name: kept.get(name, new) for name, new in q.initial(rng, self._width).items()}
        critics = {name: matrix for name, matrix in weights.items() if name.startswith(CRITICS)}
        self._state = jax.device_put(State(weights, critics, soap.start(weights)))
        ones = np.ones(len(weights["wires 0"]) - 1)
        blank = Scales(0 * ones, ones, np.zeros(()), np.ones(()))._asdict()
        self._scales = Scales(**{name: kept.get(name, value) for name, value in blank.items()})
        self._least, self._habit = float(kept.get("least", np.inf)), Weights()
        self._fit = Compiled(functools.partial(fit, q), fetch=False)

    @property
    def own(self) -> Learned:
        """The arrays that change, with the weights left on their device."""
        return {**self._state.weights, **self._scales._asdict(), "least": np.asarray(self._least)}

    @property
    def learned(self) -> Learned:
        return {name: np.asarray(array) for name, array in {**self._fixed, **self._habit, **self.own}.items()}

    def scale_to(self, seen: Stretch) -> None:
        """Take the first scales. Their floor is the level of the values: what the mean cost would come to."""
        if not self._settled:
            level = seen.cost.mean() / (1 - seen.discount.mean())
            unit = max(3 * np.std(seen.cost + (seen.discount - 1) * level), 1e-9 * abs(level)) or 1.0
            self._scales = measure(None, seen, 1, 1.0)._replace(
                floor=np.asarray(level), unit=np.asarray(unit)
            )

    def imitate(self, replay: Replay, rng: np.random.Generator) -> None:
        """Fit the model of a log's own actions. The observations' scales are fixed from then on."""
        weights = layers(rng, "habit", len(self._scales.centre), self._width, 2 * len(self._q.view.low))
        state = jax.device_put(State(weights, {}, soap.start(weights)))
        update = Compiled(functools.partial(imitate, self._q), fetch=False)
        for turn in range(self._rounds):
            state = _refreshed(
                update(state, self._scales, replay.sample(rng, SAMPLE), self._pace(turn)), turn
            )
        self._habit, self._settled = state.weights, True

    def practise(self, seen: Stretch, blur: Array, turn: int, climbing: bool) -> None:
        """One round. `blur` holds a standard normal for each action in `seen`."""
        scales, self._least = self._scales, min(self._least, (seen.cost / (1 - seen.discount)).min())
        if 2 * turn < self._rounds and not self._settled:
            moved = measure(scales, Stretch(*(part[:512] for part in seen)), 1, min(0.1, 3 / (turn + 1)))
            scales = scales._replace(centre=moved.centre, spread=moved.spread)
        pace = self._pace(
            turn,
            following=np.clip(_FOLLOWING / (self._rounds * UPDATES), 0.01, 0.1),
            climbing=climbing,
            tether=_TETHER * bool(self._q.base),
            least=max((self._least - scales.floor) / scales.unit, -_FARTHEST),
        )
        state, level, unit = self._fit(self._state, self._habit, scales, seen, blur, pace)
        self._state = _refreshed(state, turn)
        self._scales = scales._replace(floor=np.asarray(level), unit=np.asarray(unit))
        if not np.isfinite(self._scales.unit + self._scales.floor):
            raise TrainingError("Training diverged: the critics' values are NaN or infinite.")

    def _pace(self, turn: int, **others: float) -> Pace:
        step = _STEP * min(1, (125 / self._rounds) ** 0.3) * min((turn + 1) / 3, 1 - turn / self._rounds)
        return Pace(**{name: np.float32({"step": step, **others}.get(name, 0)) for name in Pace._fields})


def _refreshed(state: State, turn: int) -> State:
    due = turn < _REFRESH or turn % _REFRESH == 0
    return state._replace(optimiser=soap.refreshed(state.optimiser)) if due else state
