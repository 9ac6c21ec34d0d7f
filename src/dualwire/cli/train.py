"""`dualwire train`."""

import functools
import json
from collections.abc import Container
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import dualwire as dw
from dualwire._base.errors import InvalidValue, whole_number
from dualwire.cli.common import (
    INTERRUPTED,
    JsonOption,
    PlantArgument,
    SeedOption,
    check_output,
    column_of,
    load,
    print_json,
    score,
    unused,
    working,
)
from dualwire.cli.resolve import Resolved, resolve

_OWN_KEYWORDS = ("source", "seed", "effort", "method", "steps", "start", "window", "progress")

EffortOption = Annotated[float, typer.Option(metavar="X", help="Scales the training budget.")]
MethodOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="wires, advantage-wires, backprop-wires, cases or memory-wires. [default: wires]"
    ),
]
StepsOption = Annotated[float | None, typer.Option(metavar="N", help="Caps the decisions of experience.")]
OptionOption = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="An option of the method. May be repeated.")
]


def train(
    plant: PlantArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Where to save. [default: NAME.safetensors]"),
    ] = None,
    seed: SeedOption = 0,
    effort: EffortOption = 1.0,
    method: MethodOption = None,
    steps: StepsOption = None,
    option: OptionOption = None,
    start: Annotated[Path | None, typer.Option(metavar="FILE", help="A controller to go on from.")] = None,
    start_plant: Annotated[
        str | None, typer.Option(metavar="PLANT", help="What --start was trained on. [default: PLANT]")
    ] = None,
    window: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="Without a plant, the earlier decisions to remember."),
    ] = None,
    reading: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A log's reading. May be repeated.")
    ] = None,
    action: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN=LOW:HIGH", help="A log's action. May be repeated.")
    ] = None,
    cost: Annotated[str | None, typer.Option(metavar="COLUMN", help="A log's cost.")] = None,
    episode: Annotated[str | None, typer.Option(metavar="COLUMN", help="A log's episode labels.")] = None,
    failed: Annotated[str | None, typer.Option(metavar="COLUMN", help="A log's marks of failure.")] = None,
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A log's times, to check their order.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a controller from a plant, an environment or a log."""
    with working(), resolve(plant) as found:
        default = Path(f"{found.name}.safetensors")
        check_output(output or unused(default), [found])

        options = method_options(option or [], _OWN_KEYWORDS)
        budget = None if steps is None else whole_number("steps", steps, 1)
        source = _source(found, reading, action, cost=cost, episode=episode, failed=failed, time=time)
        with resolve(start_plant) if start_plant else nullcontext(found) as origin:
            options |= {"start": start and load(start, origin), "window": window}
            try:
                controller = dw.train(
                    source, seed=seed, effort=effort, method=method, steps=budget, progress=True, **options
                )
            except dw.Interrupted as stop:
                _rescue(stop.controller, output or default)
                raise typer.Exit(INTERRUPTED) from None

        # Chosen only now, since another run may have taken a name while this one trained.
        path = output or unused(default)
        controller.save(path)
        if output is None and path != default:
            typer.echo(f"{default} exists already, so this controller is in {path}", err=True)

    check = controller.training
    if as_json:
        run = {"plant": plant, "file": str(path), "seed": seed, "steps": int(check.steps)}
        print_json(
            {**run, **score(check), **({} if check.coverage is None else {"coverage": check.coverage})}
        )
    else:
        typer.echo(f"{plant}: {check}")
        typer.echo(f"Saved to {path}")


def _rescue(controller: dw.Controller | None, wanted: Path) -> None:
    """Save what an interrupted training had learned, but never over what may be a finished one."""
    if controller is None:
        typer.echo("Interrupted before anything was learned, so nothing is saved.", err=True)
        return
    path = unused(wanted)
    controller.save(path)
    typer.echo(f"Interrupted. The best controller so far is in {path}", err=True)


def _source(
    found: Resolved, readings: list[str] | None, actions: list[str] | None, **others: str | None
) -> Any:
    """What to train from. The other arguments name a log's columns."""
    if not isinstance(found.subject, Path):
        if readings or actions or any(others.values()):
            raise InvalidValue(f"Columns are for a log, and {found.name} is not one.")
        return found.subject
    if found.source is None:
        return dw.read_log(found.subject.as_posix())
    if not (readings and actions and others["cost"]):
        raise InvalidValue("A log needs --reading COLUMN, --action COLUMN=LOW:HIGH and --cost COLUMN.")
    from dualwire._logs.table import column_names

    header, bounds = column_names(found.subject), {}
    column: Any = functools.partial(column_of, header=header)

    for text in actions:
        name, _, ends = text.rpartition("=")
        try:
            low, high = map(float, ends.split(":"))
        except ValueError:
            raise InvalidValue(
                f"--action takes COLUMN=LOW:HIGH, as in valve=0:100, but got {text!r}."
            ) from None
        bounds[column(name)] = low, high
    named = {name: column(text) for name, text in others.items() if text is not None}
    return dw.read_log(found.subject, [column(text) for text in readings], bounds, **named)


def method_options(pairs: list[str], reserved: Container[str]) -> dict[str, Any]:
    """The keywords that NAME=VALUE pairs give. A value is read as JSON, or else kept as text."""
    options = {}
    for pair in pairs:
        name, equals, text = pair.partition("=")
        name = name.replace("-", "_")
        if not (name and equals):
            raise InvalidValue(f"--option takes NAME=VALUE, as in explore=0.1, but got {pair!r}.")
        if name in reserved:
            raise InvalidValue(f"--option is for the method's own options, and {name} is not one of them.")
        try:
            options[name] = json.loads(text)
        except ValueError:
            options[name] = text
    return options
