"""The gallery's tanks and bioreactor, written again for do-mpc."""

import itertools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import casadi
import numpy as np

import dualwire as dw

with warnings.catch_warnings(action="ignore"):  # It warns of optional features that are not installed.
    import do_mpc
casadi.GlobalOptions.setNumpyMode(-1)  # do-mpc counts on NumPy functions giving NumPy arrays.

Values = Mapping[str, Any]
_MARGIN = 1e-3
"""The solver rides its bounds, and rounding should not count as a breach."""


class Task(NamedTuple):
    """The functions take one mapping of all the states, params and setpoints, and the action."""

    rates: Callable[[Values], list[Any]]
    cost: Callable[[Values], Any]
    move_weight: float
    constraints: Callable[[Values], list[Any]]
    horizon: int
    scenarios: Sequence[Sequence[float]]
    """The params of the robust controller's branches."""


def _positive(value: Any, width: float) -> Any:
    """max(value, 0), rounded off for the solver."""
    return (value + casadi.sqrt(value**2 + width**2)) / 2


def _tanks(v: Values) -> list[Any]:
    upper, lower = (casadi.sqrt(_positive(v[name], 0.02)) for name in ("upper", "lower"))
    return [v["k4"] * v["pump"] - v["k1"] * upper, v["k2"] * upper - v["k3"] * lower]


def _bioreactor(v: Values) -> list[Any]:
    food, dilution = _positive(v["substrate"], 1e-3), v["feed"] / v["volume"]
    growth, production = 0.02 * food / (0.05 + food + food**2 / 5) * v["biomass"], 0.004 * v["biomass"]
    return [
        growth - dilution * v["biomass"],
        dilution * (v["richness"] - v["substrate"]) - growth / v["efficiency"] - production / 1.2,
        production - dilution * v["product"],
        v["feed"],
    ]


TASKS = {
    "tanks": Task(
        _tanks,
        lambda v: (v["lower"] - v["target"]) ** 2,
        0.01,
        lambda v: [v["upper"] - 9.5],
        30,
        # The middle of the prior, and the ends at which the upper tank fills most and least.
        np.array([[1, 1, 1, 1], [0.7, 1, 1, 1.3], [1.3, 1, 1, 0.7]]) * [0.049, 0.049, 0.048, 0.041],
    ),
    "bioreactor": Task(
        _bioreactor,
        lambda v: -v["product"],
        1.0,
        lambda v: [v["biomass"] - 3.7, -0.01 - v["substrate"], v["product"] - 3.0],
        20,  # With the scenarios, as in do-mpc's own example.
        list(itertools.product([0.4, 0.3, 0.5], [200.0, 180.0, 220.0])),
    ),
}


class Mpc:
    """do-mpc for one episode. Unless `robust`, it plans with the estimates of the params.

    Constraints are soft but steep, and are tightened by `caution` standard deviations of the belief.
    """

    def __init__(self, plant: dw.Plant, task: Task, robust: bool, caution: float) -> None:
        self.plant, self.task, self.robust, self.caution = plant, task, robust, caution
        ((action, bounds),) = plant.actions.items()
        model, count = do_mpc.model.Model("discrete"), len(plant.equations.constraint_names)
        groups = {"_x": plant.states, "_u": plant.actions, "_p": plant.params, "_tvp": plant.setpoints}
        v = {name: model.set_variable(kind, name) for kind, names in groups.items() for name in names}
        model.set_variable("_tvp", "margin", (count, 1))

        def rates(x: Any) -> Any:
            return plant.dt * casadi.vertcat(*task.rates(v | dict(zip(plant.states, x.nz, strict=True))))

        x = casadi.vertcat(*(v[name] for name in plant.states))
        first = rates(x)
        second = rates(x + first / 2)
        third = rates(x + second / 2)
        after = x + (first + 2 * second + 2 * third + rates(x + third)) / 6
        for index, name in enumerate(plant.states):
            model.set_rhs(name, after[index])
        model.setup()

        v = {name: model[kind[1:]][name] for kind, names in groups.items() for name in names}
        self.mpc = mpc = do_mpc.controller.MPC(model)
        mpc.set_param(n_horizon=task.horizon, t_step=plant.dt, n_robust=int(robust))
        mpc.settings.supress_ipopt_output()
        mpc.settings.nlpsol_opts["ipopt.max_iter"] = 200
        mpc.set_objective(lterm=task.cost(v), mterm=task.cost(v))
        mpc.set_rterm(**{action: task.move_weight})
        mpc.bounds["lower", "_u", action], mpc.bounds["upper", "_u", action] = bounds
        for index, value in enumerate(task.constraints(v)):
            tightened = value + _MARGIN + model.tvp["margin"][index]
            mpc.set_nl_cons(f"c{index}", tightened, 0.0, soft_constraint=True, penalty_term_cons=1e3)
        self.params = mpc.get_p_template(len(task.scenarios) if robust else 1)
        self.given = mpc.get_tvp_template()
        for index, scenario in enumerate(task.scenarios[: None if robust else 1]):
            self.params["_p", index] = np.array(scenario)
        mpc.set_p_fun(lambda _: self.params)
        mpc.set_tvp_fun(lambda _: self.given)
        mpc.setup()

    def step(self, belief: Mapping[str, dw.Estimate], setpoints: Sequence[float]) -> np.ndarray:
        plant, mpc = self.plant, self.mpc
        means = {name: belief[name].mean for name in plant.states}
        shifted = {name: belief[name].mean + self.caution * belief[name].sd for name in plant.states}
        margins = abs(np.subtract(self.task.constraints(shifted), self.task.constraints(means)))
        self.given.master = casadi.DM(np.tile([*setpoints, *margins], self.task.horizon + 1))
        if not self.robust:
            self.params["_p", 0] = np.array([belief[name].mean for name in plant.params])
        state = np.array(list(means.values()))
        if not mpc.flags["set_initial_guess"]:
            mpc.x0 = state
            mpc.set_initial_guess()
        return np.ravel(mpc.make_step(state))
