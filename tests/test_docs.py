"""The manual builds, its links lead somewhere, and its examples run."""

import contextlib
import random
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt
from sybil import Sybil
from sybil.parsers.markdown import CodeBlockParser, SkipParser
from typer.main import get_command
from typer.testing import CliRunner

import dualwire as dw
from dualwire import _baselines
from dualwire.cli import app

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs" / "tutorial.md"
OUTSIDE_THE_SITE = [ROOT / name for name in ("README.md", "CONTRIBUTING.md", "CHANGELOG.md")]
PAGES = [*OUTSIDE_THE_SITE, *sorted(ROOT.glob("docs/*.md"))]
EFFORT = 0.02

pytestmark = pytest.mark.filterwarnings("ignore::dualwire.TrainingWarning")


def run_python(example):
    if name := re.match(r"# (\w+\.py)\n", example.parsed):
        Path(name[1]).write_text(example.parsed)
    # The padding gives a traceback the page's own line numbers.
    exec(compile("\n" * example.line + example.parsed, example.path, "exec"), example.namespace)


def run_commands(example):
    for line in example.parsed.splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "dualwire"
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.stderr}"


def run_c(example):
    if not shutil.which("cc"):
        pytest.skip("There is no C compiler.")
    Path("main.c").write_text(example.parsed)
    flags = ["-std=c99", "-Wall", "-Werror", "-Ifirmware"]
    subprocess.run(["cc", *flags, "main.c", "firmware/heater.c", "-lm", "-o", "main"], check=True)
    assert subprocess.run(["./main"]).returncode == 0


RUNNERS = {"python": run_python, "sh": run_commands, "c": run_c}
SYBIL = Sybil([*(CodeBlockParser(*runner) for runner in RUNNERS.items()), SkipParser()])


def run(page, folder, names):
    """Run the examples of `page` in `folder`, from these `names`, and return the names that they leave."""
    document = SYBIL.parse(page)
    document.namespace.update(names)
    with contextlib.chdir(folder):
        for example in document.examples():
            example.evaluate()
    return document.namespace


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def languages(page):
    return {token.info for token in tokens(page) if token.type == "fence"}


@pytest.fixture(scope="module")
def thrifty():
    """Little training, one seed in a sweep, and none of the papers' experiments."""
    train, sweep = dw.train, dw.sweep
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dw, "train", lambda source, **given: train(source, **given | {"effort": EFFORT}))
        patch.setattr(
            dw, "sweep", lambda plants, **given: sweep(plants, **given | {"effort": EFFORT, "seeds": 1})
        )
        patch.setattr(_baselines, "EFFORT", EFFORT)
        for paper in ("_dual_control", "_wire_fitting"):
            patch.setattr(f"dualwire.reproduce.{paper}.run", lambda folder, seed: [{"seed": seed}])
        yield


@pytest.fixture(scope="module")
def tutorial(thrifty, tmp_path_factory):
    random.seed(0)  # the simulated board's noise
    folder = tmp_path_factory.mktemp("tutorial")
    return SimpleNamespace(folder=folder, names=run(TUTORIAL, folder, {}))


def test_the_tutorial_follows_its_targets_and_finds_the_gain(tutorial):
    log = tutorial.names["run"]
    settled = log[log.time % 600 >= 450]
    assert (settled.temperature - settled.target).abs().max() < 3.0
    assert (log.gain.iloc[0], log.gain.iloc[-1]) == pytest.approx((0.8, 0.6), abs=0.02)
    assert {"heater.html", "run.png", "firmware"} <= {file.name for file in tutorial.folder.iterdir()}


def test_the_readme_stands_alone(thrifty, tmp_path):
    names = run(ROOT / "README.md", tmp_path, {})
    assert names["action"][0] < 0
    assert (tmp_path / "firmware" / "controller.c").exists()


@pytest.mark.parametrize(
    "page",
    [page for page in sorted(ROOT.glob("docs/*.md")) if page != TUTORIAL and languages(page) & set(RUNNERS)],
    ids=lambda page: page.stem,
)
def test_examples_run_after_the_tutorial(page, tutorial, tmp_path):
    assert list(SYBIL.parse(page).examples())
    shutil.copytree(tutorial.folder, tmp_path, dirs_exist_ok=True)
    run(page, tmp_path, {name: tutorial.names[name] for name in ("plant", "controller")})


def test_no_block_escapes_the_tests_by_its_language():
    assert {page.name: other for page in PAGES if (other := languages(page) - {*RUNNERS, "text"})} == {}


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    shutil.copy(ROOT / "zensical.toml", folder)
    for part in ("docs", "src"):
        shutil.copytree(ROOT / part, folder / part, ignore=shutil.ignore_patterns("__pycache__"))
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    build = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert build.returncode == 0, build.stdout + build.stderr
    return folder / "site"


def anchors(built):
    return set(re.findall(r' id="([^"]+)"', built.read_text()))


def test_the_site_builds_with_every_page_in_its_menu(site):
    linked = set(
        re.findall(r'href="(?:\./)?([\w-]+)\.html" class="md-nav__link', (site / "index.html").read_text())
    )
    assert linked == {page.stem for page in ROOT.glob("docs/*.md")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_and_pictures_lead_somewhere(page, site):
    inline = [child for token in tokens(page) for child in token.children or ()]
    links = [urlsplit(url) for each in inline if (url := each.attrs.get("href") or each.attrs.get("src"))]
    for link in (link for link in links if not link.scheme):
        target = (page.parent / link.path).resolve() if link.path else page
        assert target.exists(), link.geturl()
        if link.fragment:
            assert link.fragment in anchors(site / f"{target.stem}.html"), link.geturl()


def test_the_reference_has_every_public_name(site):
    assert {f"dualwire.{name}" for name in dw.__all__} - anchors(site / "library.html") == set()


def test_the_reference_has_every_option_of_every_command(site):
    commands = get_command(app).commands.values()
    options = {flag for command in commands for param in command.params for flag in param.opts}
    listed = set(re.findall(r"--[\w-]+", (site / "command.html").read_text()))
    assert {flag for flag in options if flag.startswith("--")} - listed == set()
