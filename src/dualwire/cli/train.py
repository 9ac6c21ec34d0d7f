"""`dualwire train`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

import dualwire as dw
from dualwire._errors import InvalidValue, whole_number
from dualwire._methods import METHODS
from dualwire.cli.common import (
    JsonOption,
    PlantArgument,
    SeedOption,
    check_output,
    describe,
    print_json,
    score,
    unused,
    working,
)
from dualwire.cli.resolve import resolve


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
    with working(), resolve(plant) as found:
        default = Path(f"{found.name}.safetensors")
        check_output(output or unused(default), [found])

        options = _method_options(option or [])
        budget = None if steps is None else whole_number("steps", steps, 1)
        controller = dw.train(
            found.plant, seed=seed, effort=effort, method=method, steps=budget, progress=True, **options
        )

        # Chosen only now, since another run may have taken a name while this one trained.
        path = output or unused(default)
        controller.save(path)
        if output is None and path != default:
            typer.echo(f"{default} exists already, so this controller is in {path}", err=True)

    check = controller.training
    if as_json:
        print_json(
            {"plant": plant, "file": str(path), "seed": seed, "steps": int(check.steps), **score(check)}
        )
    else:
        typer.echo(f"{plant}: {describe(check)}")
        typer.echo(f"Saved to {path}")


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
