import copy
import math
import pickle
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import dualwire as dw


def car_ode(x, u, p):
    return {"velocity": u.force / p.mass, "position": x.velocity}


def car_cost(x, u, p):
    return x.position**2 + u.force**2


CAR = {
    "states": {"position": 1.0, "velocity": 0},
    "actions": {"force": [-1, 1]},
    "params": {"mass": dw.Choice([1.0, 5.0])},
    "ode": car_ode,
    "dt": 0.2,
    "cost": car_cost,
    "horizon": 200,
}
X, U, P = np.array([2.0, 3.0]), np.array([0.5]), np.array([5.0])
A = np.array([[0.0, 1.0], [-2.0, 0.0]])


def car(**changes):
    return dw.Plant(**{**CAR, **changes})


def starting_at(position, **changes):
    return {"states": {"position": position, "velocity": 0.0}, **changes}


@pytest.fixture(scope="module")
def plant():
    return car()


def test_arguments_are_normalised(plant):
    assert plant.states == {"position": 1.0, "velocity": 0.0}
    assert type(plant.states["velocity"]) is float
    assert plant.actions == {"force": (-1.0, 1.0)}
    assert plant.readings == ("position", "velocity")
    assert (plant.substeps, plant.failure_cost, plant.finite, plant.angles) == (None, None, False, ())
    assert plant.process_noise == plant.sensor_noise == plant.limits == {}
    assert repr(plant) == (
        "Plant(states=['position', 'velocity'], actions=['force'], params=['mass'], "
        "readings=['position', 'velocity'], dt=0.2, horizon=200)"
    )


def test_equations_with_every_default(plant):
    equations = plant.equations
    np.testing.assert_allclose(equations.derivative(X, U, P), [3.0, 0.1])
    np.testing.assert_array_equal(equations.jump(X, U, P), X)
    np.testing.assert_array_equal(equations.read(X, P), X)
    np.testing.assert_array_equal(equations.reading_sd(X, P), [0.0, 0.0])
    assert (equations.cost(X, U, P), equations.final_cost(X, P)) == (4.25, 0.0)


@pytest.mark.parametrize(
    "ode",
    [
        lambda x, u, p: [x["velocity"], -2 * x[0]],
        lambda x, u, p: (x[-1], -2 * x[:1].sum()),
        lambda x, u, p: jnp.array([*x][::-1]) * jnp.array([1, -2]),
        lambda x, u, p: A @ jnp.asarray(x),
        jax.jit(lambda x, u, p: {"position": x.velocity, "velocity": -len(x) * x.position}),
    ],
    ids=["list", "tuple", "unpacked", "numpy matrix", "jitted"],
)
def test_ways_to_write_a_function(ode):
    np.testing.assert_array_equal(car(ode=ode).equations.derivative(X, U, P), [3.0, -4.0])


def test_one_state_may_be_a_scalar_and_params_may_be_absent():
    plant = dw.Plant(
        states={"position": 0}, actions=CAR["actions"], step=lambda x, u, p: u.force, cost=car_cost, horizon=1
    )
    assert plant.dt == 1.0
    assert plant.equations.jump(X[:1], U, np.zeros(0)).tolist() == [0.5]


def test_the_signals_may_be_passed_on_whole():
    equations = car(step=lambda x, u, p: jnp.asarray(x), sensors=lambda x, p: x).equations
    assert equations.readings == ("position", "velocity")
    assert equations.jump(X, U, P).tolist() == equations.read(X, P).tolist() == X.tolist()


@pytest.mark.filterwarnings("error")
def test_any_name_is_free_for_the_user():
    names = ["values", "items", "keys", "names", "shape", "dtype", "T", "_vector", "flow rate", "θ"]
    plant = car(
        states=dict.fromkeys(names, 0.0),
        ode=lambda x, u, p: jnp.asarray(x) + jnp.array([getattr(x, name) for name in names]),
        cost=lambda x, u, p: x.T,
    )
    np.testing.assert_array_equal(plant.equations.derivative(np.arange(10.0), U, P), np.arange(0, 20, 2))


def test_readings_keep_the_order_written():
    plant = car(
        sensors=lambda x, p: {"z": x.position, "a": p.mass},
        sensor_noise=lambda x, p: {"a": 0.5 * jnp.abs(x.velocity)},
        angles=["z", "position"],
    )
    assert plant.readings == ("z", "a")
    assert plant.equations.read(X, P).tolist() == [2.0, 5.0]
    assert plant.equations.reading_sd(X, P).tolist() == [0.0, 1.5]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_have_the_dtype_of_the_state(dtype):
    equations = car(
        ode=lambda x, u, p: A @ jnp.asarray(x),
        step=lambda x, u, p: [1, x.velocity > 0],
        sensors=lambda x, p: {"one": np.float64(1)},
        sensor_noise={"one": 0.1},
        cost=lambda x, u, p: x.position > 0,
        final_cost=lambda x, p: 3,
    ).equations
    x, u, p = (vector.astype(dtype) for vector in (X, U, P))
    with jax.enable_x64(True):
        results = [f(x, u, p) for f in (equations.derivative, equations.jump, equations.cost)]
        results += [f(x, p) for f in (equations.read, equations.reading_sd, equations.final_cost)]
    assert {result.dtype for result in results} == {np.dtype(dtype)}
    assert results[4].item() == dtype(0.1)


def test_checks_run_in_float64_and_leave_jax_as_it_was():
    before = jnp.zeros(1).dtype
    assert car(**starting_at(1e30)).states["position"] == 1e30  # Its square overflows a float32.
    assert jnp.zeros(1).dtype == before


def test_a_plant_is_immutable():
    states = dict(CAR["states"])
    plant = car(states=states)
    states["position"] = 9.0
    assert plant.states["position"] == plant.replace().states["position"] == 1.0
    with pytest.raises(TypeError):
        plant.states["position"] = 9.0
    with pytest.raises(AttributeError, match=r"replace\(dt="):
        plant.dt = 1.0
    with pytest.raises(AttributeError, match="immutable"):
        del plant.dt


def test_a_plant_is_a_weak_key_and_can_be_copied(plant):
    cache = weakref.WeakKeyDictionary({plant: "compiled"})
    assert cache[plant] == "compiled"
    for twin in (copy.deepcopy(plant), pickle.loads(pickle.dumps(plant))):
        assert twin not in cache
        assert (twin.params, twin.ode) == (plant.params, plant.ode)


def test_replace_starts_from_what_was_given(plant):
    ending = plant.replace(final_cost=lambda x, p: x.position)
    assert (plant.finite, ending.finite, ending.replace(final_cost=None).finite) == (False, True, False)
    stepped = plant.replace(states={"position": 0.0}, ode=None, dt=None, step=lambda x, u, p: x)
    assert stepped.readings == ("position",)
    with pytest.raises(dw.DualwireError, match="needs dt"):
        stepped.replace(ode=lambda x, u, p: u.force)


def test_wrong_calls_name_the_right_keyword(plant):
    with pytest.raises(dw.DualwireError, match="Did you mean 'horizon'"):
        plant.replace(horizn=3)
    with pytest.raises(dw.DualwireError, match="missing the required 'cost', 'horizon'"):
        dw.Plant(states=CAR["states"], actions=CAR["actions"])
    with pytest.raises(dw.DualwireError, match="keywords only"):
        dw.Plant(CAR["states"])


@pytest.mark.parametrize(
    "start", [0.0, 1.0, dw.Normal(5, 1), dw.Uniform(0.5, 9), dw.LogNormal(3, 1), dw.Choice([1, 9])]
)
def test_a_start_that_can_be_within_its_limits_is_accepted(start):
    assert car(**starting_at(start, limits={"position": (0, 1)})).limits == {"position": (0.0, 1.0)}


def test_an_angle_may_start_anywhere_in_a_turn():
    turn = starting_at(dw.Uniform(0, 2 * math.pi), limits={"position": (-7, math.inf)}, angles=["position"])
    assert car(**turn).angles == ("position",)


def test_a_device_that_is_given_a_distribution_says_what_to_write():
    with pytest.raises(dw.InvalidType, match=r"delay must be a known number, but got a Choice\. .* Padé"):
        dw.Action(0, 1, delay=dw.Choice([2, 3, 4]))
    with pytest.raises(dw.InvalidType, match="Sensor's sd must be a known number.* in params"):
        dw.Sensor(dw.Uniform(1, 2))


def test_sizes_at_their_limits_are_accepted():
    plant = car(**starting_at(dw.Choice(range(64))), horizon=1e5, limits={"velocity": (-math.inf, 0)})
    assert (plant.horizon, type(plant.horizon)) == (100_000, int)


BAD_VALUES = [
    ({"states": {}}, "states must have at least one"),
    ({"actions": {}}, "actions must have at least one"),
    (starting_at(math.nan), r"states\['position'\] must be a finite number"),
    ({"actions": {"force": (1, -1)}}, r"actions\['force'\] are the wrong way round"),
    ({"actions": {"force": (1, 1)}}, "low < high"),
    ({"actions": {"force": (0, math.inf)}}, "high bound of actions.* finite"),
    ({"params": {"mass": 1, "position": 1}}, "both a state and a param: rename 'position'"),
    (starting_at(dw.Choice(range(65))), "130 combinations, and the limit is 128"),
    ({"ode": None}, "needs dynamics"),
    ({"dt": None}, "needs dt"),
    ({"dt": 0}, "dt must be positive"),
    ({"substeps": 0}, "substeps must be at least 1"),
    ({"horizon": 2.5}, "horizon must be a whole number"),
    ({"horizon": 100_001}, "at most 100,000"),
    ({"failure_cost": math.inf}, "failure_cost must be a finite"),
    ({"process_noise": {"position": -1}}, "cannot be negative"),
    ({"sensor_noise": {"position": -1}}, "cannot be negative"),
    ({"limits": {"position": (2, -2)}}, "wrong way round"),
    ({"limits": {"position": (math.nan, 2)}}, "must be a number, but got nan"),
    ({"limits": {"position": (2, 3)}}, "'position' starts at 1.0, outside"),
    (starting_at(dw.Uniform(1, 2), limits={"position": (0, 1)}), "outside its limits"),
    (starting_at(dw.LogNormal(1, 1), limits={"position": (-1, 0)}), "outside its limits"),
    (starting_at(dw.Choice([-1, 0.5, 2], [0.5, 0, 0.5]), limits={"position": (0, 1)}), "outside its limits"),
    ({"process_noise": {"postion": 1}}, "^In process_noise: .* Did you mean 'position'"),
    ({"sensor_noise": {"postion": 1}}, "^In sensor_noise: .* Did you mean 'position'"),
    ({"sensor_noise": lambda x, p: {"postion": 1}}, "of sensor_noise: .* Did you mean 'position'"),
    ({"limits": {"Velocity": (0, 1)}}, "^In limits: .* Did you mean 'velocity'"),
    ({"angles": ["postion"]}, "^In angles: .* Did you mean 'position'"),
    (starting_at(dw.Uniform(-180, 180), angles=["position"]), "'position' starts at Uniform.* radians"),
    (starting_at(dw.Normal(0, 10), angles=["position"]), "'position' starts at Normal.* radians"),
    (starting_at(90, angles=["position"]), "'position' starts at 90.* radians"),
    ({"limits": {"position": (-math.inf, 45)}, "angles": ["position"]}, "has the limits .* radians"),
    ({"cost": lambda x, u, p: x.postion}, "^In cost: Unknown state 'postion'. Did you mean 'position'"),
    ({"cost": lambda x, u, p: p["mas"]}, "Unknown param 'mas'. Did you mean 'mass'"),
    ({"cost": lambda x, u, p: u[1]}, "no action at index 1"),
    ({"ode": lambda x, u, p: {"position": 0, "velocty": 0}}, "result of ode: .* Did you mean 'velocity'"),
    ({"ode": lambda x, u, p: {"position": 0}}, "ode is missing 'velocity'"),
    ({"ode": lambda x, u, p: [0, 0, 0]}, "one value for each state .* length 3"),
    ({"ode": lambda x, u, p: u.force}, "one value for each state .* a single number"),
    ({"step": lambda x, u, p: jnp.zeros((2, 1))}, r"step must return .* shape \(2, 1\)"),
    ({"ode": lambda x, u, p: [0, jnp.asarray(u)]}, "'velocity' in the result of ode must be a scalar"),
    ({"cost": lambda x, u, p: jnp.asarray(x) ** 2}, r"cost must be a scalar, but it has shape \(2,\)"),
    ({"sensors": lambda x, p: {}}, "at least one reading"),
    ({"cost": lambda x, u, p: 1 / 0}, "cost raised ZeroDivisionError"),
    ({"cost": lambda x, u, p: jnp.sqrt(u.force)}, "cost gives NaN at x.position=1, x.velocity=0, u.force=-1"),
    ({"cost": lambda x, u, p: 1 / (1 - u.force)}, "cost gives an infinite value .* u.force=1,"),
    ({"params": {"mass": dw.Choice([1, 0])}}, "ode gives .* for 'velocity' at .* p.mass=0"),
    (starting_at(dw.Normal(1, 1), step=lambda x, u, p: [0, jnp.log(x[0])]), "step gives NaN for 'velocity'"),
    ({"sensors": lambda x, p: {"ratio": 1 / x.velocity}}, "sensors gives an infinite value for 'ratio'"),
    ({"sensor_noise": lambda x, p: {"velocity": -x.position}}, "gives -1 for 'velocity' .* negative"),
    ({"final_cost": lambda x, p: math.nan}, "final_cost gives NaN"),
]
BAD_TYPES = [
    ({"horizn": 1}, "no argument 'horizn'. Did you mean 'horizon'"),
    ({"states": ["position"]}, "states must be a dict"),
    ({"states": {"": 0.0}}, "non-empty strings"),
    (starting_at((0, 1)), "a number or a distribution"),
    ({"actions": {"force": 1.0}}, r"must be a pair \(low, high\)"),
    ({"horizon": True}, "horizon must be a whole number"),
    ({"finite": "no"}, "True or False"),
    ({"angles": [0]}, "list of names"),
    ({"cost": None}, r"cost must be a function of \(x, u, p\)"),
    ({"ode": lambda x, u: x}, r"ode must be a function of \(x, u, p\), but it takes \(x, u\)"),
    ({"sensors": lambda x, u, p: x}, r"sensors must be a function of \(x, p\)"),
    ({"sensors": lambda x, p: [x.position]}, "readings by name"),
    ({"sensors": lambda x, p: {0: x.position}}, "non-empty strings"),
    ({"ode": lambda x, u, p: None}, "`return` missing"),
    ({"cost": lambda x, u, p: 1j * x.position}, "complex"),
    ({"constraints": lambda x, u, p: {"i": abs(x.velocity) <= 8}}, r"'i' is true or .* abs\(x.current\) - 8"),
    ({"constraints": lambda x, u, p: {"i": x.velocity, "j": True}}, "'j' is true or false"),
    ({"step": lambda x, u, p: 2 * x}, r"write jnp.asarray\(x\)"),
]


@pytest.mark.parametrize(
    ("changes", "message", "builtin"),
    [pytest.param(*case, ValueError, id=case[1]) for case in BAD_VALUES]
    + [pytest.param(*case, TypeError, id=case[1]) for case in BAD_TYPES],
)
def test_mistakes_are_caught_at_declaration(changes, message, builtin):
    with pytest.raises(dw.DualwireError, match=message) as caught:
        car(**changes)
    assert isinstance(caught.value, builtin)


@pytest.mark.parametrize(
    ("cost", "advice"),
    [
        (lambda x, u, p: 1.0 if x.position > 0 else 0.0, "jnp.where"),
        (lambda x, u, p: max(x.position, 0.0), "jnp.maximum"),
        (lambda x, u, p: x.position > 0 and u.force > 0, "&"),
        (lambda x, u, p: math.sin(x.position), "jnp.sin for math.sin"),
        (lambda x, u, p: np.sin(x.position), "jnp.sin for np.sin"),
        (lambda x, u, p: np.array([x.position, u.force]).sum(), "jnp.array"),
        (lambda x, u, p: np.zeros(2).fill(x.position), "jnp.array"),
        (lambda x, u, p: (A @ x)[0], "A @ jnp.asarray(x)"),
        (lambda x, u, p: [1.0, 2.0][x.position.astype(int)], "jnp.asarray(table)"),
        (lambda x, u, p: x[jnp.asarray(x) > 0].sum(), "jnp.where"),
    ],
)
def test_untraceable_code_is_located_and_explained(cost, advice):
    with pytest.raises(dw.DualwireError, match="^cost ") as caught:
        car(cost=cost)
    explanation, place, _source = str(caught.value).splitlines()
    assert advice in explanation
    assert place == f'  File "{__file__}", line {cost.__code__.co_firstlineno}'
