"""The report and its plots, on a small plant with awkward names and a controller with little training."""

import csv
import dataclasses
import html
import inspect
import io
import os
import re
import shutil
import warnings
from types import SimpleNamespace

import jax.numpy as jnp
import matplotlib
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import dualwire as dw
from dualwire import _compare, _report
from dualwire._evaluate import contender
from dualwire._report import drawing, page
from dualwire._report.parts import quantiles
from dualwire._report.references import bounds
from dualwire._report.sections import compose
from dualwire._report.sections.beliefs import calibration
from dualwire._report.slices import slices
from dualwire._report.widening import stress, widened

STATE, ACTION, GAIN, TARGET, READING, CEILING = (
    "<script>",
    "a$b_c",
    "$\\frac$",
    "_x",
    "=1+1",
    "<b>&" + "_" * 60,
)
TITLE = "</title><script>document.write('ran')</script>"
BASELINES = "fixed", "adaptive", "oracle"
ORDER = "verdict comparison signals beliefs hard-cases safety outside calibration learning q plant"

pytestmark = pytest.mark.filterwarnings("ignore::dualwire.TrainingWarning", "error::RuntimeWarning")


def awkward_plant():
    return dw.Plant(
        states={STATE: dw.Uniform(-0.5, 0.5)},
        actions={ACTION: (-1.0, 1.0)},
        params={GAIN: dw.Uniform(0.5, 1.5)},
        setpoints={TARGET: dw.Uniform(-1.0, 1.0), "wind": dw.Uniform(-0.1, 0.1)},
        step=lambda x, u, p: {STATE: x[STATE] + p[GAIN] * u[ACTION] + p.wind},
        sensors=lambda x, p: {READING: x[STATE]},
        sensor_noise={READING: 0.05},
        cost=lambda x, u, p: (x[STATE] - p[TARGET]) ** 2 + 0.1 * u[ACTION] ** 2,
        constraints=lambda x, u, p: {CEILING: x[STATE] - 0.9},
        limits={STATE: (-1.5, 40.0)},
        failure_cost=20.0,
        horizon=12,
    )


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """One report, with the evidence that it was drawn from."""
    plant, path, gathered = awkward_plant(), tmp_path_factory.mktemp("report") / "report.html", []
    controller, gather = dw.train(plant, method="cases", steps=300, progress=False), _report.gather
    with pytest.MonkeyPatch.context() as patch:
        # Training the baselines is slow, and the command's tests make a report with real ones.
        values, own = controller._learned["values"], contender(controller)
        rivals = {
            name: own._replace(learned={**own.learned, "values": np.roll(values, shift, axis=0)})
            for shift, name in enumerate(BASELINES, 1)
        }
        patch.setattr(_compare, "baselines", lambda *_: rivals)
        patch.setattr(_report, "gather", lambda *given: gathered.append(gather(*given)) or gathered[0])
        comparison = dw.report(controller, plant, path, episodes=256, title=TITLE, progress=False)
    return SimpleNamespace(
        plant=plant, controller=controller, path=path, comparison=comparison, evidence=gathered[0]
    )


@pytest.fixture
def ungathered(made, monkeypatch):
    """Replaces the simulation by its earlier result, and lists the calls made to it."""
    calls = []
    monkeypatch.setattr(_report, "gather", lambda *given: calls.append(given) or made.evidence)
    return calls


def section(evidence, name):
    return next(each for each in compose(evidence) if each.name == name)


def table(evidence, name):
    rows = next(block.rows for block in section(evidence, name).blocks if hasattr(block, "rows"))
    return {row[0]: row[1:] for row in rows[1:]}


def layers(panel):
    return {layer.mark.label: layer for layer in panel.layers}


def with_trajectories(evidence, **changes):
    """The evidence, with the controller's trajectories changed."""
    result = dataclasses.replace(evidence.result, trajectories=dataclasses.replace(evidence.found, **changes))
    results = {**evidence.comparison, "controller": result}
    comparison = dw.Comparison(results, evidence.plant, evidence.training, least=0.0, trained_on=None)
    return dataclasses.replace(evidence, comparison=comparison)


def test_the_page_has_its_sections_in_order_and_says_that_training_was_short(made):
    text = made.path.read_text()
    assert re.findall(r'<section id="([\w-]+)"', text) == ORDER.split()
    assert "undertrained" in text.partition("</section>")[0]
    for statement in (*made.comparison.findings, *made.comparison.table()[1]):
        assert statement in html.unescape(text)
    assert list(made.path.parent.iterdir()) == [made.path]


def test_in_a_browser_it_loads_nothing_fits_the_screen_and_shows_names_as_text(made):
    chromium = shutil.which("chromium")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("chromium is not on PATH")
    assert chromium
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"]).new_page()
        requests, complaints = [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("console", lambda message: complaints.append(message.text))
        tab.goto(made.path.as_uri())
        assert ([url for url in requests if not url.startswith("data:")], complaints) == (
            [made.path.as_uri()],
            [],
        )
        assert (tab.title(), tab.locator("script, b").count()) == (TITLE, 0)
        captions = tab.locator("figcaption").all_inner_texts()
        assert {ACTION, GAIN, READING, CEILING, f"{STATE} − {TARGET}"} <= set(captions)
        for width in (1280, 390):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") == width
            images = tab.evaluate("[...document.images].map(i => [i.naturalWidth, i.width])")
            assert len(images) == len(captions)
            assert all(natural == drawing.PIXELS[0] and 320 <= shown <= 460 for natural, shown in images)


def test_plots_keep_names_as_text_and_change_no_setting(made, ungathered):
    before = dict(matplotlib.rcParams)
    figures = dw.plots(made.controller, made.plant, progress=False)
    assert dict(matplotlib.rcParams) == before
    names = "comparison states setpoints readings actions beliefs unknowns worst constraints outside"
    assert set(figures) - {"failures"} == {*names.split(), "calibration", "learning", "q"}
    (axes,) = figures["unknowns"].axes
    assert (axes.get_title("left"), axes.get_xlabel()) == (f"cost against {GAIN}", GAIN)
    # As mathematics, the gain's name would not parse.
    assert figures["unknowns"]._repr_png_().startswith(b"\x89PNG")
    assert {text.get_text() for text in figures["unknowns"].legends[0].texts} > set(made.comparison)


def test_no_cell_of_the_csv_is_a_formula(made):
    heading, *rows = csv.reader(io.StringIO(made.evidence.found.to_frame().to_csv(index=False)))
    assert f"reading.{READING}" in heading
    assert all(cell[0].isalpha() for cell in heading)
    assert all(re.fullmatch(r"True|False|-?[\d.]+(e[-+]\d+)?", cell) for row in rows for cell in row)


def test_a_state_is_drawn_with_its_own_setpoint_limit_and_constraint(made):
    found, typical = made.evidence.found, made.evidence.typical
    states, setpoints, *_ = section(made.evidence, "signals").charts
    (panel,) = states.panels
    drawn = layers(panel)
    np.testing.assert_array_equal(drawn["its setpoint"].y, found.setpoints[TARGET][typical])
    assert (drawn["limit"].y, drawn["constraint"].y) == pytest.approx((-1.5, 0.9))
    assert panel.title == f"{STATE} (off the scale: limit 40)"
    assert [each.title for each in setpoints.panels] == [f"{STATE} − {TARGET}", "setpoint wind"]


def test_a_constraint_on_one_signal_is_a_bound_however_it_is_written(made):
    def constraints(x, u, p):
        return {
            "both sides": abs(x[STATE] - 1) - 8,
            "scaled": 1 - u[ACTION] / 0.25,
            "curved": u[ACTION] ** 2 - 0.25,
            "joint": x[STATE] + u[ACTION],
            "unknown": x[STATE] - p[GAIN],
            "slew": u[ACTION] - p.last[ACTION] - 0.1,
        }

    assert bounds(made.plant.replace(constraints=constraints), made.evidence.result) == {
        ("states", STATE): pytest.approx([-7, 9]),
        ("actions", ACTION): pytest.approx([0.25, -0.5, 0.5]),
    }


def test_the_learning_curve_stands_alone_and_may_rise(made):
    training = dataclasses.replace(made.evidence.training, curve=[[0, 1.0, 0.1], [300, 2.0, 0.1]])
    (chart,) = section(dataclasses.replace(made.evidence, training=training), "learning").charts
    assert not {mark.label for mark in chart.marks} & set(BASELINES)
    assert "rise as the constraints take hold" in chart.caption


def test_q_is_flat_where_the_wires_agree(made):
    first, points = made.evidence.slices[0], np.array([[4.6, 4.6], [759.0885, 759.0905]])
    assert not first.agreed
    agreed = first._replace(curve=points, wires=points, chosen=points[:, 0], agreed=True)
    (chart,) = section(dataclasses.replace(made.evidence, slices=[agreed]), "q").charts
    assert np.ptp(drawing.figure(chart).axes[0].get_ylim()) == pytest.approx(7.59, rel=0.01)


def test_signatures_need_no_package_to_be_imported():
    assert "DataFrame" in str(inspect.signature(dw.Trajectories.to_frame))
    assert "Figure" in str(inspect.signature(dw.plots))


def test_the_worst_episode_is_the_dearest(made):
    result = made.comparison["controller"]
    rows, worst = table(made.evidence, "hard-cases"), result.costs.argmax()
    assert float(rows["cost"][0]) == pytest.approx(result.costs[worst], rel=1e-3)
    assert float(rows[GAIN][0]) == pytest.approx(result.params[GAIN][worst], rel=1e-3)


@pytest.mark.parametrize(("claim", "word"), [(1.0, "about right"), (0.4, "overconfident"), (3.0, "cautious")])
def test_calibration_compares_errors_with_claims(made, claim, word):
    truth = made.evidence.found.params[GAIN]
    errors = np.random.default_rng(0).choice([-0.1, 0.1], truth.shape)
    evidence = with_trajectories(
        made.evidence, estimates={GAIN: truth + errors}, sds={GAIN: 0 * truth + 0.1 * claim}
    )
    _, ratio, said = table(evidence, "calibration")[GAIN]
    assert (float(ratio), said) == (pytest.approx(1 / claim, rel=0.06), word)


@pytest.mark.parametrize(
    ("switch", "claim", "word"),
    [(0.05, 0.01, "about right"), (0.05, 0.003, "overconfident"), (None, 0.01, "overconfident")],
)
def test_calibration_excuses_only_the_jumps_that_were_declared(made, switch, claim, word):
    episode, t = np.indices(made.evidence.found.costs.shape)
    truth = 1.0 + (t > episode % 20)
    late = 1.01 + (t > episode % 20 + 2)
    evidence = with_trajectories(
        made.evidence, params={GAIN: truth}, estimates={GAIN: late}, sds={GAIN: 0 * truth + claim}
    )
    declared = SimpleNamespace(params={GAIN: dw.Uniform(1, 2, switch=switch)})
    said = calibration(dataclasses.replace(evidence, trained_on=declared))
    assert (said.blocks[1].rows[1][-1], "jump" in said.blocks[0]) == (word, bool(switch))


def test_a_plant_that_runs_away_can_be_drawn(made):
    growth = np.array([1.0, 1e50, 1e300, np.inf, *[np.nan] * 8])
    found = made.evidence.found
    evidence = with_trajectories(
        made.evidence, states={STATE: np.ones_like(found.costs) * growth}, costs=(1 + found.costs) * growth
    )
    panels = [section(evidence, name).charts[0].panels[0] for name in ("comparison", "signals")]
    with warnings.catch_warnings(action="error"):
        assert all(drawing.image(panel).startswith(b"RIFF") for panel in panels)


def test_a_long_page_is_cut_short_and_says_so(made, monkeypatch):
    many = {f"x{i}": made.evidence.found.costs for i in range(200)}
    monkeypatch.setattr(page, "image", lambda panel: b"")
    text = page.render(with_trajectories(made.evidence, readings=many), "", lambda *_: None)
    assert text.count("<img") == page.MOST_PANELS
    assert re.search(r"These are the first \d+ of 200 plots", text)


@pytest.mark.parametrize("method", ["cases", "wires"])
def test_q_is_what_the_controller_itself_gives(made, request, method):
    controller, result = made.controller, made.evidence.result
    if method == "wires":
        controller = request.getfixturevalue("beacon")
        result = dw.evaluate(controller, controller.plant, episodes=1)
    found, last = result.trajectories, slices(controller, result, 0)[-1]
    controller.reset()
    for t in range(last.decision + 1):
        controller.step({name: values[0, t] for name, values in (found.readings | found.setpoints).items()})
    assert last.chosen[0] == pytest.approx(found.actions[last.action][0, last.decision], abs=1e-5)
    assert last.wires[1] == pytest.approx(controller.wires[1], rel=1e-4)
    assert last.curve[1, 30] == pytest.approx(controller.q(last.curve[0, 30]), rel=1e-3)


@pytest.mark.parametrize(
    ("prior", "expected"),
    [
        (dw.Uniform(10.0, 14.0, switch=0.1), dw.Uniform(8.0, 16.0, switch=0.1)),
        (dw.Uniform(-1.0, 3.0, drift=0.1), dw.Uniform(-3.0, 5.0, drift=0.1)),
        (dw.Uniform(-9.0, -1.0), dw.Uniform(-13.0, -0.5)),
        (dw.Choice([1.0, 5.0]), dw.Uniform(0.5, 7.0)),
        (dw.LogNormal(2.0, 0.3), dw.LogNormal(2.0, 0.6)),
    ],
)
def test_a_widened_prior_keeps_its_sign(prior, expected):
    assert widened(prior) == expected


def test_the_widened_plant_is_drawn_beyond_the_prior_or_explained(made):
    gains = made.evidence.stress.result.params[GAIN]
    assert (gains.min(), gains.max()) == pytest.approx((0.25, 2.0), abs=0.02)
    brittle = made.plant.replace(cost=lambda x, u, p: jnp.sqrt(p[GAIN] - 0.5))
    assert "cost gives NaN" in stress(made.controller, brittle, 1, 0)


def test_quantiles_leave_out_episodes_that_have_ended():
    values = np.array([[3.0, 9.0, np.nan], [1.0, np.nan, np.nan], [2.0, np.inf, np.nan]])
    np.testing.assert_array_equal(quantiles(values, 0, 0.5, 1), [[k, 9, np.nan] for k in (1, 2, 3)])


@pytest.mark.parametrize(("path", "message"), [("absent/report.html", "no folder"), (".", "is a folder")])
def test_a_bad_path_is_refused_before_any_work(made, ungathered, tmp_path, path, message):
    with pytest.raises(dw.FileError, match=message):
        dw.report(made.controller, made.plant, tmp_path / path)
    assert ungathered == []


def test_a_failure_leaves_the_old_page(made, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("older")
    with pytest.raises(dw.InvalidType, match="plant must be a dw.Plant"):
        dw.report(made.controller, "car", path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["older"]
