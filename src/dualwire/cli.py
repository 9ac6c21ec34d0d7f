"""The `dualwire` command."""

import dataclasses
import inspect
import itertools
import json
import math
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, redirect_stdout
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

import dualwire as dw
from dualwire._errors import DualwireError, FileError, InvalidValue, TrainingError, whole_number
from dualwire._methods import METHODS
from dualwire._report.files import write_whole
from dualwire._resolve import Resolved, resolve
from dualwire._store import check_writable
from dualwire.gallery import PLANTS
from dualwire.reproduce import PAPERS, reproduce
from dualwire.reproduce._output import markdown, plain

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)

PlantArgument = Annotated[
    str,
    typer.Argument(metavar="PLANT", help="A gallery name, file.py (its variable `plant`) or file.py:name."),
]
FileArgument = Annotated[Path, typer.Argument(metavar="FILE", help="A controller trained on PLANT.")]
OnOption = Annotated[str | None, typer.Option(metavar="PLANT", help="Try it on a changed plant.")]
EpisodesOption = Annotated[int, typer.Option(min=1, metavar="N", help="How many episodes to run.")]
SeedOption = Annotated[int, typer.Option(min=0, metavar="N", help="The seed of all random draws.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result alone, as JSON.")]


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"dualwire {version('dualwire')}")
        raise typer.Exit


@app.callback()
def main(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train controllers that learn about their plant while they control it."""


@app.command()
def train(
    plant: PlantArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to save. [default: NAME.safetensors]"),
    ] = None,
    seed: SeedOption = 0,
    effort: Annotated[float, typer.Option(metavar="X", help="Scales the training budget.")] = 1.0,
    method: Annotated[str, typer.Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.")] = "wires",
    steps: Annotated[
        float | None, typer.Option(metavar="N", help="Caps the decisions of experience.")
    ] = None,
    option: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="An option of the method. May be repeated.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a controller for a plant, and save it."""
    with _working(), resolve(plant) as found:
        default = Path(f"{found.name}.safetensors")
        _check_output(output or _unused(default), [found])

        options = _method_options(option or [])
        budget = None if steps is None else whole_number("steps", steps, 1)
        controller = dw.train(
            found.plant, seed=seed, effort=effort, method=method, steps=budget, progress=True, **options
        )

        # Chosen only now, since another run may have taken a name while this one trained.
        path = output or _unused(default)
        controller.save(path)
        if output is None and path != default:
            typer.echo(f"{default} exists already, so this controller is in {path}", err=True)

    check = controller.training
    if as_json:
        score = _score(check)
        _print_json({"plant": plant, "file": str(path), "seed": seed, "steps": int(check.steps), **score})
    else:
        typer.echo(f"{plant}: {_describe(check)}")
        typer.echo(f"Saved to {path}")


@app.command()
def evaluate(
    plant: PlantArgument,
    file: FileArgument,
    on: OnOption = None,
    episodes: EpisodesOption = 1000,
    seed: SeedOption = 0,
    baselines: Annotated[
        bool, typer.Option(help="Compare with the baselines, which are trained on first use and then kept.")
    ] = True,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the controller's trajectories.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate a saved controller, and print its cost beside the baselines'."""
    with _working(), _loaded(plant, file, on, csv) as (controller, tried):
        comparison = dw.compare(controller, tried.plant, episodes, seed) if baselines else None
        result = (
            comparison["controller"] if comparison else dw.evaluate(controller, tried.plant, episodes, seed)
        )
        if csv:
            write_whole(csv, result.trajectories.to_frame().to_csv(index=False))
            typer.echo(f"Wrote {len(result.trajectories.costs)} of {episodes} episodes to {csv}", err=True)

    if as_json:
        run = {"plant": plant, "file": str(file), "on": on, "seed": seed, "episodes": episodes}
        _print_json({**run, **_score(result), **(_judgement(comparison) if comparison else {})})
    else:
        typer.echo(f"{on or plant}: {_describe(result)} (episodes: {episodes})")
        if comparison:
            typer.echo(f"\n{comparison}")


@app.command()
def report(
    plant: PlantArgument,
    file: FileArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to write. [default: NAME.html]"),
    ] = None,
    on: OnOption = None,
    episodes: EpisodesOption = 1000,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Write one HTML page on whether to trust a saved controller."""
    with _working(), _loaded(plant, file, on, output) as (controller, tried):
        path = output or _unused(Path(f"{tried.name}.html"))
        comparison = dw.report(
            controller, tried.plant, path, episodes, seed, title=f"{file.name} on {tried.name}"
        )

    if as_json:
        run = {"plant": plant, "file": str(file), "on": on, "seed": seed, "episodes": episodes}
        _print_json(
            {**run, "report": str(path), **_score(comparison["controller"]), **_judgement(comparison)}
        )
    else:
        typer.echo(comparison.verdict)
        typer.echo(f"The report is in {path}")


@app.command("reproduce")
def reproduce_paper(
    paper: Annotated[str, typer.Argument(metavar="PAPER", help=f"{' or '.join(PAPERS)}.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Where to write. [default: PAPER]")
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Repeat a paper's experiments, and write figures and a table of results."""
    folder = output or Path(paper)
    with _working():
        table = reproduce(paper, folder, seed)

    if as_json:
        _print_json({"paper": paper, "folder": str(folder), "seed": seed, "results": plain(table)})
    else:
        typer.echo(markdown(table))
        typer.echo(f"The figures and the table are in {folder}")


@app.command()
def gallery(as_json: JsonOption = False) -> None:
    """List the built-in plants."""
    about = {name: (inspect.getdoc(declare) or "").partition("\n")[0] for name, declare in PLANTS.items()}
    if as_json:
        _print_json([{"name": name, "description": text} for name, text in about.items()])
    else:
        width = max(map(len, about))
        for name, text in about.items():
            typer.echo(f"{name:{width}}  {text}")


@contextmanager
def _working() -> Iterator[None]:
    """Keep standard output for the result, and turn the library's errors into a message and a status."""
    try:
        with redirect_stdout(sys.stderr):
            yield
    except DualwireError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1 if isinstance(error, TrainingError) else 2) from None


@contextmanager
def _loaded(
    plant: str, file: Path, on: str | None, output: Path | None
) -> Iterator[tuple[dw.Controller, Resolved]]:
    """The saved controller and the plant to try it on, if `output` may be written."""
    with ExitStack() as stack:
        plants = [stack.enter_context(resolve(each)) for each in (plant, on) if each is not None]
        if output:
            _check_output(output, plants, file)
        yield dw.load(file, plants[0].plant), plants[-1]


def _check_output(output: Path, plants: list[Resolved], controller: Path | None = None) -> None:
    """Refuse an output that cannot be written, or that would replace an input."""
    check_writable(output)
    inputs = {each.source: "the plant's own source file" for each in plants}
    for path, what in {**inputs, controller: "the controller's own file"}.items():
        if path and path.exists() and output.exists() and output.samefile(path):
            raise FileError(f"{output} is {what}. Choose another output.")


def _method_options(pairs: list[str]) -> dict[str, Any]:
    """The keywords that NAME=VALUE pairs give. A value is read as JSON, or else kept as text."""
    options = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        name = name.replace("-", "_")
        if not (name and equals):
            raise InvalidValue(f"--option takes NAME=VALUE, as in explore=0.1, but got {pair!r}.")
        if name in ("plant", "seed", "effort", "method", "steps", "progress"):
            raise InvalidValue(f"--option is for the method's own options, and {name} is not one of them.")
        try:
            options[name] = json.loads(text)
        except ValueError:
            options[name] = text
    return options


def _unused(path: Path) -> Path:
    """`path`, or the first of NAME-2, NAME-3, ... beside it that does not exist."""
    numbered = (path.with_stem(f"{path.stem}-{n}") for n in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not os.path.lexists(each))


def _score(found: dw.Training | dw.Evaluation) -> Mapping[str, object]:
    figures = _finite(cost=found.cost, stderr=found.stderr, failure_rate=found.failure_rate)
    return {**figures, "violations": found.violations}


def _judgement(comparison: dw.Comparison) -> Mapping[str, object]:
    gaps = {name: comparison.gap(name) for name in comparison if name != "controller"}
    return {
        "baselines": {
            name: {**_score(comparison[name]), **_finite(gap=gap.mean, gap_stderr=gap.stderr)}
            for name, gap in gaps.items()
        },
        "findings": comparison.findings,
        "verdict": dataclasses.asdict(comparison.verdict),
    }


def _finite(**figures: float) -> Mapping[str, float | None]:
    """The figures for JSON, which has no NaN or infinity."""
    return {name: float(value) if math.isfinite(value) else None for name, value in figures.items()}


def _describe(found: dw.Training | dw.Evaluation) -> str:
    error = f" +/- {found.stderr:.2g}" if math.isfinite(found.stderr) else ""
    broken = "".join(f", {name!r} broken on {share:.2%}" for name, share in found.violations.items())
    return f"cost {found.cost:.5g}{error}, failure rate {100 * found.failure_rate:.3g}%{broken}"


def _print_json(result: object) -> None:
    typer.echo(json.dumps(result, allow_nan=False))
