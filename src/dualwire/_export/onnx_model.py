"""`export_onnx`: the controller as one ONNX model, with its memory as an input and an output."""

import hashlib
import json
from importlib.metadata import version
from typing import Any

import jax.numpy as jnp
import numpy as np

from dualwire._base.errors import FileError
from dualwire._base.extras import require
from dualwire._base.files import StrPath, as_path, check_writable, reporting, write_whole
from dualwire._base.numerics import Array
from dualwire._controller import Controller
from dualwire._export.interpreter import translate
from dualwire._export.onnx_math import SUBSTITUTES
from dualwire._export.step import Flag, Step

_OPSET, _IR_VERSION = 17, 8
_PRODUCER = "dualwire"
_ABOUT = (
    "One decision of a controller. Give zeros as belief at first, and then the last next_belief. NaN in "
    "reading is a missing reading or an unchanged setpoint, and in applied an action that nothing overrode. "
    "The metadata name the entries."
)


def export_onnx(controller: Controller, path: StrPath) -> None:
    """Write the controller as an ONNX model. It replaces an earlier export, and never any other file.

    The inputs are `belief`, `reading` and `applied`. The outputs are `action`, `next_belief`, `flags` and,
    if there is a plant, `mean`, `sd` and, for its `Choice`s, `probs`. All are vectors of float64.
    """
    step = Step(controller, np.float64)
    check_destination(path)
    from onnx import helper

    from dualwire._export.onnx_graph import graph_of

    def decide(belief: Array, reading: Array, applied: Array) -> dict[str, Array]:
        memory = jnp.where(step.encoder.steps(belief[None]) == 0, step.encoder.blank, belief)
        found = step.decide(memory, reading, applied)
        return {
            "action": found["action"],
            "next_belief": found["memory"],
            "flags": found["flags"],
            **(step.belief(found["memory"]) if step.estimates else {}),
            **(step.probs(found["memory"]) if step.outcomes else {}),
        }

    inputs = dict(zip(("belief", "reading", "applied"), step.inputs.values(), strict=True))
    model = helper.make_model(
        graph_of(translate(decide, inputs, SUBSTITUTES)),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name=_PRODUCER,
        producer_version=version("dualwire"),
        doc_string=_ABOUT,
    )
    labels = {
        "readings": step.ports.inputs,
        "actions": step.ports.actions,
        "estimates": step.estimates,
        "outcomes": step.outcomes,
        "flags": {flag.name: flag.value for flag in Flag},
    }
    helper.set_model_props(model, {key: json.dumps(value) for key, value in labels.items()})
    model.metadata_props.add(key="checksum", value=_checksum(model))
    write_whole(path, model.SerializeToString())


def check_destination(path: StrPath) -> None:
    """Raise unless an export may write `path`."""
    require("onnx")
    import onnx

    check_writable(path := as_path(path))
    if path.exists():
        # A model begins with these two fields.
        start = onnx.ModelProto(ir_version=_IR_VERSION, producer_name=_PRODUCER).SerializeToString()
        with reporting("read", path), path.open("rb") as file:
            if file.read(len(start)) != start:
                raise FileError(f"{path} was not written by an export. Move it, or choose another name.")
            if _edited(start + file.read()):
                raise FileError(
                    f"{path} has been edited since it was exported. Move it, or choose another name."
                )


def _checksum(model: Any) -> str:
    return json.dumps(hashlib.sha256(model.SerializeToString()).hexdigest())


def _edited(data: bytes) -> bool:
    import onnx
    from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]

    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError:
        return True
    return not model.metadata_props or model.metadata_props.pop().value != _checksum(model)
