"""Figures 1 and 3 of the wire-fitting report. It prints no numbers for either, so the shapes are ours."""

from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from dualwire._base.colours import COLOURS
from dualwire._base.compiling import Compiled
from dualwire._base.numerics import Array
from dualwire._base.wires import interpolate
from dualwire.reproduce._output import GREY, Table, figure

_SOURCE = np.array([[0.2, 0.5, 0.8], [0.7, 1.0, 0.1]])
"""The actions and the heights of the control points on whose curve the data lie."""
_SAMPLES, _UPDATES = 40, 4000
_HEIGHTS = np.array([1.0, 0.7, 0.0])
"""Of figure 3's wires."""
_SMOOTHING, _SECTION = 0.02, 0.1


def equation_1(u: Array, points: Array) -> Array:
    """The curve at the actions `u`, for control points given as a row of actions and a row of heights.

    It is equation 2 with c = 1, once each wire is put at the root of its distance.
    """
    roots = jnp.sqrt(jnp.maximum(jnp.abs(u[:, None] - points[0]), 1e-30))
    return jax.vmap(lambda root: interpolate(np.zeros(1), root[:, None], points[1], 1.0))(roots)


def fit_points(start: Array, u: Array, y: Array) -> tuple[Array, Array]:
    """The control points after gradient descent on the squared error, and the root of its mean."""
    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, _UPDATES))

    def loss(points: Array) -> Array:
        return jnp.mean((equation_1(u, points) - y) ** 2)

    def update(_: Array, before: tuple[Array, Any]) -> tuple[Array, Any]:
        points, state = before
        change, state = optimiser.update(jax.grad(loss)(points), state)
        return points + change, state

    points, _ = jax.lax.fori_loop(0, _UPDATES, update, (start, optimiser.init(start)))
    return points, jnp.sqrt(loss(points))


def figure_1(path: Path, seed: int, starts: int) -> Table:
    """Fit three control points from random starts, draw the best fit, and list them all."""
    curve, u, fine = Compiled(equation_1), (np.arange(_SAMPLES) + 0.5) / _SAMPLES, np.linspace(0, 1, 1001)
    y = curve(u, _SOURCE)
    first = np.random.default_rng(seed).random((starts, *_SOURCE.shape))
    fitted, errors = Compiled(jax.vmap(fit_points, (0, None, None)))(first, u, y)
    best = errors.argmin()

    with figure(path, "Figure 1: three control points, fitted by gradient descent", 2, sharey=True) as panels:
        titles = "Random start", f"Fitted: the best of {starts} starts"
        for axes, points, title in zip(panels, (first[best], fitted[best]), titles, strict=True):
            axes.plot(u, y, ".", color=GREY, label="data")
            axes.plot(fine, curve(fine, points), color=COLOURS[0], label="equation 1")
            axes.plot(*points, "o", color=COLOURS[1], fillstyle="none", mew=2, ms=9, label="control points")
            axes.set(title=title, xlabel="u")
        panels[0].set_ylabel("f(u)")
        panels[1].legend(frameon=False, loc="lower left", fontsize=9)
    return [
        {"start": index, "RMS error": error, "lowest point": points[1].min(), "lowest datum": y.min()}
        for index, (points, error) in enumerate(zip(fitted, errors, strict=True))
    ]


def _wire_actions(x: Array) -> Array:
    """Two curved wires that cross, and a straight one, as (wire, ...)."""
    return jnp.stack([0.5 + 0.35 * jnp.cos(2.6 * x), 0.15 + 0.7 * x**2, 0.5 + 0 * x])


def _surface(x: Array, u: Array) -> Array:
    """Equation 2 on the grid (x, u)."""
    section = jax.vmap(interpolate, (0, None, None, None))
    return jax.vmap(lambda x: section(u[:, None], _wire_actions(x)[:, None], _HEIGHTS, _SMOOTHING))(x)


def figure_3(path: Path) -> None:
    """Draw a surface whose shape three wires determine, and a cross section of it."""
    grid = np.linspace(0, 1, 101)
    surface, wires = Compiled(_surface)(grid, grid), Compiled(_wire_actions)(grid)
    cut = int(np.abs(grid - _SECTION).argmin())

    with figure(path, "Figure 3: a surface whose shape three wires determine", 3) as (*flat, section):
        for place, title in zip(flat, ("f(x, u)", "with its wires"), strict=True):
            axes = place.figure.add_subplot(place.get_subplotspec(), projection="3d", computed_zorder=False)
            place.remove()
            axes.plot_surface(
                *np.meshgrid(grid, grid, indexing="ij"), surface, cmap="cividis", antialiased=False,
                alpha=1 if place is flat[0] else 0.3, rcount=51, ccount=51, linewidth=0,
            )  # fmt: skip
            ticks = [0, 0.5, 1]
            axes.set(xlabel="x", ylabel="u", xticks=ticks, yticks=ticks, zticks=ticks, zlim=(0, 1))
            axes.set_title(title, fontsize=10)
            axes.view_init(42, -160)
            axes.grid(False)
        section.plot(grid, surface[cut], color=GREY, label="equation 2")
        for wire, height, colour, name in zip(
            wires, _HEIGHTS, COLOURS, ("high", "medium", "low"), strict=False
        ):
            axes.plot(grid, wire, height, color=colour, linewidth=2)
            axes.plot(grid[cut], wire[cut], height, "o", color=colour)
            section.plot(wire[cut], height, "o", color=colour, label=f"{name} wire")
        section.set(title=f"Cross section at x = {_SECTION}", xlabel="u", ylabel="f")
        section.legend(frameon=False, loc="lower right", fontsize=9)
