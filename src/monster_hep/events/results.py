"""From flat arrays to awkward records that add to the caller's lepton."""

from collections.abc import Mapping
from functools import cache, lru_cache
from typing import Any

import awkward as ak
import numpy as np
from awkward.contents import Content, NumpyArray

from monster_hep.arrays import Array, Mask
from monster_hep.events.buffers import Layout
from monster_hep.events.flat import FlatResult
from monster_hep.model.signature import VECTOR, Signature

CANDIDATE = "PtEtaPhiMCandidate"
# No one record name adds to every lepton, so it follows from the lepton's nearest known base.
_PARTNERS = {
    "coffea.nanoevents.methods.candidate.Candidate": CANDIDATE,
    "coffea.nanoevents.methods.vector.LorentzVector": "LorentzVector",
}


def _record_name(layout: Layout) -> str | None:
    while not layout.is_record and not layout.is_leaf:
        layout = layout.contents[0] if layout.is_union else layout.content
    name: str | None = layout.parameter("__record__")
    return name


@lru_cache(maxsize=64)
def _partner(lepton_class: type) -> str | None:
    bases = {f"{base.__module__}.{base.__name__}" for base in lepton_class.__mro__}
    return next((partner for base, partner in _PARTNERS.items() if base in bases), None)


@cache
def _plain_vectors() -> tuple[str, Mapping[Any, Any]]:
    from vector.backends.awkward import behavior

    return "Momentum4D", behavior


def vector_type(lepton: Any) -> tuple[str, Mapping[Any, Any]]:
    """Return the record name and behaviours of a four-vector that can be added to ``lepton``."""
    if isinstance(lepton, ak.Array) and (name := _record_name(lepton.layout)):
        behavior, key = lepton.behavior or ak.behavior, ("*", name)
        if partner := _partner(behavior.get(key) or ak.behavior.get(key, object)):
            return partner, behavior
    return _plain_vectors()


def optional(content: Layout, valid: Mask) -> Layout:
    """Make the rows that are not ``valid`` None."""
    mask = ak.index.Index8(valid.view(np.int8), nplike=content.backend.nplike)
    return ak.contents.ByteMaskedArray(mask, content, True)


def indices(index: Array) -> Layout:
    """Jet indices, None where negative."""
    return optional(NumpyArray(index), index >= 0)


def lists(content: Layout, offsets: Array) -> Layout:
    """Group rows into lists."""
    return ak.contents.ListOffsetArray(ak.index.Index64(offsets), content)


def records(fields: Mapping[str, Array | Layout], name: str | None = None) -> Layout:
    """Return records of equally long fields. A candidate without a charge is neutral."""
    if name == CANDIDATE and "charge" not in fields:
        fields = {**fields, "charge": np.zeros_like(fields["pt"], dtype=np.int32)}
    backend = None  # finding it takes longer than making a node
    contents = []
    for field in fields.values():
        contents.append(field if isinstance(field, Content) else NumpyArray(field, backend=backend))
        backend = contents[-1].backend
    parameters = {"__record__": name} if name else None
    return ak.contents.RecordArray(contents, list(fields), parameters=parameters, backend=backend)


def result_records(columns: Mapping[str, Array], signature: Signature, name: str | None) -> Layout:
    """A sole vector is the record itself, with any further fields; several are its fields."""
    fields: dict[str, Any] = dict(columns)
    for index in fields.keys() & {f"{role}_index" for role in signature.roles}:
        fields[index] = indices(columns[index])
    if len(signature.vectors) == 1:
        return records(fields, name)
    vectors = {
        vector: records({part: fields.pop(prefix + part) for part in VECTOR}, name)
        for vector, prefix in signature.vectors.items()
    }
    return records(vectors | fields)


def to_awkward(result: FlatResult, lepton: Any) -> ak.Array:
    """Return one record, or None, per event."""
    name, behavior = vector_type(lepton)
    content = result_records(result.columns, result.signature, name)
    return ak.Array(optional(content, result.valid), behavior=behavior)
