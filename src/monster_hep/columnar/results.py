"""From flat results to awkward records that add to the caller's lepton."""

from collections.abc import Mapping
from typing import Any

import awkward as ak
import numpy as np

from monster_hep.batch import FlatResult
from monster_hep.columnar.buffers import Layout
from monster_hep.kinematics import Array

# No one record name adds to every lepton, so it follows from the lepton's nearest known base.
_PARTNERS = {
    "coffea.nanoevents.methods.candidate.Candidate": "PtEtaPhiMCandidate",
    "coffea.nanoevents.methods.vector.LorentzVector": "LorentzVector",
}


def _record_name(layout: Layout) -> str | None:
    while not layout.is_record and not layout.is_leaf:
        layout = layout.contents[0] if layout.is_union else layout.content
    name: str | None = layout.parameter("__record__")
    return name


def vector_type(lepton: Any) -> tuple[str, Mapping[Any, Any]]:
    """Return the record name and behaviours of a four-vector that can be added to ``lepton``."""
    if isinstance(lepton, ak.Array):
        behavior = lepton.behavior or ak.behavior
        key = ("*", _record_name(lepton.layout))
        lepton_class = behavior.get(key) or ak.behavior.get(key, object)
        bases = {f"{base.__module__}.{base.__name__}" for base in lepton_class.__mro__}
        for base, partner in _PARTNERS.items():
            if base in bases:
                return partner, behavior
    from vector.backends.awkward import behavior as vector_behavior

    return "Momentum4D", vector_behavior


def optional(content: Layout, valid: Array) -> Layout:
    """Make the rows that are not ``valid`` None."""
    return ak.contents.ByteMaskedArray(ak.index.Index8(valid.view(np.int8)), content, True)


def vector_records(columns: Mapping[str, Array], name: str) -> Layout:
    """Return records of equally long columns that include pt, eta, phi and mass."""
    contents = {field: ak.contents.NumpyArray(column) for field, column in columns.items()}
    if "b_index" in contents:
        contents["b_index"] = optional(contents["b_index"], columns["b_index"] >= 0)
    if name == "PtEtaPhiMCandidate":
        contents["charge"] = ak.contents.NumpyArray(np.zeros_like(columns["pt"], dtype=np.int32))
    parameters = {"__record__": name}
    return ak.contents.RecordArray(list(contents.values()), list(contents), parameters=parameters)


def to_awkward(result: FlatResult, lepton: Any) -> ak.Array:
    """Return one four-vector, or None, per event."""
    name, behavior = vector_type(lepton)
    return ak.Array(optional(vector_records(result.columns, name), result.valid), behavior=behavior)
