"""Experience from a log, and how well the log covers a controller."""

import itertools
import math
import re
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy

from dualwire._agent.agent import Agent
from dualwire._agent.encoder import Ports, matched
from dualwire._agent.q import Learned, Stage, Start, Transition
from dualwire._base.compiling import Compiled
from dualwire._base.errors import LIBRARY, InvalidValue, TrainingWarning, listing
from dualwire._base.numerics import Array
from dualwire._base.sizes import require_at_most
from dualwire._logs.log import Log
from dualwire._sources.source import Act, Gather, Observe, Source
from dualwire._trials.training import Training

_FEWEST = 100
_MOST_NUMBERS = 500_000_000
"""The controller's memory is kept for every row."""
_SAMPLE, _POOL, _NEIGHBOURS = 1000, 50_000, 30
_NEAR = 0.1
"""An action is covered if it is within this share of its range of those logged in like situations."""
_POOR = 0.8
_NUMBERED = re.compile(r"(reading|action|column)\d+")
_LONGEST_SAVING, _BLOCK = 200, 200
"""The most decisions whose costs a failure could save, and the rows that are handed out together."""


class Logged(Source):
    """The first `steps` rows of a log, run through the encoder."""

    def __init__(self, log: Log, steps: int | None, start: Start | None, window: int | None) -> None:
        horizon = int(np.diff(np.flatnonzero(log.last), prepend=-1).max())
        low, high = tuple(log.low.tolist()), tuple(log.high.tolist())
        super().__init__(
            Ports(log.reading_names, (), log.action_names, low, high, horizon, False), start, window
        )
        ports, rows = self.encoder.ports, slice(steps)
        size, advice = len(self.encoder.blank), "Give steps= to use only the first of them."
        what = f"With a memory of {size:,} numbers for each, the log's rows"
        require_at_most(what, len(log.costs[rows]), _MOST_NUMBERS // size, advice)
        self._readings = log.readings[rows, _order("readings", ports.inputs, log.reading_names)]
        self._actions = log.actions[rows, _order("actions", ports.actions, log.action_names)]
        self._costs, self._failed, self._last = log.costs[rows], log.failed[rows], log.last[rows].copy()
        self._last[-1] = True
        if (outside := ports.exceeded(self._actions)).any():
            names = listing(itertools.compress(ports.actions, outside))
            raise InvalidValue(
                f"The log's values of {names} go beyond the bounds that start has. Are the units the same?"
            )
        self._meet(self._readings)
        blank = [name for name, least in zip(ports.inputs, self._met[0], strict=True) if np.isnan(least)]
        if blank and not start:
            raise InvalidValue(f"The log holds no value of {listing(blank)}.")
        self.allowance = len(self._costs)
        self._usable = np.isfinite(self._costs) & (self._failed | ~self._last)
        if self._usable.sum() < _FEWEST:
            raise InvalidValue(
                f"Training needs at least {_FEWEST} decisions that are followed by a reading of the same "
                f"episode, but the log has {self._usable.sum()}."
            )
        usual = max(np.quantile(self._costs[self._usable], 0.9), 0.0)
        failure = (
            usual * np.clip(2 * horizon, 40, _LONGEST_SAVING)
            if log.failure_cost is None
            else log.failure_cost
        )
        self._costs, self._memories = self._costs + failure * self._failed, self._replay()
        self._given = self.allowance

    def transitions(self, observe: Observe) -> Transition:
        """All the rows, in order. One whose outcome was not logged has a cost of NaN."""
        encoder = self.encoder

        def look(packed: Array, actions: Array) -> tuple[Array, Array, Array]:
            memory = encoder.unpack(encoder.overridden(packed, actions))
            return observe(*encoder.seen(memory)), encoder.offset(memory), encoder.penalty(memory)

        seen, offset, penalty = Compiled(look)(self._memories, self._actions)
        successor = np.where(self._last[:, None], seen, np.roll(seen, -1, axis=0))
        cost, ended = np.where(self._usable, self._costs, np.nan), self._last | ~np.roll(self._usable, -1)
        actions = np.clip(np.nan_to_num(self._actions) - offset, self.view.low, self.view.high)
        return Transition(seen, actions, cost + penalty, successor, self._failed, ended)

    def gatherer(self, observe: Observe, act: Act) -> Gather:
        # A method may stop before it has had every row, so the blocks come from all over the log.
        blocks = np.split(np.arange(self.allowance), range(_BLOCK, self.allowance, _BLOCK))
        order = np.concatenate([blocks[i] for i in np.random.default_rng(0).permutation(len(blocks))])
        everything, self._given = self.transitions(observe), 0
        everything.ended[_BLOCK - 1 :: _BLOCK] = True

        def gather(parameters: Any, noise: np.ndarray) -> Transition:
            rows = order[(self._given + np.arange(len(noise))) % self.allowance]
            self._given += len(noise)
            return Transition(*(part[rows, None] for part in everything))

        return gather

    def close(self, last: Stage, method: str, effort: float) -> tuple[Agent, Learned, Training]:
        agent = self._agent(last)
        coverage = self._coverage(agent, last.learned)
        if coverage < _POOR:
            warnings.warn(
                f"The log covers only {coverage:.0%} of this controller's actions: it tried nothing like the "
                "others in like situations. Try the controller in simulation, or log more varied actions.",
                TrainingWarning,
                skip_file_prefixes=LIBRARY,
            )
        unknown, rows = math.nan, min(self._given, self.allowance)
        training = Training(unknown, unknown, unknown, {}, method, rows, effort, [], coverage=coverage)
        return agent, last.learned, training

    def _replay(self) -> np.ndarray:
        """The packed memory just after each row's reading."""
        encoder = self.encoder

        def row(packed: Array, logged: tuple[Array, ...]) -> tuple[Array, Array]:
            reading, action, last = logged
            packed = encoder.pack(encoder.absorb(encoder.unpack(packed), reading[None]))
            return jnp.where(last, encoder.blank, encoder.overridden(packed, action[None])), packed[0]

        replay = Compiled(lambda *columns: jax.lax.scan(row, encoder.blank[None], columns)[1])
        # A window knows no typical reading yet, for one that is missing as an episode begins.
        first = np.roll(self._last, 1)[:, None] & np.isnan(self._readings) & (self.start is None)
        return np.asarray(
            replay(np.where(first, self._met.mean(axis=0), self._readings), self._actions, self._last)
        )

    def _coverage(self, agent: Agent, learned: Learned) -> float:
        """The share of logged situations in which the controller does something that the log also tried."""
        usable, view = np.flatnonzero(self._usable), self.view
        pool = usable[np.linspace(0, len(usable) - 1, min(len(usable), _POOL)).astype(int)]
        sample = np.linspace(0, len(pool) - 1, min(len(pool), _SAMPLE)).astype(int)
        seen = Compiled(lambda packed: view(*self.encoder.seen(self.encoder.unpack(packed))))(
            self._memories[pool]
        )
        spread = seen.std(axis=0)
        seen = np.nan_to_num((seen - seen.mean(axis=0)) / np.where(spread > 0, spread, 1.0))
        tried = self._actions[pool][scipy.spatial.KDTree(seen).query(seen[sample], _NEIGHBOURS)[1]]
        actions, rank, _ = agent.offer(learned, self._memories[pool[sample]])
        chosen, slack = actions[np.arange(len(rank)), rank.argmin(axis=1)], _NEAR * (view.high - view.low)
        covered = (tried.min(axis=1) - slack <= chosen) & (chosen <= tried.max(axis=1) + slack)
        return float(covered.all(axis=1).mean())


def _order(kind: str, wanted: tuple[str, ...], logged: tuple[str, ...]) -> list[int]:
    """The log's columns, in the controller's order. Columns that have only numbers are taken as they come."""
    numbered = any(all(_NUMBERED.fullmatch(name) for name in names) for names in (wanted, logged))
    if len(wanted) != len(logged) or not (numbered or set(wanted) == set(logged)):
        raise InvalidValue(
            f"The {kind} of start are {listing(wanted)}, but the log's are {listing(logged)}. "
            "Give the log's columns those names."
        )
    return matched(wanted, logged)
