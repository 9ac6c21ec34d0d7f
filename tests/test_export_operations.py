"""What a plant's functions may use, in C and in ONNX, against JAX itself."""

import ctypes

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.scipy import special
from onnx import helper
from targets import STRICT, Runtime, lacking, run

import dualwire as dw
from dualwire._export.c_source import Source
from dualwire._export.interpreter import translate
from dualwire._export.onnx_graph import graph_of
from dualwire._export.onnx_math import SUBSTITUTES

TABLE = np.array([-2.0, -0.5, 0.25, 1.0, 3.0])
ONE = "sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh exp exp2 expm1 log log2 log1p"
ONE += " sqrt cbrt sign floor ceil rint signbit isfinite isnan nan_to_num"
TWO = "arctan2 maximum minimum power mod floor_divide hypot logaddexp copysign"


def matrix(x):
    return jnp.array([[0.0, x[0], 1.0], [x[1], 2.0, -1.0], [3.0, x[2], 0.5]])


def swapping(x):
    """Carries that take each other's places, inside another loop."""

    def inner(carry, share):
        return (carry[1], carry[0] + share * jnp.sin(x)), None

    return lax.fori_loop(0, 3, lambda i, x: lax.scan(inner, (x, i * x), TABLE, reverse=True)[0][0], x)


# These must agree on NaN and infinity too.
EVERYWHERE = {
    **{name: getattr(jnp, name) for name in ONE.split()},
    **{name: lambda x, name=name: getattr(jnp, name)(x, x[::-1]) for name in TWO.split()},
    **{name: getattr(special, name) for name in ("erf", "erfc", "ndtr", "expit")},
    **{
        name: getattr(jnp, name)
        for name in ("max", "min", "sum", "prod", "argmax", "argmin", "cumsum", "sort")
    },
    "clip": lambda x: jnp.clip(x, -0.5, x[0]),
    "powers": lambda x: x**3 + x**-2 + x**0,
    "integers": lambda x: x.astype(np.int32) // 2 + (x > 0).sum(),
    "integers by zero": lambda x: jnp.stack(
        [f(x.astype(np.int32), x[::-1].astype(np.int32)) for f in (lax.div, lax.rem)]
    ),
    "integers that wrap": lambda x: jnp.stack(
        [(50 * x).astype(np.int8) * np.int8(3), x.astype(np.int32).astype(np.uint16) - np.uint16(1)]
    ),
    "extremes of truths": lambda x: (x > 0).max() ^ (x < 2).min(),
    "nearly idle": lambda x: jnp.log(abs(x) + 1e-300) + abs(x) * (1 - 1e-8) / (1 + 1e-8),
    "logic": lambda x: jnp.where(x > 0, x < 1, (x == -1) ^ (x < 0).any()) | (x > 2).all(),
    "lookup": lambda x: jnp.asarray(TABLE)[(2 * x).astype(np.int32)],
    "lookup with fill": lambda x: jnp.take(x, (2 * x).astype(np.int32)),
    "at": lambda x: x.at[np.array([0, 2, 0])].add(x).at[1].set(7.0),
    "pad": lambda x: lax.pad(x, 9.0, [(-1, 2, 1)]),
    "switch": lambda x: lax.switch((x[0] > 0) + 1 * (x[0] > 1), [jnp.sin, jnp.abs, lambda x: x[::-1]], x),
    "window": lambda x: lax.dynamic_slice(TABLE * x[1], [x[0].astype(np.int32)], [2]),
    "update": lambda x: lax.dynamic_update_slice(jnp.tile(x, 2), -x, [2]),
}
ORDINARY = {
    "interp": lambda x: jnp.interp(x, TABLE, TABLE**2),
    "solve": lambda x: jnp.linalg.solve(matrix(x), x),
    "inverse": lambda x: jnp.linalg.inv(matrix(x)),
    "cholesky": lambda x: jnp.linalg.cholesky(matrix(x) @ matrix(x).T + jnp.eye(3)),
    "gradient": jax.grad(lambda x: jnp.tanh(x).sum() * x[0]),
    "piecewise": lambda x: jnp.piecewise(x, [x < 0], [1.0, jnp.square]),
    "polyval": lambda x: jnp.polyval(TABLE, x),
    "single precision": lambda x: jnp.round(jax.nn.softmax(x.astype(np.float32)), 2),
    "loops": swapping,
    "scan with results": lambda x: lax.scan(lambda c, v: (c * v, c), 1.0, x, reverse=True)[1],
}
FUNCTIONS = EVERYWHERE | ORDINARY
USUAL = np.array([[0.3, -0.7, 1.6], [2.5, 1e-9, -1.5], [-3.2, 0.5, 0.9], [1.0, 4.0, -1.0]])
ODD = np.array([[np.nan, 0.5, 2.0], [0.0, np.nan, 0.0], [np.inf, -np.inf, -2.0], [-1e6, 0.0, 30.0]])


def everything(x):
    return {f"y{at}": jnp.ravel(jax.vmap(f)(x)).astype(float) for at, f in enumerate(FUNCTIONS.values())}


@pytest.fixture(scope="module")
def expected():
    with jax.enable_x64(True):
        reference = jax.jit(everything)
        return [jax.device_get(reference(x)) for x in (USUAL, ODD)]


def check(compute, expected):
    wrong = []
    for x, wanted, names in zip((USUAL, ODD), expected, (FUNCTIONS, EVERYWHERE), strict=True):
        found = compute(x)
        for at, name in enumerate(names):
            if not np.allclose(
                found[f"y{at}"], wanted[f"y{at}"], 1e-7 if "single" in name else 1e-11, 1e-14, True
            ):
                wrong.append((name, found[f"y{at}"], wanted[f"y{at}"]))
    assert not wrong, wrong


@pytest.mark.skipif(lacking("gcc"), reason="needs gcc")
def test_c_computes_what_jax_does(expected, tmp_path):
    source, program = Source(), translate(everything, {"x": USUAL})
    body, outputs = source.body(program), "".join(f", double *{name}" for name in program.outputs)
    text = [
        "#include <math.h>",
        *(f"static const {t.type} {t.name}[] = {{{', '.join(t.numbers)}}};" for t in source.tables.values()),
        *(f"static void {name}{rest}" for rest, name in source.kernels.items()),
        f"void everything(const double *x{outputs}) {{",
        *body,
        "}\n",
    ]
    (tmp_path / "all.c").write_text("\n".join(text))
    run("gcc", *STRICT, "-shared", "-fPIC", "all.c", "-lm", "-o", "all.so", folder=tmp_path)

    def compute(x):
        found = {name: np.empty(view.elements.size) for name, view in program.outputs.items()}
        pointers = [array.ctypes.data_as(ctypes.c_void_p) for array in (x, *found.values())]
        ctypes.CDLL(str(tmp_path / "all.so")).everything(*pointers)
        return found

    check(compute, expected)


def test_onnx_computes_what_jax_does(expected):
    program = translate(everything, {"x": USUAL}, SUBSTITUTES)
    model = helper.make_model(graph_of(program), opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    session = Runtime(model.SerializeToString()).session
    check(lambda x: dict(zip(program.outputs, session.run(None, {"x": x.ravel()}), strict=True)), expected)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: special.gammaln(x), "`lgamma`"),
        (lambda x: lax.while_loop(lambda x: x[0] < 9, jnp.exp, x), "`while`"),
        (lambda x: jnp.abs(jnp.exp(1j * x)), "complex"),
        (lambda x: x.at[x[0].astype(int)].set(0.0), "index varies"),
        (lambda x: x.at[1].apply(jnp.cos), "apply"),
    ],
)
def test_an_operation_without_a_rule_is_refused_with_its_line(function, words):
    with pytest.raises(dw.DualwireError, match=words) as caught:
        translate(lambda x: {"y": function(x)}, {"x": USUAL[0]})
    assert f'test_export_operations.py", line {function.__code__.co_firstlineno}\n' in str(caught.value)


def test_what_no_output_needs_is_neither_refused_nor_kept():
    source = Source()
    source.body(translate(lambda x: {"y": (jnp.sin(x), special.gammaln(jnp.cos(x)))[0]}, {"x": USUAL[0]}))
    assert "sin(" in "".join(source.kernels) and "cos(" not in "".join(source.kernels)
