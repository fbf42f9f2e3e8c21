"""``mh.export``: a model's graph, with the cleaning before it and the batch first."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import onnx
from onnx import helper
from pydantic import PositiveInt

from monster_hep.atomic import atomic_path, destination
from monster_hep.errors import InputError
from monster_hep.events.cleaning import LEPTON_JET_DISTANCE, MAX_JETS
from monster_hep.events.conditions import check_constants, check_top_mass
from monster_hep.exporting import frame
from monster_hep.exporting.lowering import IR_VERSION, OPSET, lowered
from monster_hep.exporting.symbols import Builder, stack
from monster_hep.model.file import load
from monster_hep.model.graph import graph_for
from monster_hep.model.info import ModelInfo
from monster_hep.model.signature import extra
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
    jet_slots: PositiveInt | None = None,
) -> dict[str, object]:
    """Write a graph that takes raw four-vectors and returns the model's answer.

    Args:
        model: A shipped model's name, or the path of a model file.
        output: The ONNX file to write.
        estimator: One that is part of the network; by default the model's own.
        top_mass: The top mass that the graph is to assume, in GeV.
        fold: For a model with folds, the one for events whose number modulo the folds is this.
        jet_slots: Fix the number of jets in the input, for a framework that cannot vary it.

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
    flags = {f"{flag}_prob": [f"{flag}_prob"] for flag in signature.flags}
    answer = [row for row in signature.answer_rows if row not in flags]
    outputs = {signature.collection.lower(): answer, **flags, "valid": ["valid"]}
    description: dict[str, object] = {
        "event": [row.removeprefix(extra("")) for row in frame.given_rows(signature)],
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
    stored = graph_for(loaded, fold or 0, [estimator]).SerializeToString()
    proto = _framed(onnx.load_model_from_string(stored).graph, info, told, outputs, jet_slots)
    helper.set_model_props(proto, {k: json.dumps(v) for k, v in description.items()})
    with atomic_path(output) as partial:
        partial.write_bytes(proto.SerializeToString())
    return description


def _framed(
    network: onnx.GraphProto,
    info: ModelInfo,
    told: dict[str, float],
    outputs: dict[str, list[str]],
    jet_slots: int | None,
) -> onnx.ModelProto:
    network = onnx.compose.add_prefix_graph(network, "network_")
    around, inner, signature = Builder("frame"), lowered(network), info.signature
    prepared = frame.prepare(around.named("event"), around.named("jets"), info, told)
    around.rename(prepared.event, "network_event")
    around.rename(prepared.jets, "network_jets")
    around.nodes += inner.nodes
    rows = frame.finish(around.named(network.output[0].name), prepared, signature)
    for name, own in outputs.items():
        around.rename(stack([rows[row] for row in own], axis=1), name)

    def tensor(name: str, *shape: int | str) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ("events", *shape))

    inputs = (
        tensor("event", len(frame.given_rows(signature))),
        tensor("jets", jet_slots or "slots", len(signature.jet_rows)),
    )
    used = {name for node in around.nodes for name in node.input}
    constants = (*network.initializer, *inner.constants, *around.constants)
    graph = helper.make_graph(
        around.nodes,
        "monster_hep",
        inputs,
        [tensor(name, len(own)) for name, own in outputs.items()],
        [each for each in constants if each.name in used],
    )
    return helper.make_model(
        graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)]
    )
