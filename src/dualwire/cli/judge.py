"""`dualwire evaluate` and `dualwire report`."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer

import dualwire as dw
from dualwire._base.errors import InvalidValue
from dualwire._base.figures import summary
from dualwire._base.files import write_whole
from dualwire.cli.common import (
    EpisodesOption,
    FileArgument,
    JsonOption,
    OnOption,
    PlantArgument,
    SeedOption,
    finite,
    loaded,
    print_json,
    score,
    unused,
    working,
)


def evaluate(
    plant: PlantArgument,
    file: FileArgument,
    on: OnOption = None,
    episodes: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many episodes to run. [default: 1000, or 100 of gym:ID]"),
    ] = None,
    seed: SeedOption = 0,
    alone: Annotated[
        bool,
        typer.Option(
            "--no-baselines", help="Skip the baselines, which are trained on first use and then kept."
        ),
    ] = False,
    csv: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the controller's trajectories.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Simulate a saved controller, and compare it with the baselines."""
    with working(), loaded(plant, file, on, csv) as (controller, tried):
        if isinstance(tried.subject, Path):
            raise InvalidValue("A log cannot be simulated. Give a plant or gym:ID with --on.")
        plant_given = isinstance(tried.subject, dw.Plant)
        episodes = episodes or (1000 if plant_given else 100)
        comparison = (
            dw.compare(controller, tried.plant, episodes, seed) if plant_given and not alone else None
        )
        result = (
            comparison["controller"] if comparison else dw.evaluate(controller, tried.subject, episodes, seed)
        )
        if csv:
            write_whole(csv, result.trajectories.to_frame().to_csv(index=False))
            typer.echo(f"Wrote {len(result.trajectories.costs)} of {episodes} episodes to {csv}", err=True)

    if as_json:
        run = {"plant": plant, "file": str(file), "on": on, "seed": seed, "episodes": episodes}
        print_json({**run, **score(result), **(_judgement(comparison) if comparison else {})})
    else:
        typer.echo(f"{on or plant}: {summary(result)} (episodes: {episodes})")
        if comparison:
            typer.echo(f"\n{comparison}")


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
    with working(), loaded(plant, file, on, output) as (controller, tried):
        path = output or unused(Path(f"{tried.name}.html"))
        comparison = dw.report(
            controller, tried.plant, path, episodes, seed, title=f"{file.name} on {tried.name}"
        )

    if as_json:
        run = {"plant": plant, "file": str(file), "on": on, "seed": seed, "episodes": episodes}
        print_json({**run, "report": str(path), **score(comparison["controller"]), **_judgement(comparison)})
    else:
        typer.echo(comparison.verdict)
        typer.echo(f"The report is in {path}")


def _judgement(comparison: dw.Comparison) -> Mapping[str, object]:
    gaps = {name: comparison.gap(name) for name in comparison if name != "controller"}
    return {
        "baselines": {
            name: {**score(comparison[name]), **finite(gap=gap.mean, gap_stderr=gap.stderr)}
            for name, gap in gaps.items()
        },
        "findings": comparison.findings,
        "verdict": dataclasses.asdict(comparison.verdict),
    }
