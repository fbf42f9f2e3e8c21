"""The stand-alone ONNX graph, for frameworks without Python."""

import json
import os
from pathlib import Path

import onnx

from monster_hep import modelfile
from monster_hep.atomic import atomic_path
from monster_hep.batch import EVENT_ROWS, JET_ROWS, MAX_JETS
from monster_hep.cleaning import LEPTON_JET_DISTANCE
from monster_hep.errors import InputError
from monster_hep.runtimes.onnx_cpu import graph_for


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
    """
    loaded = modelfile.load(model)
    info, estimators = loaded.info, loaded.info.shape.ESTIMATORS
    estimator = estimator or estimators[0]
    if estimator not in estimators:
        raise InputError(f"only {', '.join(estimators)} can be exported, not {estimator!r}")
    if (fold is None and info.folds > 1) or not 0 <= (fold or 0) < info.folds:
        raise InputError(
            f"the model has {info.folds} folds: give a fold from 0 to {info.folds - 1}"
        )
    if Path(output).resolve() == Path(model).resolve():
        raise InputError(f"the output {output} is the model itself: name a new file")
    description: dict[str, object] = {
        "event": [*EVENT_ROWS, *info.event_extras],
        "jets": [*JET_ROWS, *info.jet_extras],
        "neutrino": [name for name in info.fields if name != "mass"],
        "jet_min_pt": info.jet_min_pt,
        "jet_max_eta": info.jet_max_eta,
        "jet_min_distance": LEPTON_JET_DISTANCE,
        "max_jets": MAX_JETS,
        "estimator": estimator,
        "model": loaded.fingerprint,
    }
    proto = graph_for(loaded, fold or 0, estimator)
    proto.graph.node.append(onnx.helper.make_node("Identity", [estimator], ["neutrino"]))
    proto.graph.output[0].name = "neutrino"
    onnx.helper.set_model_props(proto, {k: json.dumps(v) for k, v in description.items()})
    with atomic_path(output) as partial:
        partial.write_bytes(proto.SerializeToString())
    return description
