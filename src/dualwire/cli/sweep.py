"""`dualwire sweep`."""

import itertools
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dualwire as dw
from dualwire._base.errors import InvalidValue
from dualwire.cli.common import INTERRUPTED, JsonOption, print_json, score, working
from dualwire.cli.resolve import late_imports, resolve
from dualwire.cli.train import EffortOption, MethodOption, OptionOption, StepsOption, method_options

if TYPE_CHECKING:
    from dualwire._sweep.parcel import Variant


def sweep(
    plants: Annotated[
        list[str],
        typer.Argument(metavar="PLANT...", help="A gallery name, file.py or file.py:name, for each variant."),
    ],
    seeds: Annotated[int, typer.Option(min=1, metavar="N", help="Train each with the seeds 0 to N - 1.")],
    folder: Annotated[
        Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where runs are kept, and resumed from.")
    ] = Path("sweep"),
    on: Annotated[
        str | None,
        typer.Option(metavar="PLANT", help="Judge all runs on this plant. [default: each on its own]"),
    ] = None,
    episodes: Annotated[int, typer.Option(min=1, metavar="N", help="Episodes to judge each run on.")] = 1000,
    workers: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Local processes. [default: one for two cores]")
    ] = None,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on the Ray cluster at HOST:PORT, or auto.")
    ] = None,
    effort: EffortOption = 1.0,
    method: MethodOption = None,
    steps: StepsOption = None,
    option: OptionOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train many seeds of one or more plants, and choose the best."""
    with working():
        if len(set(plants)) < len(plants):
            raise InvalidValue("A PLANT is given twice. For more runs of it, raise --seeds.")
        variants: dict[str, Any] = {}
        for argument in plants:
            name, variant = _variant(argument)
            taken = {each.casefold() for each in variants}
            names = itertools.chain([name], (f"{name}-{n}" for n in itertools.count(2)))
            variants[next(each for each in names if each.casefold() not in taken)] = variant
        judge = None if on is None else _variant(on)[1]
        given: dict[str, Any] = {"folder": folder, "on": judge, "episodes": episodes, "workers": workers}
        given |= {"ray": ray, "effort": effort, "method": method, "steps": steps, "progress": True}
        options = method_options(option or [], ["plants", "seeds", *given])
        try:
            found = dw.sweep(variants, seeds, **given, **options)
        except KeyboardInterrupt:
            typer.echo(
                f"Interrupted. Finished runs are kept in {folder}: the same command goes on.", err=True
            )
            raise typer.Exit(INTERRUPTED) from None
        if resumed := sum(run.resumed for run in found.runs):
            typer.echo(f"{resumed} of the {len(found.runs)} runs came from an earlier sweep in {folder}.")

    if not as_json:
        typer.echo(found)
        return
    print_json(
        {
            "plants": dict(zip(variants, plants, strict=True)),
            "on": on,
            "folder": str(folder),
            "episodes": episodes,
            "runs": [_record(run, run.score) for run in found.runs],
            "winners": {name: _record(run, run.confirmed) for name, run in found.winners.items()},
            "best": _record(found.best, found.best.confirmed) if found.comparable else None,
        }
    )


def _variant(argument: str) -> tuple[str, Variant]:
    """A name that will do for a folder, and the plant with all that it needs from beside its file."""
    from dualwire._sweep.parcel import Variant

    with resolve(argument) as found:
        return re.sub(r"^-|[^\w-]", "_", found.name)[:90], Variant(found.plant, late_imports(found))


def _record(run: dw.Run, figures: dw.Score | None) -> Mapping[str, object]:
    named = {"variant": run.variant, "seed": run.seed}
    if figures is None:
        return {**named, "error": run.error}
    kept = {"file": str(run.file), "resumed": run.resumed, "faults": run.faults}
    return {**named, **kept, **score(figures), "within_risk": not figures.excess}
