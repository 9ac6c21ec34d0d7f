"""`dualwire export`."""

from pathlib import Path
from typing import Annotated

import typer

import dualwire as dw
from dualwire._base.errors import InvalidValue
from dualwire._base.extras import require
from dualwire._base.files import check_writable
from dualwire.cli.common import (
    FileArgument,
    JsonOption,
    PlantArgument,
    finite,
    loaded,
    print_json,
    score,
    working,
)


def export(
    plant: PlantArgument,
    file: FileArgument,
    folder: Annotated[
        Path | None, typer.Option("--c", metavar="FOLDER", help="Write C99, an example and a self-test.")
    ] = None,
    model: Annotated[Path | None, typer.Option("--onnx", metavar="FILE", help="Write an ONNX model.")] = None,
    name: Annotated[
        str, typer.Option("--name", metavar="NAME", help="Begins the names of the C files and functions.")
    ] = "controller",
    width: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Shrink the network to this width, for a small chip."),
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also save the shrunk controller, to a new file.")
    ] = None,
    episodes: Annotated[
        int, typer.Option(min=1, metavar="N", help="With --width, the episodes to judge the result on.")
    ] = 1000,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="With --width, the seed of all random draws.")
    ] = 0,
    as_json: JsonOption = False,
) -> None:
    """Write a saved controller, filter and all, as C or ONNX."""
    with working():
        _check(folder, model, name, width, save)
        with loaded(plant, file, None, None) as (controller, _):
            shrunk = None if width is None else dw.shrink(controller, width, seed=seed, episodes=episodes)
            controller = shrunk.controller if shrunk else controller
            footprint = dw.export_c(controller, folder, name) if folder else None
            if model:
                dw.export_onnx(controller, model)
            if save:
                controller.save(save)

    if as_json:
        paths = {"plant": plant, "file": file, "c": folder, "onnx": model, "saved": save}
        result: dict[str, object] = {key: str(path) for key, path in paths.items() if path}
        if footprint:
            result |= {"flash": footprint.flash, "ram": footprint.ram}
        if shrunk:
            gap = finite(gap=shrunk.gap.mean, gap_stderr=shrunk.gap.stderr)
            result |= {"width": width, "before": score(shrunk.before), "after": score(shrunk.after), **gap}
        print_json(result)
        return
    if shrunk:
        typer.echo(f"At width {width}: {shrunk}")
    if footprint:
        typer.echo(f"Wrote {name}.h, {name}.c, {name}_example.c and {name}_selftest.c to {folder}")
        typer.echo(f"On a Cortex-M4F it needs {footprint}.")
    for path in filter(None, (model, save)):
        typer.echo(f"Wrote {path}")


def _check(folder: Path | None, model: Path | None, name: str, width: int | None, save: Path | None) -> None:
    """Refuse now what would be refused after the work."""
    from dualwire._export import c, onnx_model

    if not folder and not model:
        raise InvalidValue("Say what to write: --c FOLDER or --onnx FILE.")
    outputs = [folder, *c.check_destination(folder, name)] if folder else []
    if model:
        require("onnx")
    if model and not (folder and model.parent == folder and not folder.exists()):
        onnx_model.check_destination(model)
    if save:
        if width is None:
            raise InvalidValue("--save is for the controller that --width makes.")
        check_writable(save)
        if save.exists():
            raise InvalidValue(f"{save} exists already. Choose another file for --save.")
    places = [path.resolve() for path in (*outputs, model, save) if path]
    if len(set(places)) < len(places):
        raise InvalidValue("Two of the outputs have the same path.")
