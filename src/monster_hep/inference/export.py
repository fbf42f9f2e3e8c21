"""The stand-alone ONNX graph, for frameworks without Python."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array

from monster_hep.atomic import atomic_path, destination
from monster_hep.errors import InputError
from monster_hep.events.cleaning import LEPTON_JET_DISTANCE, MAX_JETS
from monster_hep.events.conditions import check_constants, check_top_mass
from monster_hep.model.file import load
from monster_hep.model.graph import graph_for
from monster_hep.model.signature import Signature, extra
from monster_hep.options import checked_call


def _is_exported(path: Path) -> bool:
    proto = onnx.load_model(path, format="protobuf", load_external_data=False)
    return {"max_jets", "model"} <= {entry.key for entry in proto.metadata_props}


@checked_call
def export(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    estimator: str | None = None,
    top_mass: float | None = None,
    fold: int | None = None,
) -> dict[str, object]:
    """Write a graph that takes four-vectors and returns the model's answer.

    Args:
        model: A shipped model's name, or the path of a model file.
        output: The ONNX file to write.
        estimator: One that is part of the network; by default the model's own.
        top_mass: The top mass that the graph is to assume, in GeV.
        fold: For a model with folds, the one for events whose number modulo the folds is this.

    Returns:
        The names of the input and output rows and the jet cuts, which are also in the file's
        metadata.

    Examples:
        >>> export("paper", "paper.onnx")["neutrino"]
        ['pt', 'eta', 'phi']
    """
    loaded = load(model)
    info, signature = loaded.info, loaded.info.signature
    estimator = estimator or info.estimators[0]
    if estimator not in info.estimators:
        raise InputError(f"only {', '.join(info.estimators)} can be exported, not {estimator!r}")
    if (fold is None and info.folds > 1) or not 0 <= (fold or 0) < info.folds:
        raise InputError(
            f"the model has {info.folds} folds: give a fold from 0 to {info.folds - 1}"
        )
    told = {} if top_mass is None else {"top_mass": top_mass}
    check_top_mass(top_mass, signature)
    check_constants(told, signature)
    output = destination(output, "a graph", _is_exported)
    inputs = [row for row in signature.event_rows if row not in signature.condition_rows]
    flags = {f"{flag}_prob": [f"{flag}_prob"] for flag in signature.flags}
    answer = [row for row in signature.answer_rows if row not in flags]
    outputs = {signature.collection.lower(): answer, **flags}
    description: dict[str, object] = {
        "event": [row.removeprefix(extra("")) for row in inputs],
        "jets": [row.removeprefix(extra("")) for row in signature.jet_rows],
        **outputs,
        **told,
        **asdict(info.cuts),
        "jet_min_distance": LEPTON_JET_DISTANCE,
        "max_jets": MAX_JETS,
        **({"folds_by": info.folds_by} if info.folds > 1 else {}),
        "estimator": estimator,
        "model": loaded.fingerprint,
    }
    proto = onnx.load_model_from_string(
        graph_for(loaded, fold or 0, [estimator]).SerializeToString()
    )
    if signature.condition_rows:
        _fix_last_rows(proto.graph, [told.get(row, 0) for row in signature.condition_rows])
    _name_outputs(proto.graph, signature, outputs)
    onnx.helper.set_model_props(proto, {k: json.dumps(v) for k, v in description.items()})
    with atomic_path(output) as partial:
        partial.write_bytes(proto.SerializeToString())
    return description


def _fix_last_rows(graph: onnx.GraphProto, values: list[float]) -> None:
    """Take rows off the end of the input ``event``, and put constants in their place."""
    height = graph.input[0].type.tensor_type.shape.dim[0]
    height.dim_value -= len(values)
    column = np.array([0] * height.dim_value + values, np.float32)[:, None]
    graph.initializer.append(from_array(np.array([0, 0, len(values), 0]), "fixed_count"))
    graph.initializer.append(from_array(column, "fixed_values"))
    for node in graph.node:
        node.input[:] = ["whole_event" if name == "event" else name for name in node.input]
    graph.node.insert(0, make_node("Add", ["padded_event", "fixed_values"], ["whole_event"]))
    graph.node.insert(0, make_node("Pad", ["event", "fixed_count"], ["padded_event"]))


def _name_outputs(
    graph: onnx.GraphProto, signature: Signature, outputs: dict[str, list[str]]
) -> None:
    whole = graph.output.pop()
    for name, rows in outputs.items():
        places = np.array([signature.answer_rows.index(row) for row in rows])
        graph.initializer.append(from_array(places, f"{name}_rows"))
        graph.node.append(make_node("Gather", [whole.name, f"{name}_rows"], [name]))
        graph.output.append(whole)
        graph.output[-1].name = name
        graph.output[-1].type.tensor_type.shape.dim[0].dim_value = len(rows)
