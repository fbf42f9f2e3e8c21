"""The stand-alone ONNX graph, for frameworks without Python."""

import json
import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnx

from monster_hep.atomic import atomic_path
from monster_hep.errors import InputError
from monster_hep.events.cleaning import LEPTON_JET_DISTANCE, MAX_JETS
from monster_hep.model.file import load
from monster_hep.model.graph import graph_for
from monster_hep.model.signature import extra
from monster_hep.options import checked_call


@checked_call
def export(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    estimator: str | None = None,
    fold: int | None = None,
) -> dict[str, object]:
    """Write a graph that takes four-vectors and returns the neutrino.

    Args:
        model: "default", "paper" or the path of a model file.
        output: The ONNX file to write.
        estimator: One that is part of the network; by default the model's own.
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
    if Path(output).resolve() == Path(model).resolve():
        raise InputError(f"the output {output} is the model itself: name a new file")
    answer = signature.collection.lower()
    description: dict[str, object] = {
        "event": [row.removeprefix(extra("")) for row in signature.event_rows],
        "jets": [row.removeprefix(extra("")) for row in signature.jet_rows],
        answer: list(signature.answer_rows),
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
    graph, rows = proto.graph, len(signature.answer_rows)
    graph.initializer.append(onnx.numpy_helper.from_array(np.arange(rows), "named_rows"))
    graph.node.append(onnx.helper.make_node("Gather", [estimator, "named_rows"], [answer]))
    graph.output[0].name, graph.output[0].type.tensor_type.shape.dim[0].dim_value = answer, rows
    onnx.helper.set_model_props(proto, {k: json.dumps(v) for k, v in description.items()})
    with atomic_path(output) as partial:
        partial.write_bytes(proto.SerializeToString())
    return description
